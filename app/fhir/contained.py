"""Resources inside another. Medications and results are kept; a person or place lends its name."""

from typing import Any

from app.fhir import references
from app.fhir.decoding import NULL, decode, decode_any, type_of
from app.fhir.elements import Identifier, NamedReference, Reference
from app.fhir.reactions import texts_in
from app.fhir.resources import RESOURCE_TYPES, Resource
from app.fhir.resources.administrative import Location, Patient
from app.fhir.resources.medications import Medication
from app.fhir.resources.observation import Observation, Panel


def open_contained(resource: Resource, place: str) -> dict[str, Resource]:
    local = {}
    specimens: list[dict[str, Any]] = []
    for index, json in enumerate(resource.contained):
        if json == NULL:
            continue
        inner_place = f"{place}.contained[{index}]"
        kind = RESOURCE_TYPES.get(type_name := type_of(json, inner_place))
        if kind in (Medication, Patient, Location):
            inner = decode(json, kind, inner_place)
            inner.contained = []
            local[f"#{inner.id}"] = inner
        elif kind is Observation and isinstance(resource, Panel):
            _adopt(resource, decode(json, Observation, inner_place))
        elif type_name == "Specimen" and isinstance(resource, Panel):
            specimens.append(decode_any(json, inner_place))
    if specimens and isinstance(resource, Panel):
        for result in (resource, *resource.members):
            _name_specimen(result, specimens)
    return local


def _name_specimen(result: Panel, specimens: list[dict[str, Any]]) -> None:
    """A contained Specimen lends its type to the result that refers to it."""
    wanted = set(texts_in(result.specimen, ("reference",)))
    types = [specimen.get("type") for specimen in specimens if f"#{specimen.get('id')}" in wanted]
    if names := " ".join(texts_in(types, ("text", "coding", "display"))):
        result.specimen = {"display": names}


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
