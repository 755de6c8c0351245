"""Refusing a notification that says something changed, and does not say what it now is.

The feed has no way to fetch the resource, and a 200 would let the record go stale unnoticed.
"""

from collections.abc import Iterable, Iterator

from app.errors import InvalidInput
from app.fhir.decoding import decode
from app.fhir.elements import Element, Reference
from app.fhir.envelopes import Bundle, EntryError, RawEntry
from app.fhir.references import type_in_url
from app.fhir.resources import RESOURCE_TYPES

_NOTIFICATIONS = ("history", "subscription-notification")
_ADVICE = "which cannot be fetched; send the resource, or subscribe with full-resource content"


class _Parameter(Element):
    name: str = ""
    value_code: str = ""
    value_reference: Reference | None = None
    part: list["_Parameter"] = []


class _NotifiedEvent(Element):
    focus: Reference | None = None


class _Status(Element):
    """A SubscriptionStatus, or the Parameters resource that stands for one in R4."""

    type: str = ""
    notification_event: list[_NotifiedEvent] = []
    parameter: list[_Parameter] = []

    @property
    def announces_what_is_read(self) -> bool:
        """An event with no focus might be about anything."""
        kinds = {self.type, *(p.value_code for p in self.parameter if p.name == "type")}
        focuses = [event.focus for event in self.notification_event]
        focuses += [q.value_reference for p in self.parameter for q in p.part if q.name == "focus"]
        types = {type_in_url(focus.reference) for focus in focuses if focus} or {""}
        return "event-notification" in kinds and not types.isdisjoint({"", *RESOURCE_TYPES})


def refusing_id_only(
    bundle: Bundle, raw_entries: Iterable[RawEntry | EntryError]
) -> Iterator[RawEntry | EntryError]:
    """The entries, with an error in place of each that lacks the resource it announces."""
    for each in raw_entries:
        if isinstance(each, RawEntry) and _lacks_its_resource(each, bundle):
            yield EntryError(each.position, f"{each.place}: it announces a change {_ADVICE}")
        else:
            yield each


def _lacks_its_resource(raw_entry: RawEntry, bundle: Bundle) -> bool:
    if raw_entry.json is not None:
        is_status = raw_entry.resource_type in ("SubscriptionStatus", "Parameters")
        if not (is_status and bundle.type in _NOTIFICATIONS and len(bundle.entry) == 1):
            return False
        try:
            return decode(raw_entry.json, _Status, raw_entry.place).announces_what_is_read
        except InvalidInput:
            return True
    entry = raw_entry.entry
    assert entry is not None
    method, url = (entry.request.method, entry.request.url) if entry.request else ("", "")
    announces = method in ("POST", "PUT") or (bundle.type in _NOTIFICATIONS and method != "DELETE")
    return announces and (type_in_url(url) or type_in_url(entry.full_url)) in RESOURCE_TYPES
