"""Training examples: a patient's record, replayed through the serving encoder."""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import tzinfo
from itertools import groupby, islice

import numpy as np
from numpy.typing import NDArray

from app.tasks.medications.bags import Bags, Integers
from app.tasks.medications.encoder import ORDER_EVENT_SPAN, MedicationsEncoder, MedicationsState
from app.tasks.medications.features import RankerFeatures, RankerInput, features_of
from app.tasks.medications.ranker import with_drafts
from app.tasks.medications.vocabulary import Tokens
from app.timeline.clock import DAY
from app.timeline.events import Event
from app.timeline.replay import Cursor
from training.tasks.medications.order_events import Orders, marked, order_events


@dataclass(frozen=True, slots=True)
class Window:
    """Consecutive moments of one patient."""

    features: RankerFeatures
    steps: Sequence[Bags]
    """All of the patient's steps; the windows of one patient share the list."""
    closed: Integers
    """How many steps had closed by each moment."""
    ordered: NDArray[np.bool_]
    """By moment and drug: whether it was ordered in the next 10 minutes, then in the next day."""


class _StepLog:
    """Stands in for the LSTM: it keeps the steps, and its state is how many there are."""

    def __init__(self) -> None:
        self.steps: list[Bags] = []

    def advance(self, state: bytes, steps: Bags) -> bytes:
        self.steps[int(state or 0) :] = steps.split(1)
        return b"%d" % len(self.steps)


def windows_of(
    events: Sequence[Event], tokens: Tokens, zone: tzinfo, size: int, openings_only: bool = False
) -> list[Window]:
    log, orders = _StepLog(), Orders(events)
    moments, windows = _moments(events, tokens, log, openings_only), []
    while stretch := list(islice(moments, size)):
        windows.append(_window(stretch, orders, log, tokens, zone))
    return windows


def _moments(
    events: Sequence[Event], tokens: Tokens, log: _StepLog, openings_only: bool
) -> Iterator[RankerInput]:
    """Each event's opening, its later signings, and baskets of which a part is already drafted."""
    encoder = MedicationsEncoder(tokens, log.advance, MedicationsState())
    cursor = Cursor(events, [encoder])
    for event in order_events(events):
        for time, basket in groupby(event.orders, key=lambda order: order.known_at):
            chart = cursor.advance_to(time).copy()
            moment = RankerInput(time, chart, encoder.memory())
            yield moment
            if openings_only:
                break
            if drafts := _some_of(list(basket)):
                yield with_drafts(moment, drafts, tokens, log.advance)


def _some_of(basket: Sequence[Event]) -> list[Event]:
    """The orders for some, never all, of the drugs, drawn by a hash so that every run agrees."""
    draw = {o.code: zlib.crc32(f"{o.known_at} {o.code}".encode()) for o in basket}
    if len(draw) < 2:
        return []
    count = 1 + sum(draw.values()) % (len(draw) - 1)
    drafted = sorted(draw, key=lambda code: draw[code])[:count]
    return [order for order in basket if order.code in drafted]


def _window(
    moments: Sequence[RankerInput], orders: Orders, log: _StepLog, tokens: Tokens, zone: tzinfo
) -> Window:
    ordered = np.zeros((len(moments), 2, tokens.drug_count), bool)
    for row, moment in zip(ordered, moments, strict=True):
        for labels, span in zip(row, (ORDER_EVENT_SPAN, DAY), strict=True):
            codes = {order.code for order in orders.between(moment.time, moment.time + span)}
            labels[:] = marked(codes.difference(moment.drafted), tokens.drug_of)
    return Window(
        features_of(moments, tokens, zone),
        log.steps,
        np.array([int(moment.memory.state or 0) for moment in moments]),
        ordered,
    )
