"""Resources inside another. Medications and results are kept; a person or place lends its name."""

from app.fhir import references
from app.fhir.decoding import NULL, decode, type_of
from app.fhir.elements import Identifier, NamedReference, Reference
from app.fhir.resources import RESOURCE_TYPES, Resource
from app.fhir.resources.administrative import Location, Patient
from app.fhir.resources.medications import Medication
from app.fhir.resources.observation import Observation, Panel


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
        elif kind is Observation and isinstance(resource, Panel):
            _adopt(resource, decode(json, Observation, inner_place))
    return local


def _adopt(panel: Panel, result: Observation) -> None:
    panel.subject = panel.subject or result.subject
    # A report may also hold the results of a donor or a baby.
    owners = {references.name_of(s, "Patient") for s in (panel.subject, result.subject) if s}
    if sum(owner.startswith("Patient/") for owner in owners) <= 1 and not result.retracted:
        panel.members.append(result)


def name_of_contained(reference: Reference, inner: Resource | None) -> str:
    if isinstance(inner, Medication):
        return reference.reference
    if isinstance(inner, Location) and isinstance(reference, NamedReference):
        reference.display = "" if inner.is_home else reference.display or inner.name
    identifiers: list[Identifier] = inner.identifier if isinstance(inner, Patient) else []
    return next(
        (references.alias("Patient", i.system, i.value) for i in identifiers if i.value), ""
    )
