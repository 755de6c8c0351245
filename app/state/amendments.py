"""Bringing a replay log up to date with changed resources, without reading the whole record."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import chain

from app.fhir.readers import read_events
from app.fhir.record import Record
from app.fhir.resources import Resource
from app.fhir.resources.medications import MedicationRequest
from app.site import Site
from app.storage.reads import Change, Snapshot
from app.timeline.clock import UNDATED
from app.timeline.events import Event, in_known_order


@dataclass(frozen=True)
class Amendment:
    """The events that some changed resources take out of a replay log, and put into it."""

    removed: list[Event]
    added: list[Event]

    @property
    def earliest(self) -> float:
        """Anything folded past this time no longer holds."""
        return min((e.known_at for e in chain(self.removed, self.added)), default=UNDATED)

    def applied_to(self, events: Sequence[Event]) -> list[Event]:
        kept = list(events)
        for event in self.removed:
            kept.remove(event)
        return in_known_order(kept + self.added)


def amendment_for(
    changes: Sequence[Change],
    owners: Collection[str],
    born_at: float | None,
    snapshot: Snapshot,
    site: Site,
) -> Amendment:
    """Reads the changed resources, and those that hang on them, as they were and as they are."""
    changed = {change.after.key for change in changes}
    orders = [c.after.key for c in changes if isinstance(c.after, MedicationRequest)]
    followers = [r for r in snapshot.followers(orders, owners) if r.key not in changed]
    before = followers + [change.before for change in changes if change.before]
    after = followers + [change.after for change in changes]
    context = [r for r in snapshot.context(before + after, owners) if r.key not in changed]
    removed: dict[str, list[Event]] = {}
    for event in _events(before, context, born_at, site):
        removed.setdefault(event.source, []).append(event)
    added = []
    for event in _events(after, context, born_at, site):
        if event in removed.get(event.source, ()):
            removed[event.source].remove(event)
        else:
            added.append(event)
    return Amendment(list(chain.from_iterable(removed.values())), added)


def _events(
    resources: list[Resource], context: list[Resource], born_at: float | None, site: Site
) -> list[Event]:
    record = Record(context + resources, site)
    record.born_at = born_at
    return read_events(record, resources)
