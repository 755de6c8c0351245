"""Suggesting another dosage for a draft.

An update must carry the whole draft, with any names and notes in it. Those are never stored, so a
card is written and audited with the change alone, and the rest is added as it is sent.
"""

from collections.abc import Iterable, Mapping
from typing import Any

import msgspec

from app.cds.markdown import one_line
from app.cds.responses import Action, Card
from app.fhir.decoding import Json
from app.tasks.advice import ChangeDraft

# The old wording, and a dose in the older place, would contradict the new dose.
_STALE = ("text", "patientInstruction", "doseQuantity", "doseRange")


def dosage_update(change: ChangeDraft) -> Action:
    resource_type, _, draft_id = change.source.partition("/")
    resource = {"resourceType": resource_type, "id": draft_id, "dosageInstruction": [change.dosage]}
    return Action(type="update", description=one_line(change.description), resource=resource)


def complete_updates(cards: Iterable[Card], drafts: Mapping[str, Json]) -> None:
    """`drafts` are as the EHR sent them, by key."""
    for action in (a for card in cards for each in card.suggestions for a in each.actions):
        if action.type == "update" and (change := action.resource):
            draft = drafts[f"{change['resourceType']}/{change['id']}"]
            change.update(_with_dosage(draft, change["dosageInstruction"][0]))


def _with_dosage(json: Json, dosage: dict[str, Any]) -> dict[str, Any]:
    draft: dict[str, Any] = _without_empties(msgspec.json.decode(json))
    first: dict[str, Any] = next(iter(draft.get("dosageInstruction", [])), {})
    kept = {name: value for name, value in first.items() if name not in _STALE}
    draft["dosageInstruction"] = [_without_empties(kept | dosage)]
    draft.pop("text", None)
    return draft


def _without_empties(value: Any) -> Any:
    if isinstance(value, dict):
        cleaned = {name: _without_empties(item) for name, item in value.items()}
        return {name: item for name, item in cleaned.items() if item not in (None, "", [], {})}
    if isinstance(value, list):
        return [item for item in map(_without_empties, value) if item not in (None, "", [], {})]
    return value
