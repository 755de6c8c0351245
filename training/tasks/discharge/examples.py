"""Rows of features with what happened next, built by the code that serves them."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields
from datetime import date
from typing import Any

import numpy as np
from numpy.typing import NDArray

from app.site import Site
from app.tasks.discharge.encoder import DischargeEncoder, read_saved
from app.tasks.discharge.inputs import DischargeInputs, FeatureRow, Matrix
from app.tasks.discharge.model import local_hour
from app.tasks.discharge.population import Population, Populations
from app.timeline.clock import DAY
from app.timeline.replay import Cursor
from training.dataset.cohort import Cohort, Timeline
from training.dataset.people import Person
from training.tasks.discharge.stays import Ending, admissions, moments

Flags = NDArray[np.bool_]
Floats = NDArray[np.float64]
Schedule = Callable[[date], Sequence[float]]
"""The local hours at which to take a row, on each date."""

MORNING = 7


def mornings(day: date) -> Sequence[float]:
    return [MORNING]


def round_the_clock(day: date) -> Sequence[float]:
    """Every six hours, from an hour that changes daily, so that all hours are learned."""
    return [hour + day.toordinal() * 2.5 % 6 for hour in range(0, 24, 6)]


@dataclass(frozen=True)
class Outcomes:
    """One entry for each row."""

    patient: NDArray[np.intp]
    admitted_at: Floats
    time: Floats
    hour: Floats
    until: Floats
    ending: NDArray[np.intp]
    unit: NDArray[np.object_]

    def __len__(self) -> int:
        return len(self.time)

    def __getitem__(self, rows: Any) -> "Outcomes":
        return Outcomes(*(getattr(self, field.name)[rows] for field in fields(self)))

    @classmethod
    def joined(cls, parts: Sequence["Outcomes"]) -> "Outcomes":
        return cls(*(np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(cls)))

    @property
    def discharged(self) -> Flags:
        return self.ending >= Ending.ORDINARY

    @property
    def stay(self) -> NDArray[np.intp]:
        stays = np.column_stack([self.patient, self.admitted_at])
        return np.unique(stays, axis=0, return_inverse=True)[1].ravel()

    def within(self, days: Sequence[int]) -> Flags:
        """By row and horizon: whether the patient left alive."""
        in_time = (self.until - self.time)[:, None] <= np.multiply(days, DAY)
        left: Flags = in_time & self.discharged[:, None]
        return left

    def known(self, days: Sequence[int]) -> Flags:
        """By row and horizon: false where an open stay was last seen before the horizon."""
        followed = (self.until - self.time)[:, None] >= np.multiply(days, DAY)
        known: Flags = followed | (self.ending != Ending.OPEN)[:, None]
        return known


@dataclass(frozen=True)
class Examples:
    rows: Matrix
    outcomes: Outcomes

    def __getitem__(self, rows: Any) -> "Examples":
        return Examples(self.rows[rows], self.outcomes[rows])

    @classmethod
    def joined(cls, parts: Sequence["Examples"]) -> "Examples":
        rows = np.concatenate([part.rows for part in parts])
        return cls(rows, Outcomes.joined([part.outcomes for part in parts]))


def patient_examples(
    timeline: Timeline,
    number: int,
    site: Site,
    population: Population,
    inputs: DischargeInputs,
    schedule: Schedule,
) -> tuple[Examples, Person] | None:
    """None if the patient is never in the population."""
    encoder = DischargeEncoder({population: inputs}, None)
    cursor, populations = Cursor(timeline.events, [encoder]), Populations(site)
    taken: list[FeatureRow] = []
    entries, person = [], None
    for stay in admissions(timeline.events):
        for time in moments(stay, schedule, site.zone):
            chart = cursor.advance_to(time)
            if (
                chart.deceased
                or chart.stay is None
                or populations.of(chart, time) is not population
            ):
                continue
            memory = read_saved(encoder.save()).parts.get(population, b"")
            taken.append(inputs.moment(time, chart, memory))
            hour, unit = local_hour(time, site.zone), chart.stay.unit
            entries.append((number, stay.admitted_at, time, hour, stay.until, stay.ending, unit))
            person = person or Person.of(chart, time)
    if person is None:
        return None
    *numbers, units = zip(*entries, strict=True)
    outcomes = Outcomes(*map(np.array, numbers), unit=np.array(units, object))  # type: ignore[misc]
    return Examples(inputs.rows(taken), outcomes), person


def each_patient(
    cohort: Cohort,
    population: Population,
    inputs: DischargeInputs,
    schedule: Schedule,
    first: int = 0,
) -> Iterator[tuple[Examples, Person]]:
    """The patients who have rows, numbered from `first`."""
    for timeline in cohort:
        if found := patient_examples(timeline, first, cohort.site, population, inputs, schedule):
            first += 1
            yield found


def collect(
    cohort: Cohort,
    population: Population,
    inputs: DischargeInputs,
    schedule: Schedule,
    most_rows: int,
) -> Examples | None:
    """At most about `most_rows`, evenly thinned as they come. None if there are no rows."""
    random = np.random.default_rng(0)
    kept: list[tuple[Examples, Floats]] = []
    count, share = 0, 1.0
    for examples, _ in each_patient(cohort, population, inputs, schedule):
        lots = random.random(len(examples.rows))
        kept.append((examples[lots < share], lots[lots < share]))
        count += len(kept[-1][1])
        if count > most_rows:
            share /= math.sqrt(2)
            for at, (earlier, lots) in enumerate(kept):
                kept[at] = earlier[lots < share], lots[lots < share]
            count = sum(len(lots) for _, lots in kept)
    return Examples.joined([examples for examples, _ in kept]) if count else None
