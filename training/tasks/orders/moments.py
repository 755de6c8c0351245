"""Order events: when the order models predict, and what was ordered afterwards."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass

from app.tasks.orders.items import ranked_kind
from app.timeline.clock import ALWAYS, DAY, MINUTE
from app.timeline.events import Event, Kind
from app.timeline.replay import Cursor
from app.timeline.stay import Stay
from training.dataset.stays import as_reported

EVENT_LENGTH = 10 * MINUTE
HORIZON = DAY


@dataclass(frozen=True, slots=True)
class OrderEvent:
    time: float
    orders: Sequence[Event]
    """One of each order placed in its ten minutes."""
    recorded_sets: frozenset[str]
    setting: str
    """The service or, where there is none, the unit."""
    reasons: Sequence[Event]
    """The stay's admission diagnoses that were known before it."""

    @property
    def codes(self) -> frozenset[str]:
        return frozenset(order.code for order in self.orders)


class Ordering:
    """The orders, and the recorded uses of sets, in one patient's stays."""

    def __init__(self, timeline: Sequence[Event]) -> None:
        self._placed: list[Event] = []
        self._times: list[float] = []
        settings = []
        cursor = Cursor(timeline)

        def stay_at(time: float) -> Stay | None:
            # An order stamped with the very time of admission belongs to the stay.
            return cursor.advance_to(math.nextafter(time, math.inf)).stay

        for event in timeline:
            is_placed = ranked_kind(event) or event.kind is Kind.ORDER_SET
            if is_placed and math.isfinite(event.known_at) and (stay := stay_at(event.known_at)):
                self._placed.append(event)
                self._times.append(event.known_at)
                settings.append((stay.service or stay.unit, stay.started_at))
        last_seen = max((event.known_at for event in as_reported(timeline)), default=ALWAYS)
        self._followed_until = last_seen if stay_at(last_seen) else math.inf
        reasons = [e for e in timeline if e.kind is Kind.CONDITION and e.category == "reason"]
        self.events: list[OrderEvent] = []
        for time, (setting, began) in zip(self._times, settings, strict=True):
            if not self.events or time >= self.events[-1].time + EVENT_LENGTH:
                orders, sets = self._within(time, EVENT_LENGTH)
                known = [e for e in reasons if began <= e.known_at < time]
                self.events.append(OrderEvent(time, list(orders.values()), sets, setting, known))

    @property
    def followed_events(self) -> list[OrderEvent]:
        """Without those whose next 24 hours were cut short by the export."""
        return [event for event in self.events if event.time + HORIZON <= self._followed_until]

    def orders_after(self, time: float) -> dict[str, Event]:
        return self._within(time, HORIZON)[0]

    def _within(self, time: float, span: float) -> tuple[dict[str, Event], frozenset[str]]:
        start, end = (bisect_left(self._times, edge) for edge in (time, time + span))
        placed = self._placed[start:end]
        return (
            {e.code: e for e in placed if e.kind is not Kind.ORDER_SET},
            frozenset(e.code for e in placed if e.kind is Kind.ORDER_SET),
        )
