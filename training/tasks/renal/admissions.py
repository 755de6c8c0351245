"""The cohort's admissions, with their features at 24 hours and what followed."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from app.progress import track
from app.site import Site
from app.tasks.renal.encoder import FIRST_DAY, RenalEncoder
from app.tasks.renal.features import FOLLOW_UP, features_of, why_outside_cohort
from app.tasks.renal.risk import THRESHOLDS, RiskInputs
from app.timeline.events import Event, Kind
from app.timeline.replay import Cursor
from training.dataset.cohort import Cohort, Timeline
from training.dataset.people import SMALLEST_GROUP, Person
from training.dataset.stays import as_reported, death_known_at, stays_of
from training.tasks.renal.outcomes import DoseCounter, Outcome


@dataclass(frozen=True, slots=True)
class Admission:
    patient_id: str
    predicted_at: float
    person: Person
    features: dict[str, float]
    outcome: Outcome


def admissions_of(cohort: Cohort) -> list[Admission]:
    counter = DoseCounter(cohort.site)
    timelines = track(cohort, "Finding renal admissions", len(cohort))
    return [
        each for timeline in timelines for each in admissions_in(timeline, cohort.site, counter)
    ]


def admissions_in(timeline: Timeline, site: Site, counter: DoseCounter) -> Iterator[Admission]:
    """A stay that is still open, or has no dose charted, is left out: its outcome is unseen."""
    events, encoder = timeline.events, RenalEncoder(None)
    cursor, ends = Cursor(events, [encoder]), None
    for start in sorted({e.known_at for e in events if e.kind is Kind.ENCOUNTER_START}):
        time = start + FIRST_DAY
        chart, day = cursor.advance_to(time), encoder.memory.first_day
        if day is None or day.started_at != start or chart.deceased:
            continue
        if why_outside_cohort(day, chart, time) is not None:
            continue
        ends = _ends_of_stays(events) if ends is None else ends
        end = min(ends.get(start, math.inf), time + FOLLOW_UP)
        doses = (e.clinical_time for e in events if e.kind is Kind.ADMINISTRATION)
        if end <= as_reported(events)[-1].known_at and any(start <= at < end for at in doses):
            features = features_of(day, chart, site)
            outcome = counter.count(events, chart, time, end)
            yield Admission(timeline.patient_id, time, Person.of(chart, time), features, outcome)


def _ends_of_stays(events: Sequence[Event]) -> dict[float, float]:
    """By their starts. One that nobody closed ends with its last activity, if another follows."""
    stays = stays_of(events)
    died_at = death_known_at(events)
    return {
        stay.start: min(stay.end if stay.closed or stay is not stays[-1] else math.inf, died_at)
        for stay in stays
    }


def labels_of(admissions: Sequence[Admission]) -> NDArray[np.bool_]:
    return np.array([a.outcome.labels for a in admissions], bool).reshape(-1, len(THRESHOLDS))


def patients_of(admissions: Sequence[Admission]) -> NDArray[np.intp]:
    return np.unique([admission.patient_id for admission in admissions], return_inverse=True)[1]


def inputs_of(admissions: Sequence[Admission]) -> RiskInputs:
    """A feature that few patients have could not be learned, and would point to them."""
    having: dict[str, set[str]] = {}
    for admission in admissions:
        for name, value in admission.features.items():
            if value and not np.isnan(value):
                having.setdefault(name, set()).add(admission.patient_id)
    names = sorted(name for name, patients in having.items() if len(patients) >= SMALLEST_GROUP)
    means = (np.nanmean([a.features.get(name, 0.0) for a in admissions]) for name in names)
    return RiskInputs(names, [round(float(mean), 4) for mean in means])
