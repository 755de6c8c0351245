"""Which rows there are, and what counts as a discharge."""

from datetime import datetime
from itertools import product
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.tasks.discharge.counts import expected_count
from app.timeline.clock import DAY, HOUR
from app.timeline.events import Event, Kind, in_known_order
from tests.discharge.hospital import START, stay
from training.dataset.stays import Ending, InpatientStay, inpatient_stays
from training.modeling.survival.examples import SurvivalOutcomes
from training.modeling.survival.hazards import fit_hazards
from training.tasks.forecast.dataset import mornings, row_times

END = START + 3 * DAY
EXPECTED_END = Event(END + DAY, Kind.ENCOUNTER_END, "", "Encounter/e", scheduled=True)


def death(at, vague=False):
    return Event(at, Kind.DEATH, "death", "Patient/p", vague=vague)


def order(at):
    return Event(at, Kind.ORDER, "lab", "ServiceRequest/1")


@pytest.mark.parametrize(
    ("events", "until", "ending"),
    [
        (stay(START, END), END, Ending.ORDINARY),
        (stay(START, END, disposition="exp"), END, Ending.DEATH),
        (stay(START, END, disposition="hosp"), END, Ending.HOSPICE),
        (stay(START, END, disposition="other-hcf"), END, Ending.TRANSFER),
        ([*stay(START, END, disposition=""), death(END - HOUR)], END - HOUR, Ending.DEATH),
        ([*stay(START, END, disposition=""), death(END + 9 * HOUR, True)], END, Ending.DEATH),
        ([*stay(START, END), death(END + 30 * DAY)], END, Ending.ORDINARY),
        ([*stay(START, None), order(END)], END, Ending.OPEN),
        ([*stay(START, None), order(END), EXPECTED_END], END, Ending.OPEN),
        ([*stay(START, None), death(END)], END, Ending.DEATH),
    ],
)
def test_how_a_stay_ended(events, until, ending):
    assert inpatient_stays(in_known_order(events)) == [InpatientStay(START, until, ending)]


def test_a_stay_that_nobody_closed_is_censored_when_the_next_begins():
    later = stay(START + 90 * DAY, START + 92 * DAY, source="Encounter/later")
    first, second = inpatient_stays(in_known_order([*stay(START, None), order(END), *later]))
    assert first == InpatientStay(START, END, Ending.OPEN)
    assert second.ending is Ending.ORDINARY


def test_an_emergency_visit_alone_is_no_stay():
    visit = [
        Event(START, Kind.ENCOUNTER_START, "emergency", "Encounter/ed"),
        Event(START + DAY, Kind.ENCOUNTER_END, "home", "Encounter/ed"),
    ]
    assert inpatient_stays(visit) == []


def test_mornings_stay_at_seven_when_the_clocks_change():
    zone = ZoneInfo("Europe/Berlin")
    start, end = (datetime(2024, 3, day, 12, tzinfo=zone).timestamp() for day in (29, 31))
    times = list(row_times(start, end, mornings, zone))
    assert [datetime.fromtimestamp(time, zone).hour for time in times] == [7, 7]
    assert times[1] - times[0] == 23 * HOUR


def test_a_stay_with_a_mistyped_year_gives_a_years_rows_at_most():
    assert len(list(row_times(START - 36_500 * DAY, START, mornings, ZoneInfo("UTC")))) == 365


def outcomes_of(days, ending):
    zeros = np.zeros(len(days))
    patients, ending = np.arange(len(days)), np.array(ending)
    left = ending == Ending.ORDINARY
    return SurvivalOutcomes(patients, zeros, zeros, zeros, days * DAY, left, ending, zeros)


def test_death_is_no_discharge_and_an_open_stay_is_unknown_past_its_last_sighting():
    outcomes = outcomes_of(np.full(3, 1.5), [Ending.ORDINARY, Ending.DEATH, Ending.OPEN])
    assert outcomes.within([1, 2]).tolist() == [[False, True], [False, False], [False, False]]
    assert outcomes.known([1, 2]).tolist() == [[True, True], [True, True], [True, False]]


def test_hazards_recover_a_known_rate_although_many_stays_are_open():
    random = np.random.default_rng(0)
    leaves, exported = random.geometric(0.2, 6000) - 0.5, random.uniform(0, 12, 6000)
    ending = np.where(leaves < np.floor(exported), Ending.ORDINARY, Ending.OPEN)
    outcomes = outcomes_of(np.minimum(leaves, np.floor(exported)), ending)
    hazards = fit_hazards(random.normal(size=(6000, 1)), outcomes, 10)
    [within] = hazards.within(np.zeros((1, 1)), np.zeros(1))
    assert within == pytest.approx(1 - 0.8 ** np.arange(1, 11), abs=0.025)


@given(st.lists(st.floats(0, 1), max_size=5))
def test_a_count_interval_claims_exactly_the_chance_that_it_has(chances):
    count = expected_count(chances)
    inside = sum(
        np.prod([p if left else 1 - p for p, left in zip(chances, outcome, strict=True)])
        for outcome in product([0, 1], repeat=len(chances))
        if count.low <= sum(outcome) <= count.high
    )
    assert count.probability == pytest.approx(inside, abs=1e-4)
    assert count.probability >= 0.9
    assert count.expected == pytest.approx(sum(chances), abs=1e-3)


def test_a_large_units_interval_is_the_binomials():
    count = expected_count([0.5] * 100)
    assert (count.expected, count.low, count.high, count.probability) == (50, 42, 58, 0.9114)
