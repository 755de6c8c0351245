"""Inpatient stays, how each ended, and the moments at which they are forecast."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta, tzinfo
from enum import IntEnum

from app.timeline.chart import Chart
from app.timeline.clock import DAY, YEAR
from app.timeline.events import Event, Kind
from app.timeline.stay import ABANDONED_AFTER, Stay
from training.dataset.stays import as_reported, death_known_at


class Ending(IntEnum):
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
class Admission:
    admitted_at: float
    until: float
    """When it ended or, for an open stay, the last sign that the patient was still there."""
    ending: Ending


def admissions(events: Sequence[Event]) -> list[Admission]:
    """The stays with an inpatient part. One that was never closed is censored, not discharged."""
    chart, found = Chart(), list[Admission | None]()
    died_at = death_known_at(events)
    seen_at = -math.inf
    for event in as_reported(events):
        before = chart.last_stay
        if event.kind is not Kind.RESULT:
            chart.apply(event)
        if before is not None and chart.last_stay is not before:
            found.append(_admission(before, before.last_activity_at, died_at))
        elif event.kind is not Kind.PATIENT and not event.vague:
            seen_at = event.known_at
    if (last := chart.last_stay) is not None:
        # Results long after the last bedside care belong to a visit that nobody closed.
        seen_at = min(seen_at, last.last_activity_at + ABANDONED_AFTER)
        found.append(_admission(last, seen_at, died_at))
    return list(filter(None, found))


def _admission(stay: Stay, seen_at: float, died_at: float) -> Admission | None:
    if stay.admitted_at is None:
        return None
    if stay.ended_at is None:
        if died_at <= seen_at:
            return Admission(stay.admitted_at, died_at, Ending.DEATH)
        return Admission(stay.admitted_at, seen_at, Ending.OPEN)
    if died_at <= stay.ended_at + _DEATH_RECORDED_WITHIN * (not stay.disposition):
        return Admission(stay.admitted_at, min(died_at, stay.ended_at), Ending.DEATH)
    ending = _DISPOSITIONS.get(stay.disposition, Ending.ORDINARY)
    return Admission(stay.admitted_at, stay.ended_at, ending)


def moments(
    admission: Admission, hours: Callable[[date], Sequence[float]], zone: tzinfo
) -> Iterator[float]:
    """The given local hours of each day on which the patient was then still in hospital."""
    # A mistyped year would otherwise give one stay more rows than all the others.
    last = min(admission.until, admission.admitted_at + YEAR)
    day = datetime.fromtimestamp(admission.admitted_at, zone).date()
    while (midnight := datetime.combine(day, time(), zone)).timestamp() < last:
        for hour in hours(day):
            at = (midnight + timedelta(hours=hour)).timestamp()
            if admission.admitted_at < at < last:
                yield at
        day += timedelta(days=1)
