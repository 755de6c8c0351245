"""The hidden state that a patient's results reflect."""

import math
from random import Random

from training.sources.simulator.facts import DAY
from training.sources.simulator.people import SimulatedPatient
from training.sources.simulator.tables import MEASURES, ROUTINE, Scenario, Values

# The share of a measure's drift, or of a treatment's effect, that is left a day later.
PERSISTENCE = 0.6
SETBACK_CHANCE = 0.07
INFECTED_IN_SETBACK = 0.4
WORST = 1.6


class SimulatedIllness:
    """Severity is 1 on a typical arrival and 0 when well. Measures follow it, and wander."""

    def __init__(self, rng: Random, person: SimulatedPatient, scenario: Scenario) -> None:
        self.severity = min(rng.lognormvariate(-0.08, 0.22), WORST)
        self._rng = rng
        self._person = person
        self._scenario = scenario
        self._days_to_recover = scenario.recovery_days * person.frailty * rng.lognormvariate(0, 0.3)
        self._drift: dict[str, tuple[int, float]] = {}

    def pass_night(self, at: int) -> None:
        if self._rng.random() < SETBACK_CHANCE:
            change = self._rng.uniform(0.15, 0.5)
            if self._rng.random() < INFECTED_IN_SETBACK:
                self.treat(ROUTINE.infection, at)
        else:
            change = -self._rng.uniform(0.3, 1.7) / self._days_to_recover
        self.severity = min(max(self.severity + change, 0), WORST)

    def is_fatal_today(self) -> bool:
        risk = self._scenario.daily_death * self._person.frailty * self.severity**3
        return self._rng.random() < risk

    def measure(self, key: str, at: int) -> float:
        measure = MEASURES[key]
        sick = self._scenario.presents.get(key, measure.normal) / measure.normal
        value = self._person.baseline[key] * math.pow(sick, self.severity)
        value *= math.exp(self._wander(key, at))
        return round(min(value, measure.most), measure.decimals)

    def treat(self, shifts: Values, at: int) -> None:
        for key, factor in shifts.items():
            drift = self._wander(key, at)
            self._drift[key] = (self._drift[key][0], drift + math.log(factor))

    def _wander(self, key: str, at: int) -> float:
        """A measure's drift on the log scale, which returns towards zero with time."""
        since, drift = self._drift.get(key, (at - 100 * DAY, 0.0))
        kept = math.pow(PERSISTENCE, max(at - since, 0) / DAY)
        drift = kept * drift + self._rng.gauss(0, MEASURES[key].spread * math.sqrt(1 - kept**2))
        self._drift[key] = (max(at, since), drift)
        return drift
