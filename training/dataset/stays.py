"""A timeline's hospital stays, as they turned out."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from app.timeline.chart import Chart
from app.timeline.events import Event, Kind
from app.timeline.stay import Stay
from training.dataset.people import Person


@dataclass(frozen=True, slots=True)
class PastStay:
    start: float
    end: float
    """For a stay that was never closed, the last sign of it."""
    closed: bool
    died: bool
    person: Person


def as_reported(events: Sequence[Event]) -> list[Event]:
    """For reading outcomes: without what was only planned, such as an expected discharge."""
    return [event for event in events if not event.scheduled]


def death_known_at(events: Sequence[Event]) -> float:
    return min((e.known_at for e in events if e.kind is Kind.DEATH), default=math.inf)


def stays_of(events: Sequence[Event]) -> list[PastStay]:
    chart = Chart()
    stays: list[Stay] = []
    for event in as_reported(events):
        chart.apply(event)
        if chart.last_stay is not None and (not stays or stays[-1] is not chart.last_stay):
            stays.append(chart.last_stay)
    return [
        PastStay(
            stay.started_at,
            stay.last_activity_at if stay.ended_at is None else stay.ended_at,
            closed=stay.ended_at is not None,
            died=stay.disposition == "exp",
            person=Person.of(chart, stay.started_at),
        )
        for stay in stays
    ]
