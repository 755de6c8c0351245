"""Who comes to the simulated hospital."""

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from random import Random

from training.sources.simulator.tables import (
    ALLERGIES,
    COMORBIDITIES,
    MEASURES,
    SCENARIOS,
    Chances,
    Scenario,
    Values,
)

RACES = {"White": 0.66, "Black": 0.17, "Asian": 0.07, "Unknown": 0.1}


@dataclass(frozen=True)
class SimulatedPatient:
    """An adult's traits that last from stay to stay."""

    age: float  # in years, at their first arrival
    female: bool
    race: str
    comorbidities: tuple[str, ...]
    allergies: tuple[str, ...]
    home_drugs: tuple[str, ...]
    baseline: Values

    @property
    def frailty(self) -> float:
        """About 1 for a typical patient; the frail recover slower, and die and return more."""
        return 0.4 + self.age / 160 + 0.07 * len(self.comorbidities)

    def age_on(self, day: int) -> float:
        return self.age + day / 365.25

    def egfr(self, day: int, creatinine_mg_dl: float) -> float:
        """CKD-EPI 2021. Kept apart from the service's formula, which the planted risk tests."""
        knee, below_knee, factor = (0.7, -0.241, 1.012) if self.female else (0.9, -0.302, 1.0)
        ratio = creatinine_mg_dl / knee
        kidneys = math.pow(ratio, below_knee if ratio < 1 else -1.2)
        return 142 * factor * kidneys * math.pow(0.9938, int(self.age_on(day)))


def chosen(chances: Chances, rng: Random) -> Iterator[str]:
    return (key for key, chance in chances.items() if rng.random() < chance)


def draw_scenario(rng: Random, person: SimulatedPatient | None = None) -> Scenario:
    """Any reason for admission or, for a returning patient, an emergency that fits them."""
    fitting = [
        scenario
        for scenario in SCENARIOS.values()
        if not person or (scenario.complaint and set(scenario.requires) <= {*person.comorbidities})
    ]
    return rng.choices(fitting, [scenario.weight for scenario in fitting])[0]


def draw_person(rng: Random, scenario: Scenario, having: Collection[str] = ()) -> SimulatedPatient:
    """Someone who presents this way, with at least the comorbidities and allergies in `having`."""
    age = min(max(rng.gauss(*scenario.age), 19), 97)
    female = rng.random() < 0.5
    certain = {*having, *scenario.requires}
    comorbidities = tuple(
        key
        for key, entry in COMORBIDITIES.items()
        if rng.random() < entry.share * age / 65 or key in certain
    )
    allergies = tuple(
        key for key, entry in ALLERGIES.items() if rng.random() < entry.share or key in certain
    )
    home = (drug for key in comorbidities for drug in chosen(COMORBIDITIES[key].home, rng))
    return SimulatedPatient(
        age=age,
        female=female,
        race=rng.choices(list(RACES), list(RACES.values()))[0],
        comorbidities=comorbidities,
        allergies=allergies,
        home_drugs=tuple(dict.fromkeys(home)),
        baseline=_baseline(rng, female, comorbidities),
    )


def _baseline(rng: Random, female: bool, comorbidities: tuple[str, ...]) -> Values:
    usual = {key: measure.normal for key, measure in MEASURES.items()}
    for key in comorbidities:
        usual |= COMORBIDITIES[key].baseline
    own = {
        key: value * rng.lognormvariate(0, MEASURES[key].spread / 2) for key, value in usual.items()
    }
    own["height"] = rng.gauss(162 if female else 176, 7)
    own["weight"] = 27 * rng.lognormvariate(0, 0.17) * (own["height"] / 100) ** 2
    return own
