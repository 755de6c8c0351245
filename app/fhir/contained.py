"""Resources inside another. Only Medications are kept; a person or a place lends its name."""

from app.fhir import references
from app.fhir.decoding import NULL, decode, type_of
from app.fhir.elements import Identifier, NamedReference, Reference
from app.fhir.resources import RESOURCE_TYPES, Resource
from app.fhir.resources.administrative import Location, Patient
from app.fhir.resources.medications import Medication


def open_contained(resource: Resource, place: str) -> dict[str, Resource]:
    local = {}
    for index, json in enumerate(resource.contained):
        if json == NULL:
            continue
        inner_place = f"{place}.contained[{index}]"
        kind = RESOURCE_TYPES.get(type_of(json, inner_place))
        if kind in (Medication, Patient, Location):
            inner = decode(json, kind, inner_place)
            inner.contained = []
            local[f"#{inner.id}"] = inner
    return local


def name_of_contained(reference: Reference, inner: Resource | None) -> str:
    if isinstance(inner, Medication):
        return reference.reference
    if isinstance(inner, Location) and isinstance(reference, NamedReference):
        reference.display = "" if inner.is_home else reference.display or inner.name
    identifiers: list[Identifier] = inner.identifier if isinstance(inner, Patient) else []
    return next(
        (references.alias("Patient", i.system, i.value) for i in identifiers if i.value), ""
    )
