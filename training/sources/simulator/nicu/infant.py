"""The hidden state of an infant: how it matures, and the illnesses that hold it back."""

import math
from dataclasses import dataclass
from random import Random

from training.sources.simulator.nicu.facts import FEEDS_A_DAY, Birth
from training.sources.simulator.nicu.tables import InfantIllnessSpec

FULL_FEEDS_ML_PER_KG = 155
FEED_STEP_ML_PER_KG = 28
DAYS_LOSING_WEIGHT = 4


@dataclass(frozen=True)
class Episode:
    """One illness, with the days of life that each of its spells lasts."""

    illness: InfantIllnessSpec
    fasting: range
    ventilator: range
    infusion: range
    oxygen: range
    half_by_mouth: float

    @classmethod
    def draw(cls, rng: Random, illness: InfantIllnessSpec, day: int, weeks: float) -> "Episode":
        severity = rng.lognormvariate(0, 0.35)
        if illness.of_immaturity:
            severity *= 1.38 ** (29 - weeks)
        start = day + round(illness.care_starts * rng.lognormvariate(0, 0.3))
        typical = (illness.fasting, illness.ventilator, illness.infusion, illness.oxygen)
        fasting, ventilator, infusion, oxygen = (
            range(start, start + round(days * severity * rng.lognormvariate(0, 0.25)))
            for days in typical
        )
        half_by_mouth = max(start + illness.feeding * severity, fasting.stop, ventilator.stop)
        return cls(illness, fasting, ventilator, infusion, oxygen, half_by_mouth)

    def recovery(self, day: int) -> float:
        """The log odds of a feed being taken by mouth; they rise slower after a long illness."""
        return (day - self.half_by_mouth) / min(self.illness.feeding / 4, 2)


class Infant:
    """Feeding and breathing each mature at an age of the infant's own, later for the earliest."""

    def __init__(self, rng: Random, birth: Birth) -> None:
        self.day = 0
        self.grams = float(birth.grams)
        self.episodes: list[Episode] = []
        self._rng = rng
        self._birth = birth
        delay = 0.25 * max(32 - birth.weeks, 0)
        self._weeks_to_feed = rng.gauss(34.9, 0.9) + delay
        self._weeks_to_breathe = rng.gauss(32.6, 1.0) + delay
        self._ml_per_kg = 20.0 if birth.weeks < 34 else 60.0
        self._form = 0.0

    @property
    def weeks(self) -> float:
        """Postmenstrual age."""
        return self._birth.weeks + self.day / 7

    @property
    def ventilated(self) -> bool:
        return any(self.day in each.ventilator for each in self.episodes)

    @property
    def drip(self) -> str:
        return next((each.illness.drip for each in self.episodes if self.day in each.infusion), "")

    @property
    def oxygen_flow(self) -> float:
        """In L/min, weaned as the spell runs out."""
        left = max(
            (e.oxygen.stop - self.day for e in self.episodes if self.day in e.oxygen), default=0
        )
        return 2.0 if self.ventilated else min(math.ceil(left / 2) * 0.25, 2.0)

    @property
    def feed_ml(self) -> int:
        return 0 if self._fasting() else round(self._ml_per_kg * self.grams / 1000 / FEEDS_A_DAY)

    def fall_ill(self, illness: InfantIllnessSpec) -> None:
        self.episodes.append(Episode.draw(self._rng, illness, self.day, self._birth.weeks))

    def feeds_by_mouth(self) -> int:
        if self.ventilated or self._fasting():
            return 0
        recovery = min(each.recovery(self.day) for each in self.episodes)
        skill = min((self.weeks - self._weeks_to_feed) / 0.45, recovery)
        return round(FEEDS_A_DAY * _logistic(skill + self._form))

    def apneas(self, on_caffeine: bool) -> int:
        if self.ventilated:
            return 0
        immaturity = _logistic((self._weeks_to_breathe - self.weeks) / 0.6)
        chance = 0.002 + immaturity * (0.22 if on_caffeine else 0.4)
        return sum(self._rng.random() < chance for _ in range(FEEDS_A_DAY))

    def pass_day(self) -> None:
        if self.day < DAYS_LOSING_WEIGHT:
            self.grams *= 0.985
        else:
            fed = 0.5 + 0.5 * self._ml_per_kg / FULL_FEEDS_ML_PER_KG
            self.grams += min(0.016 * self.grams, 32) * self._rng.gauss(fed, 0.5)
        advanced = min(self._ml_per_kg + FEED_STEP_ML_PER_KG, FULL_FEEDS_ML_PER_KG)
        self._ml_per_kg = 20 if self._fasting() else advanced
        self._form = 0.6 * self._form + self._rng.gauss(0, 0.45)
        self.day += 1

    def _fasting(self) -> bool:
        return any(self.day in each.fasting for each in self.episodes)


def _logistic(x: float) -> float:
    return 0.5 + math.tanh(x / 2) / 2
