"""Resources that a caller supplies for one call, laid over those in the store."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from app.fhir.entries import Entry, merged_with, same_facts
from app.fhir.resources import Resource
from app.storage.reads import Change, Snapshot


@dataclass(frozen=True)
class Overlay:
    """The prefetched resources that count for one call, in place of the stored versions."""

    changes: dict[str, Change] = field(default_factory=dict)
    """Only what differs from the store, and is not older."""

    @classmethod
    def of(cls, supplied: Sequence[Entry], patient_id: str, snapshot: Snapshot) -> "Overlay":
        if not supplied:
            return cls()
        owners = owners_among(supplied, snapshot.owners(patient_id))
        held = snapshot.held({entry.key for entry in supplied})
        versions = {key: stored.version for key, stored in held.items()}
        latest: dict[str, Resource] = {}
        for entry in supplied:
            resource, stored = entry.resource, held.get(entry.key)
            if resource is None or not (
                resource.shared or (resource.owner or (stored and stored.owner)) in owners
            ):
                continue
            if entry.key not in versions or entry.version.replaces(versions[entry.key]):
                latest[entry.key], versions[entry.key] = resource, entry.version
        changes = {}
        for key, resource in latest.items():
            stored = held.get(key)
            mine = stored is not None and (resource.shared or stored.owner in owners)
            before = stored.resource if stored and mine else None
            restamped = before and resource.structural and same_facts(before, resource)
            if before != resource and not restamped:
                changes[key] = Change(before, resource)
        return cls(changes)

    @property
    def resources(self) -> dict[str, Resource]:
        return {key: change.after for key, change in self.changes.items()}

    @property
    def structural(self) -> bool:
        return any(change.after.structural for change in self.changes.values())

    def after(self, stored: Sequence[Change]) -> list[Change]:
        """The stored changes followed by the overlay's, as one change for each resource."""
        combined = {change.after.key: change for change in stored}
        for key, change in self.changes.items():
            combined[key] = Change(combined.get(key, change).before, change.after)
        return list(combined.values())


def owners_among(supplied: Sequence[Entry], known: Sequence[str]) -> set[str]:
    """The patient's known names, and those that the supplied Patient resource adds."""
    owners = set(known)
    for entry in supplied:
        if entry.key in known:
            owners |= {*entry.aliases, *merged_with(entry.resource)}
    return owners
