"""The draft orders of a hook call. One that cannot be read never costs the others their check."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from app.cds.requests import HookRequest
from app.cds.results import QueryResult, open_result, take_entries
from app.errors import TooLarge
from app.fhir.decoding import NULL, Json, decode_any, encode
from app.fhir.entries import Entry
from app.fhir.envelopes import RawEntry
from app.fhir.parsing import UNNAMED_DRAFT, ParsedBatch
from app.fhir.references import name_in_url
from app.fhir.resources import RESOURCE_TYPES
from app.serving.drafts import MAX_DRAFTS, TOO_MANY_DRAFTS, hides_a_drug
from app.site import Site
from app.tasks.advice import Hook

_NOT_DRUGS = ("ServiceRequest", "NutritionOrder", "DeviceRequest", "VisionPrescription")


@dataclass
class Basket:
    """The unsigned orders on the prescriber's screen."""

    entries: list[Entry] = field(default_factory=list)
    as_sent: dict[str, Json] = field(default_factory=dict)
    """Each draft that a card can point at, by key, as the EHR sent it."""
    wordings: dict[str, bytes] = field(default_factory=dict)
    """Each draft's drug and dosage as they were sent, by key."""
    unselected: set[str] = field(default_factory=set)
    """At order-select, the keys of the drafts that were there before. They are only context."""
    unread: list[str] = field(default_factory=list)
    """Why there may be a draft that was not checked."""


def read_basket(request: HookRequest, site: Site) -> Basket:
    sent, basket = request.context.draft_orders, Basket()
    is_ordering = request.hook in (Hook.ORDER_SELECT, Hook.ORDER_SIGN)
    result = QueryResult() if sent == NULL else open_result(sent, "context.draftOrders")
    if len(result.entries) > MAX_DRAFTS:
        raise TooLarge(TOO_MANY_DRAFTS)
    if is_ordering and sent == NULL:
        basket.unread.append("the EHR sent none, as when it lacks the scope to")
    elif result.errors:
        basket.unread.append("a draft is not valid FHIR")
    elif result.failure or result.next_url or result.total > len(result.entries):
        basket.unread.append("the EHR did not send them whole")
    elif request.hook is Hook.ORDER_SIGN and not result.entries:
        basket.unread.append("the EHR sent an empty list")
    raw_entries, parsed = _distinct(result.entries), ParsedBatch(site, unsigned=True)
    lost = take_entries(raw_entries, parsed)
    if any(entry.resource_type not in _NOT_DRUGS for entry in lost):
        basket.unread.append("a draft is not valid FHIR")
    if any(map(_may_hide_a_drug, raw_entries)):
        basket.unread.append("a draft is not an R4 MedicationRequest, or is inside another")
    basket.entries = parsed.entries
    named = {e.key: raw_entries[e.position] for e in parsed.entries if UNNAMED_DRAFT not in e.key}
    basket.as_sent = {key: entry.json for key, entry in named.items() if entry.json}
    basket.wordings = {e.key: _wording(raw_entries[e.position]) for e in parsed.entries}
    if request.hook is Hook.ORDER_SELECT:
        _select(request.context.selections, named, raw_entries, basket)
    return basket


def _wording(entry: RawEntry) -> bytes:
    fields = sorted(_fields(entry).items())
    return encode([value for name, value in fields if name.startswith(("medication", "dosage"))])


def _may_hide_a_drug(entry: RawEntry) -> bool:
    if hides_a_drug(entry):
        return True
    is_read = entry.resource_type in RESOURCE_TYPES
    return not is_read and any(name.startswith("medication") for name in _fields(entry))


def _distinct(entries: Sequence[RawEntry]) -> list[RawEntry]:
    """A draft that is sent twice is one draft. Another with the same id is checked without it."""
    seen: dict[str, list[dict[str, object]]] = {}
    distinct = []
    for entry in entries:
        fields = _fields(entry)
        namesakes = seen.setdefault(_key(entry, fields), []) if "id" in fields else []
        if not namesakes:
            distinct.append(entry)
        elif fields not in namesakes:
            distinct.append(replace(entry, json=encode(fields | {"id": None}), entry=None))
        namesakes.append(fields)
    return distinct


def _select(
    selections: Sequence[str], named: dict[str, RawEntry], sent: Sequence[RawEntry], basket: Basket
) -> None:
    """With a selection that cannot be found, nobody knows which draft is new, so all are judged."""
    chosen = {name for each in selections for name in (each, name_in_url(each) or each)}
    found = {name for entry in sent for name in _names(entry)}
    if selections and all({each, name_in_url(each)} & found for each in selections):
        basket.unselected = {key for key, entry in named.items() if not _names(entry) & chosen}
    elif selections and not sent and not basket.unread:
        basket.unread.append("the selected order is not among them")


def _names(entry: RawEntry) -> set[str]:
    fields, full_url = _fields(entry), entry.entry.full_url if entry.entry else ""
    return {_key(entry, fields), str(fields.get("id")), full_url} - {""}


def _key(entry: RawEntry, fields: dict[str, object]) -> str:
    return f"{entry.resource_type}/{fields.get('id')}"


def _fields(entry: RawEntry) -> dict[str, object]:
    fields: dict[str, object] = decode_any(entry.json or "{}", entry.place)
    return fields
