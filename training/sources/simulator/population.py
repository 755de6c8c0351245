"""The patients of the hospital's past."""

from collections.abc import Iterator
from datetime import date, timedelta
from random import Random

from training.sources.simulator.course import draw_stays
from training.sources.simulator.history import SimulatedHistory
from training.sources.simulator.nicu.chart import InfantHistory
from training.sources.simulator.nicu.course import draw_stay
from training.sources.simulator.people import draw_person, draw_scenario

OPENING_DAY = date(2021, 1, 1)
DAYS_OPEN = 3 * 365
INFANT_EVERY = 8


def past_patients(patients: int, seed: int) -> Iterator[SimulatedHistory | InfantHistory]:
    return (past_patient(number, seed) for number in range(1, patients + 1))


def past_patient(number: int, seed: int) -> SimulatedHistory | InfantHistory:
    # Each patient has a generator of their own, so asking for more leaves the others unchanged.
    rng = Random(f"export/{seed}/{number}")
    first_day = OPENING_DAY + timedelta(rng.randrange(DAYS_OPEN))
    if number % INFANT_EVERY == 0:
        return InfantHistory(f"sim-{number}", draw_stay(rng), first_day)
    scenario = draw_scenario(rng)
    person = draw_person(rng, scenario)
    return SimulatedHistory(f"sim-{number}", person, draw_stays(rng, person, scenario), first_day)
