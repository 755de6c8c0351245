"""The course of an infant's stay, a day at a time, until discharge, transfer or death."""

from dataclasses import replace
from random import Random

from training.sources.simulator.facts import DAY, HOUR, NEVER
from training.sources.simulator.nicu.facts import (
    DAY_STARTS,
    FEEDS_A_DAY,
    Birth,
    Day,
    InfantStay,
    Style,
)
from training.sources.simulator.nicu.infant import Infant
from training.sources.simulator.nicu.tables import ILLNESSES, UNIT, InfantIllnessSpec
from training.sources.simulator.tables import DiagnosisSpec

LONGEST_STAY_DAYS = 140
# Weeks: born before the first, an infant is given caffeine; it is stopped between the other two.
CAFFEINE_UNDER, CAFFEINE_UNTIL, CAFFEINE_AT_MOST = 32.5, 33.5, 36
# Past this age an infant may go home with a feeding tube or oxygen.
HOME_WITH_SUPPORT_WEEKS = 44


def draw_stay(rng: Random) -> InfantStay:
    illnesses = list(ILLNESSES.values())
    return InfantCourse(rng, rng.choices(illnesses, [each.weight for each in illnesses])[0]).run()


class InfantCourse:
    """Simulates one infant's stay, from birth to its end."""

    def __init__(self, rng: Random, illness: InfantIllnessSpec) -> None:
        birth = _draw_birth(rng, illness)
        self._rng = rng
        self._infant = Infant(rng, birth)
        self._stay = InfantStay(
            birth, _draw_style(rng, birth, illness), birth.at + rng.randint(15, 45)
        )
        self._caffeine = birth.weeks < CAFFEINE_UNDER
        self._fall_ill(illness, self._stay.admitted)
        if code := UNIT.prematurity.get(weeks := int(birth.weeks)):
            preterm = DiagnosisSpec(code, f"Preterm newborn, {weeks} completed weeks")
            self._stay.diagnoses.append((preterm, self._stay.admitted))

    def run(self) -> InfantStay:
        stay = self._stay
        while not stay.disposition:
            stay.days.append(self._live_day())
            stay.disposition = self._outcome()
            self._infant.pass_day()
        hours = (1, 23) if stay.disposition == "exp" else (6, 12)
        last = stay.days[-1]
        stay.left = last.end + round(self._rng.uniform(*hours) * HOUR)
        # Care goes on until the infant leaves; a silent chart would give the day away.
        stay.days.append(replace(last, start=last.end, end=last.end + DAY, charted=NEVER))
        return stay

    def _fall_ill(self, illness: InfantIllnessSpec, at: int) -> None:
        self._infant.fall_ill(illness)
        self._stay.diagnoses.append((illness.diagnosis, at))

    def _live_day(self) -> Day:
        infant, rng = self._infant, self._rng
        end = DAY_STARTS + (infant.day + 1) * DAY
        start = max(end - DAY, self._stay.admitted)
        for illness in ILLNESSES.values():
            if infant.day and infant.weeks < 34 and rng.random() < illness.strikes:
                self._fall_ill(illness, start + rng.randint(HOUR, 5 * HOUR))
        quiet = not any(day.apneas for day in self._stay.days[-3:])
        if infant.weeks >= (CAFFEINE_UNTIL if quiet else CAFFEINE_AT_MOST):
            self._caffeine = False
        missing = 1 if rng.random() < UNIT.day_missing else UNIT.value_missing
        return Day(
            start,
            end,
            charted=end + rng.randint(5, 45),
            grams=5 * round(infant.grams / 5),
            feed_ml=infant.feed_ml,
            feeds_by_mouth=infant.feeds_by_mouth(),
            apneas=infant.apneas(self._caffeine),
            oxygen_flow=infant.oxygen_flow,
            ventilated=infant.ventilated,
            caffeine=self._caffeine,
            drip=infant.drip,
            uncharted=frozenset(key for key in UNIT.flowsheet if rng.random() < missing),
        )

    def _outcome(self) -> str:
        """The discharge disposition, if the stay ends on the day to come."""
        infant, luck = self._infant, self._rng.random()
        illnesses = [each.illness for each in infant.episodes]
        if infant.day >= LONGEST_STAY_DAYS:
            return "other-hcf"
        if infant.ventilated:
            return "exp" if luck < max(each.daily_death for each in illnesses) else ""
        if self._is_ready():
            return "home" if luck < min(each.leaves_daily for each in illnesses) else ""
        if infant.weeks > HOME_WITH_SUPPORT_WEEKS and infant.feed_ml and not infant.drip:
            return "home" if luck < 0.05 else ""
        return "other-hcf" if luck < UNIT.daily_transfer else ""

    def _is_ready(self) -> bool:
        days, ready = self._stay.days, UNIT.ready
        return (
            days[-1].grams >= 1000 * ready.weight_kg
            and not (days[-1].oxygen_flow or days[-1].drip)
            and all(
                day.feeds_by_mouth == FEEDS_A_DAY for day in days[-ready.days_feeding_by_mouth :]
            )
            and not any(day.apneas for day in days[-ready.days_without_apnea :])
            and not any(day.caffeine for day in days[-ready.days_off_caffeine :])
        )


def _draw_birth(rng: Random, illness: InfantIllnessSpec) -> Birth:
    least, commonest, most = illness.gestation
    weeks = rng.triangular(least, most, commonest)
    # Roughly the median: 650 g at 24 weeks, 1,750 at 32 and 3,500 at 40.
    median = 650 + 97 * (weeks - 24) + 5.1 * (weeks - 24) ** 2
    return Birth(
        at=DAY_STARTS + rng.randint(0, 21 * HOUR),
        female=rng.random() < 0.46,
        gestation_days=int(weeks * 7),
        grams=5 * round(median * rng.lognormvariate(0, 0.13) / 5),
    )


def _draw_style(rng: Random, birth: Birth, illness: InfantIllnessSpec) -> Style:
    if rng.random() < UNIT.in_notes:
        return "notes"
    # Single feeds would make a long stay's record very large.
    brief = birth.weeks >= 33 and illness.fasting <= 1
    return "feeds" if brief and rng.random() < UNIT.by_feed else "totals"
