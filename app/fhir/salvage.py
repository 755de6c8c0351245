"""Keeping what can be read of a resource that is not valid FHIR.

A feed's sender is told of such a resource, and can mend it. Nobody can mend a hook call while the
prescriber waits, so there the fields that can be read still count.
"""

from dataclasses import replace
from typing import Any

from app.errors import InvalidInput
from app.fhir.decoding import decode, decode_any, encode
from app.fhir.envelopes import RawEntry
from app.fhir.resources import RESOURCE_TYPES

# Without one of these, a resource may seem to be about something else, or about less.
_SUBSTANCE = ("code", "medication", "ingredient", "reaction", "component", "contained", "link")
# Without one of these, it may seem to hold when it does not.
_MODIFIERS = ("status", "clinicalStatus", "verificationStatus", "modifierExtension")
_DAMAGED = {"url": "urn:wardcast:damaged", "valueBoolean": True}
_MOST_FIELDS = 100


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
    return replace(raw_entry, json=encode(kept))
