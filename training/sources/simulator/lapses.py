"""The planted renal risk: orders that ignore poor kidneys, as data/renal_risk.toml describes."""

import math
from random import Random

from training.sources.simulator.facts import DAY, HOUR, DosingRisk, SimulatedStay
from training.sources.simulator.people import SimulatedPatient
from training.sources.simulator.tables import DRUGS, RENAL_RISK, LapseSpec
from training.sources.simulator.team import Team

FIRST_DAY = DAY
AT_RISK_EGFR = 30
# Counted from arrival, so an early lapse is over wherever the first 24 hours are taken to start.
EARLY_LAPSE_ENDS = 23 * HOUR


class Lapses:
    """Plants orders that are unsafe for a patient's kidneys, for the renal model to find."""

    def __init__(
        self, rng: Random, person: SimulatedPatient, stay: SimulatedStay, team: Team
    ) -> None:
        self._rng = rng
        self._person = person
        self._stay = stay
        self._team = team
        self._traits = {*person.comorbidities, *person.home_drugs, stay.scenario.service}
        if person.age_on(stay.day) >= 75:
            self._traits.add("aged_75")
        if stay.day:
            self._traits.add("readmitted")

    def on_admission(self) -> None:
        fitting = self._fitting()
        from_home = [lapse for lapse in fitting if lapse.drug in self._person.home_drugs]
        chance = RENAL_RISK.early_with_home_drug if from_home else RENAL_RISK.early_otherwise
        if fitting and any(self._low_results()) and self._rng.random() < chance:
            order = self._team.prescribe_unchecked(DRUGS[self._draw(from_home or fitting).drug])
            order.stopped = min(order.stopped, self._stay.arrived + EARLY_LAPSE_ENDS)
            self._traits.add("early_lapse")

    def after_first_day(self) -> None:
        low = self._low_results()
        if not any(low):
            return
        self._team.read_results()
        fitting = self._fitting()
        propensity = self._propensity() if fitting else 0.0
        self._stay.dosing_risk = DosingRisk(propensity, still_at_risk=low[-1])
        self._team.wait_until(self._team.now + self._rng.randint(1, 10))
        for _ in range(2):
            if not (low[-1] and fitting and self._rng.random() < propensity):
                break
            drug = DRUGS[self._draw(fitting).drug]
            self._team.prescribe_unchecked(drug)
            fitting = [lapse for lapse in fitting if DRUGS[lapse.drug].group != drug.group]

    def _propensity(self) -> float:
        log_odds = (
            RENAL_RISK.intercept
            + RENAL_RISK.per_home_drug * len(self._person.home_drugs)
            + RENAL_RISK.per_decade_over_70 * (self._person.age_on(self._stay.day) - 70) / 10
            + sum(term.log_odds for term in RENAL_RISK.terms if term.having <= self._traits)
        )
        return 1 / (1 + math.exp(-log_odds))

    def _low_results(self) -> list[bool]:
        """For each creatinine issued so far, whether it puts the patient at risk."""
        return [
            self._person.egfr(self._stay.day, result.value) <= AT_RISK_EGFR
            for result in self._stay.results
            if result.measure == "creatinine" and result.issued <= self._team.now
        ]

    def _fitting(self) -> list[LapseSpec]:
        return [
            lapse
            for lapse in RENAL_RISK.lapses
            if (not lapse.having or lapse.having in self._traits)
            and DRUGS[lapse.drug].avoid_with.isdisjoint(self._person.allergies)
        ]

    def _draw(self, lapses: list[LapseSpec]) -> LapseSpec:
        return self._rng.choices(lapses, [lapse.weight for lapse in lapses])[0]
