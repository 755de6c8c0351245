"""The drugs that a patient's allergies rule out."""

from dataclasses import dataclass
from functools import lru_cache

from app.safety.check import SafetyContext, findings_against
from app.safety.findings import SEVERITIES, CheckResult, Severity
from app.safety.matching import Contraindication, DrugMatcher
from app.safety.tables import built_in, lines_of
from app.site import Site
from app.terminology.drugs import Drug
from app.timeline.chart import Chart
from app.timeline.events import AllergyMatch, Event

_NAMES_A_DRUG = (AllergyMatch.INGREDIENT, AllergyMatch.CLASS)


@dataclass(frozen=True)
class _CrossReaction:
    allergens: frozenset[str]
    drugs: DrugMatcher
    severity: Severity
    note: str


class AllergyCheck:
    """Holds a drug against the patient's allergies, and against what cross-reacts with them."""

    name, kinds = "allergy", ("allergy",)

    def __init__(self, site: Site) -> None:
        self._lexicon = lexicon = site.lexicon
        table = site.profile.safety.cross_reactivity or built_in("cross_reactivity.csv")
        self._cross_reactions = [
            _CrossReaction(
                line.drugs("allergy to", lexicon),
                DrugMatcher(line.drugs("also avoid", lexicon), systemic_only=False),
                line.choice("severity", SEVERITIES),
                line["note"],
            )
            for line in lines_of(table, ["allergy to", "also avoid", "severity", "note"])
        ]
        self._ruled_out_of = lru_cache(4096)(self._work_out)

    def check(self, order: Event, drug: Drug, context: SafetyContext) -> CheckResult:
        return CheckResult(findings_against(order, drug, context.derived(self.contraindications)))

    def contraindications(self, context: SafetyContext) -> list[Contraindication]:
        return [
            contraindication
            for code, allergy in sorted(context.chart.allergies.items())
            if allergy.category in _NAMES_A_DRUG
            for contraindication in self._ruled_out_of(code)
        ]

    def _work_out(self, allergen: str) -> list[Contraindication]:
        # Any route counts: a heparin flush or an eye drop can still cause a reaction.
        meanings = self._lexicon.meanings_of(allergen)
        reason = f"Allergy to {allergen}"
        ruled_out = [
            Contraindication(
                DrugMatcher(meanings, systemic_only=False), "allergy", reason, "critical"
            )
        ]
        families = meanings.union(*map(self._lexicon.classes_of, meanings))
        for cross in self._cross_reactions:
            if not cross.allergens.isdisjoint(families):
                why = f"{reason}: {cross.note or 'it may cross-react'}"
                ruled_out.append(Contraindication(cross.drugs, "allergy", why, cross.severity))
        return ruled_out


def unmapped_allergies(chart: Chart) -> list[str]:
    allergies = chart.allergies.values()
    return sorted({a.display for a in allergies if a.category == AllergyMatch.UNMAPPED})


def allergy_caveats(chart: Chart) -> list[str]:
    if not chart.allergies:
        return ["No allergy information is on record, so allergies were not checked."]
    if unmapped := unmapped_allergies(chart):
        return [f"Allergies not recognised, and so not checked: {'; '.join(unmapped)}."]
    return []
