"""Order events: one opens at a medication order during a stay, and covers the next 10 minutes."""

from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from app.tasks.medications.encoder import ORDER_EVENT_SPAN, opens_order_event
from app.timeline.clock import ALWAYS
from app.timeline.events import Event, Kind
from app.timeline.replay import Cursor


@dataclass(frozen=True, slots=True)
class OrderEvent:
    opened_at: float
    orders: Sequence[Event]

    @property
    def drugs(self) -> frozenset[str]:
        return frozenset(order.code for order in self.orders)


class Orders:
    """A patient's medication orders, by time."""

    def __init__(self, events: Sequence[Event]) -> None:
        self._orders = [event for event in events if event.kind is Kind.MEDICATION_ORDER]
        self.times = [order.known_at for order in self._orders]

    def between(self, start: float, end: float) -> list[Event]:
        """From `start` up to, but not at, `end`."""
        return self._orders[bisect_left(self.times, start) : bisect_left(self.times, end)]


def order_events(events: Sequence[Event]) -> list[OrderEvent]:
    """The stay must be known, and the patient alive, strictly before an event opens."""
    orders, cursor = Orders(events), Cursor(events)
    found, opened_at = [], ALWAYS
    for time in orders.times:
        chart = cursor.advance_to(time)
        if opens_order_event(time, opened_at, chart) and not chart.deceased:
            opened_at = time
            found.append(OrderEvent(time, orders.between(time, time + ORDER_EVENT_SPAN)))
    return found


def marked(codes: Iterable[str], column_of: Mapping[str, int]) -> NDArray[np.bool_]:
    """A row of labels, true at each of the drugs that has a column."""
    row = np.zeros(len(column_of), bool)
    row[[column_of[code] for code in codes if code in column_of]] = True
    return row
