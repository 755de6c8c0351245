"""Which drugs a rule is about, and what in a record rules them out."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from app.safety.findings import SEVERITIES, Severity
from app.terminology.drugs import Drug


def names_of(drug: Drug) -> frozenset[str]:
    return drug.classes.union(drug.ingredients)


class DrugMatcher(NamedTuple):
    """The drugs that a rule is about, by ingredient, class and route."""

    names: frozenset[str]
    """Ingredients and classes."""
    excepted: frozenset[str] = frozenset()
    systemic_only: bool = True
    routes: frozenset[str] = frozenset()
    """Empty for any route."""
    spared: tuple[str, ...] = ()
    """The exact ingredients of one drug that is left out; `excepted` would take heparin's class."""
    all_of: frozenset[str] = frozenset()
    """The ingredients that a drug must have together."""

    def covers(self, drug: Drug) -> bool:
        if self.systemic_only and not drug.is_systemic:
            return False
        if drug.ingredients == self.spared or (self.routes and drug.route not in self.routes):
            return False
        names = names_of(drug)
        is_named = not self.names.isdisjoint(names) and self.all_of <= names
        return is_named and self.excepted.isdisjoint(names)


@dataclass(frozen=True, slots=True)
class Contraindication:
    """Something in a patient's record that speaks against some drugs."""

    drugs: DrugMatcher
    kind: str
    reason: str
    severity: Severity
    source: str = ""

    @property
    def rank(self) -> int:
        return SEVERITIES.index(self.severity)


class DrugIndex:
    """A vocabulary of drugs, prepared once so that it can be screened quickly."""

    def __init__(self, drugs: Iterable[Drug]) -> None:
        self._by_name: dict[str, list[Drug]] = {}
        for drug in drugs:
            for name in names_of(drug):
                self._by_name.setdefault(name, []).append(drug)
        self.codes_in = lru_cache(4096)(self._codes_in)

    def _codes_in(self, scope: DrugMatcher) -> tuple[str, ...]:
        named = (drug for name in scope.names for drug in self._by_name.get(name, ()))
        return tuple(sorted({drug.code for drug in named if scope.covers(drug)}))
