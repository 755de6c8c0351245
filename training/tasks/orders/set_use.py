"""Which order sets were used: as recorded or, failing that, as the orders suggest."""

import math
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from app.order_sets import OrderSet
from app.tasks.orders.learned_sets import Way
from training.tasks.orders.moments import HORIZON, OrderEvent, Ordering

FEWEST_SHARED = 3
LEAST_LIKENESS = 0.4
"""The cosine between a set's items and an event's orders."""


class Overlap:
    def __init__(self, sets: Sequence[frozenset[str]]) -> None:
        self._sets = sets
        self._sets_with = defaultdict(list)
        for number, codes in enumerate(sets):
            for code in codes:
                self._sets_with[code].append(number)

    def used(self, codes: frozenset[str]) -> dict[int, frozenset[str]]:
        """The sets that explain an event, each with its orders. No order counts towards two."""
        explained = {}
        while fits := [(self._likeness(n, codes), n) for n in self._candidates(codes)]:
            likeness, number = max(fits, key=lambda fit: fit[0])
            if likeness < LEAST_LIKENESS:
                break
            explained[number] = codes & self._sets[number]
            codes -= self._sets[number]
        return explained

    def _candidates(self, codes: frozenset[str]) -> Iterable[int]:
        shared = Counter(n for code in codes for n in self._sets_with.get(code, ()))
        return sorted(n for n in shared if shared[n] >= min(FEWEST_SHARED, len(self._sets[n])))

    def _likeness(self, number: int, codes: frozenset[str]) -> float:
        members = self._sets[number]
        return len(codes & members) / math.sqrt(len(codes) * len(members))


class SetUse:
    def __init__(self, sets: Sequence[OrderSet], way: Way) -> None:
        self.sets, self._way = sets, way
        self._overlap = Overlap([found.codes for found in sets])
        self._numbers = {name.casefold(): n for n, s in enumerate(sets) for name in s.aliases}
        self._numbers |= {found.id.casefold(): n for n, found in enumerate(sets)}

    def at(self, event: OrderEvent) -> list[int]:
        if self._way == "recorded":
            names = (name.casefold() for name in event.recorded_sets)
            return sorted({self._numbers[name] for name in names if name in self._numbers})
        return sorted(self._overlap.used(event.codes))

    def after(self, ordering: Ordering, events: Sequence[OrderEvent]) -> list[list[int]]:
        """The sets used in the 24 hours from each of `events`."""
        uses = [(event.time, n) for event in ordering.events for n in self.at(event)]
        spans = (
            (bisect_left(uses, (event.time, 0)), bisect_left(uses, (event.time + HORIZON, 0)))
            for event in events
        )
        return [sorted({n for _, n in uses[start:end]}) for start, end in spans]
