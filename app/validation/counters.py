"""Counting findings in bounded memory."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Generic, TypeVar

K = TypeVar("K", bound=Hashable)

PLACES_KEPT = 3
MOST_KINDS = 50_000


@dataclass(slots=True)
class CountedItem:
    count: int = 0
    places: list[str] = field(default_factory=list)
    """The first few."""


class BoundedCounter(Generic[K]):
    def __init__(self) -> None:
        self.total = 0
        self._findings: dict[K, CountedItem] = {}

    def add(self, kind: K, place: str = "") -> None:
        self.total += 1
        if kind not in self._findings and len(self._findings) >= MOST_KINDS:
            # Only free text has this many kinds, and the frequent ones matter most.
            self._findings = dict(self.ranked()[: MOST_KINDS // 2])
        finding = self._findings.setdefault(kind, CountedItem())
        finding.count += 1
        if place and len(finding.places) < PLACES_KEPT and place not in finding.places:
            finding.places.append(place)

    def ranked(self) -> list[tuple[K, CountedItem]]:
        """Most frequent first."""
        return sorted(self._findings.items(), key=lambda pair: (-pair[1].count, repr(pair[0])))
