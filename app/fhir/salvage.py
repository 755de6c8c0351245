"""Keeping what can be read of a resource that is not valid FHIR.

A feed's sender is told of such a resource, and can mend it. Nobody can mend a hook call while the
prescriber waits, so there the fields that can be read still count.
"""

from dataclasses import replace
from typing import Any

from app.errors import InvalidInput
from app.fhir.decoding import decode, decode_any, encode
from app.fhir.envelopes import RawEntry
from app.fhir.references import digest
from app.fhir.resources import RESOURCE_TYPES
from app.fhir.unreadable import measurement_codes_in
from app.site import Site

# Without one of these, a resource may seem to be about something else, or about less.
_SUBSTANCE = ("code", "medication", "ingredient", "reaction", "component", "contained", "link")
# Without one of these, it may seem to hold when it does not.
_MODIFIERS = ("status", "clinicalStatus", "verificationStatus", "modifierExtension")
_DAMAGED = {"url": "urn:wardcast:damaged", "valueBoolean": True}
_MOST_FIELDS = 100
_PLACES_A_RESULT = ("status", "effective", "issued")


def salvage(raw_entry: RawEntry) -> RawEntry | None:
    """The entry without its malformed fields. None when what it is about is among them."""
    kind = RESOURCE_TYPES.get(raw_entry.resource_type)
    if kind is None or raw_entry.json is None:
        return None
    try:
        fields: dict[str, Any] = decode_any(raw_entry.json, raw_entry.place)
    except InvalidInput:
        return None
    if len(fields) > _MOST_FIELDS:
        return None
    lost = []
    for name, value in fields.items():
        try:
            decode(encode({name: value}), kind, raw_entry.place)
        except InvalidInput:
            lost.append(name)
    if not lost or any(name.startswith(_SUBSTANCE) for name in lost):
        return None
    kept = {name: value for name, value in fields.items() if name not in lost}
    if any(name in _MODIFIERS for name in lost):
        # Like any modifier that is not understood, it can raise a warning and never clear one.
        kept["modifierExtension"] = [_DAMAGED]
    if "dosageInstruction" in lost:
        # Or it would pass for an order that states no dose.
        kept["dosageInstruction"] = [{"modifierExtension": [_DAMAGED]}]
    return replace(raw_entry, json=encode(kept))


def results_without_values(lost: RawEntry, patient_key: str, site: Site) -> list[RawEntry] | None:
    """Stand-ins for a lost Observation, so that only the rules which read its tests are in doubt.

    None when it is not known which tests those are.
    """
    if lost.json is None or (codes := measurement_codes_in(lost.json, site)) is None:
        return None
    fields: dict[str, Any] = decode_any(lost.json, lost.place)
    # A result inside another has its own dates and status.
    placing = () if "contained" in fields else _PLACES_A_RESULT
    kept = {name: value for name, value in fields.items() if name.startswith(placing)}
    kept |= {"subject": {"reference": patient_key}}
    bodies = (kept | {"code": code} for code in codes.values())
    return [
        RawEntry(lost.place, 0, "Observation", encode(body | {"id": digest(encode(body))}))
        for body in bodies
    ]
