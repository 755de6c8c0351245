"""A timeline's hospital stays and how each ended. Every task reads its stay outcomes here."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

from app.timeline.chart import Chart
from app.timeline.clock import DAY
from app.timeline.events import Event, Kind
from app.timeline.stay import ABANDONED_AFTER, Stay
from training.dataset.people import Person


class Ending(IntEnum):
    """How an inpatient stay ended. The last three are discharges alive."""

    OPEN = 0
    DEATH = 1
    ORDINARY = 2
    TRANSFER = 3
    HOSPICE = 4


_DISPOSITIONS = {
    "exp": Ending.DEATH,
    "hosp": Ending.HOSPICE,
    "other-hcf": Ending.TRANSFER,
    "long": Ending.TRANSFER,
    "psy": Ending.TRANSFER,
}
# A death dated only to its day is known at midnight, after the stay that it ended was closed.
_DEATH_RECORDED_WITHIN = DAY


@dataclass(frozen=True, slots=True)
class InpatientStay:
    """The part of a stay from admission on. One that was never closed is censored."""

    admitted_at: float
    until: float
    """When it ended or, for an open stay, the last sign that the patient was still there."""
    ending: Ending


@dataclass(frozen=True, slots=True)
class PastStay:
    """An emergency visit, an admission, or one leading into the other, as it turned out."""

    start: float
    end: float
    """For a stay that was never closed, its last bedside activity."""
    closed: bool
    died: bool
    """By its discharge disposition."""
    person: Person
    over_at: float = math.inf
    """`end`, or a death before it. A latest stay that was never closed may still be going on."""
    inpatient: InpatientStay | None = None


def as_reported(events: Sequence[Event]) -> list[Event]:
    """For reading outcomes: without what was only planned, such as an expected discharge."""
    return [event for event in events if not event.scheduled]


def stays_of(events: Sequence[Event]) -> list[PastStay]:
    chart, stays, seen_at = Chart(), list[Stay](), -math.inf
    for event in as_reported(events):
        # Results are most of a record, and they change no stay.
        if event.kind is not Kind.RESULT:
            chart.apply(event)
        if chart.last_stay is not None and (not stays or stays[-1] is not chart.last_stay):
            stays.append(chart.last_stay)
        if event.kind is not Kind.PATIENT and not event.vague:
            seen_at = event.known_at
    died_at = min((e.known_at for e in events if e.kind is Kind.DEATH), default=math.inf)

    def past(stay: Stay) -> PastStay:
        closed, is_latest = stay.ended_at is not None, stay is stays[-1]
        end = stay.last_activity_at if stay.ended_at is None else stay.ended_at
        # Results long after the last bedside care belong to a visit that nobody closed.
        last_seen = min(seen_at, end + ABANDONED_AFTER) if is_latest else end
        return PastStay(
            stay.started_at,
            end,
            closed,
            died=stay.disposition == "exp",
            person=Person.of(chart, stay.started_at),
            over_at=min(end if closed or not is_latest else math.inf, died_at),
            inpatient=_inpatient_part(stay, last_seen, died_at),
        )

    return list(map(past, stays))


def inpatient_stays(events: Sequence[Event]) -> list[InpatientStay]:
    return [stay.inpatient for stay in stays_of(events) if stay.inpatient]


def _inpatient_part(stay: Stay, last_seen: float, died_at: float) -> InpatientStay | None:
    if stay.admitted_at is None:
        return None
    if stay.ended_at is None:
        if died_at <= last_seen:
            return InpatientStay(stay.admitted_at, died_at, Ending.DEATH)
        return InpatientStay(stay.admitted_at, last_seen, Ending.OPEN)
    if died_at <= stay.ended_at + _DEATH_RECORDED_WITHIN * (not stay.disposition):
        return InpatientStay(stay.admitted_at, min(died_at, stay.ended_at), Ending.DEATH)
    ending = _DISPOSITIONS.get(stay.disposition, Ending.ORDINARY)
    return InpatientStay(stay.admitted_at, stay.ended_at, ending)
