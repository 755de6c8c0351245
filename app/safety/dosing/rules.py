"""Renal rules: for one drug, bands of kidney function and what holds in each."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from app.safety.findings import Severity, milligrams
from app.safety.kidney import KidneyMeasure
from app.safety.matching import DrugMatcher
from app.safety.tables import Comparison
from app.terminology.drugs import Drug, Lexicon

Subject = tuple[str, ...]
"""The ingredient that a rule is about, or those of a combination whose masses are added."""


class BandAction(StrEnum):
    AVOID = "avoid"
    LIMIT = "limit"
    REVIEW = "review"
    """A remark on a standing order, for a drug that is dosed by other means."""
    ALLOW = "allow"


@dataclass(frozen=True, slots=True)
class Amount:
    mg: float
    per_kg: bool = False

    def __str__(self) -> str:
        return f"{self.mg:.3g} mg/kg" if self.per_kg else milligrams(self.mg)


@dataclass(frozen=True, slots=True)
class Criteria:
    comparisons: tuple[Comparison, ...] = ()
    needed: int = 0
    starting: bool = False
    """Only when the patient is not already on the drug."""

    @property
    def on_dose(self) -> list[Comparison]:
        return [comparison for comparison in self.comparisons if comparison.subject == "daily mg"]

    def __str__(self) -> str:
        listed = ", ".join(map(str, self.comparisons))
        return f"{self.needed} of {listed}" if self.needed < len(self.comparisons) else listed


@dataclass(frozen=True, slots=True)
class Band:
    edge: Comparison | None
    """It starts where the band below ends, so a rule has no gaps. None covers any value."""
    criteria: Criteria
    action: BandAction
    dose: Amount | None
    every_hours: float
    keep_interval: bool
    single_dose: Amount | None
    severity: Severity
    note: str
    source: str

    @property
    def daily(self) -> Amount | None:
        return self.dose and Amount(self.dose.mg * 24 / self.every_hours, self.dose.per_kg)

    def most_mg_a_day(self, weight: float | None) -> float:
        """Infinite where the band sets no dose, or sets it by a weight that is not known."""
        if (daily := self.daily) is None:
            return math.inf
        return daily.mg * (weight or math.inf) if daily.per_kg else daily.mg


@dataclass(frozen=True, slots=True)
class Variant:
    indications: tuple[str, ...]
    """Empty when the rule does not depend on the indication."""
    bands: tuple[Band, ...]
    """The narrowest first."""


@dataclass(frozen=True, slots=True)
class Rule:
    name: str
    scope: DrugMatcher
    measure: KidneyMeasure
    variants: tuple[Variant, ...]

    asks_dose: bool = field(init=False)
    asks_start: bool = field(init=False)

    def __post_init__(self) -> None:
        criteria = [band.criteria for variant in self.variants for band in variant.bands]
        object.__setattr__(self, "asks_dose", any(each.on_dose for each in criteria))
        object.__setattr__(self, "asks_start", any(each.starting for each in criteria))

    def speaks_of(self, daily_mg: float | None) -> bool:
        """False for a dose that every band leaves alone, such as low-dose aspirin."""
        return daily_mg is None or any(
            all(comparison.holds(daily_mg) for comparison in band.criteria.on_dose)
            or band.criteria.needed < len(band.criteria.comparisons)
            for variant in self.variants
            for band in variant.bands
        )

    def subjects(self, drug: Drug, lexicon: Lexicon) -> Sequence[Subject]:
        """The drug's ingredients that the rule is about, grouped as their doses are counted."""
        if self.scope.all_of:
            return [tuple(sorted(self.scope.all_of))]
        return [
            (ingredient,)
            for ingredient in drug.ingredients
            if not self.scope.names.isdisjoint(lexicon.classes_of(ingredient) | {ingredient})
        ]
