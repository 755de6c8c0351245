"""The drugs that a patient's allergies rule out."""

from dataclasses import dataclass
from functools import lru_cache

from app.safety.scope import SEVERITIES, Contraindication, DrugMatcher, Severity
from app.safety.sheets import lines_of
from app.site.fields import SiteFile
from app.terminology.drugs import Lexicon
from app.timeline.chart import Chart
from app.timeline.events import AllergyMatch

_NAMES_A_DRUG = (AllergyMatch.INGREDIENT, AllergyMatch.CLASS)


@dataclass(frozen=True)
class _CrossReaction:
    allergens: frozenset[str]
    scope: DrugMatcher
    severity: Severity
    note: str


class Allergies:
    def __init__(self, table: SiteFile, lexicon: Lexicon) -> None:
        self._lexicon = lexicon
        self._cross_reactions = [
            _CrossReaction(
                line.drugs("allergy to", lexicon),
                DrugMatcher(line.drugs("also avoid", lexicon), systemic_only=False),
                line.choice("severity", SEVERITIES),
                line["note"],
            )
            for line in lines_of(table, ["allergy to", "also avoid", "severity", "note"])
        ]
        self._bars_of = lru_cache(4096)(self._work_out)

    def bars(self, chart: Chart) -> list[Contraindication]:
        return [
            bar
            for code, allergy in sorted(chart.allergies.items())
            if allergy.category in _NAMES_A_DRUG
            for bar in self._bars_of(code)
        ]

    def _work_out(self, allergen: str) -> list[Contraindication]:
        # Any route counts: a heparin flush or an eye drop can still cause a reaction.
        meanings = self._lexicon.meanings_of(allergen)
        reason = f"Allergy to {allergen}"
        bars = [
            Contraindication(
                DrugMatcher(meanings, systemic_only=False), "allergy", reason, "critical"
            )
        ]
        families = meanings.union(*map(self._lexicon.classes_of, meanings))
        for cross in self._cross_reactions:
            if not cross.allergens.isdisjoint(families):
                why = f"{reason}: {cross.note or 'it may cross-react'}"
                bars.append(Contraindication(cross.scope, "allergy", why, cross.severity))
        return bars


def unmapped_allergies(chart: Chart) -> list[str]:
    allergies = chart.allergies.values()
    return sorted({a.display for a in allergies if a.category == AllergyMatch.UNMAPPED})


def allergy_caveats(chart: Chart) -> list[str]:
    if not chart.allergies:
        return ["No allergy information is on record, so allergies were not checked."]
    if unmapped := unmapped_allergies(chart):
        return [f"Allergies not recognised, and so not checked: {'; '.join(unmapped)}."]
    return []
