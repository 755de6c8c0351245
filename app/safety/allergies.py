"""The drugs that a patient's allergies speak against."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from app.safety.check import SafetyContext, findings_against
from app.safety.cross_reactions import UNNAMED, CrossReaction, cross_reactions_of
from app.safety.findings import CheckResult, Unchecked
from app.safety.gaps import Gap
from app.safety.matching import Contraindication, DrugMatcher
from app.site import Site
from app.terminology.drugs import Drug
from app.timeline.chart import Chart
from app.timeline.details import AllergyDetails, ReactionClass
from app.timeline.events import AllergyMatch, Event

_NAMES_A_DRUG = (AllergyMatch.INGREDIENT, AllergyMatch.CLASS)
_SAYS_NOTHING_OF_DRUGS = (AllergyMatch.DENIED, AllergyMatch.NOT_ASKED)
# A diagnosis of allergy to one of these is about a single member, and does not say which.
_TOO_WIDE = ("antibiotic", "antimicrobial", "analgesic", "local anesthetic", "general anesthetic")
_IN_WORDS = {
    ReactionClass.SEVERE_DELAYED: " (severe delayed reaction)",
    ReactionClass.ANAPHYLAXIS: " (anaphylaxis)",
    ReactionClass.ANGIOEDEMA: " (swelling)",
    ReactionClass.IMMEDIATE: " (immediate reaction)",
    ReactionClass.TOXICITY: " (serious adverse effect)",
    ReactionClass.MILD: " (mild reaction)",
}


class _Allergy(NamedTuple):
    """One allergen of one record."""

    allergen: str
    record: str
    ruled_out: list[Contraindication]
    in_doubt: list[DrugMatcher]
    """What a reaction that could not be read might rule out."""


class AllergyCheck:
    """Holds a drug against the patient's allergies, and against what cross-reacts with them."""

    name, kinds = "allergy", ("allergy",)

    def __init__(self, site: Site) -> None:
        self._lexicon = site.lexicon
        self._cross_reactions = cross_reactions_of(site)
        self._consequences = lru_cache(4096)(self._work_out)

    def check(self, order: Event, drug: Drug, context: SafetyContext) -> CheckResult:
        if not (allergies := context.derived(self._allergies)):
            return CheckResult(skipped=self.kinds if _says_nothing(context.chart) else ())
        met = [(a, c) for a in allergies for c in a.ruled_out if c.drugs.covers(drug)]
        said = _said_once(met)
        is_warned = any(each.severity != "info" for each in said)
        if not is_warned and any(doubt.covers(drug) for a in allergies for doubt in a.in_doubt):
            unchecked = [Unchecked.because(Gap.UNREAD_REACTION)]
            return CheckResult(findings_against(order, drug, said), unchecked)
        return CheckResult(findings_against(order, drug, said))

    def contraindications(self, context: SafetyContext) -> list[Contraindication]:
        # The drug's own allergy is the better reason, where a relative's is as grave.
        allergies = context.derived(self._allergies)
        own = [each for allergy in allergies for each in allergy.ruled_out[:1]]
        return own + [each for allergy in allergies for each in allergy.ruled_out[1:]]

    def _allergies(self, context: SafetyContext) -> list[_Allergy]:
        found = []
        for _, event in sorted(context.chart.allergies.items()):
            details = event.allergy or AllergyDetails()
            if details.diagnosed and self._is_on_the_list(event.code, context.chart):
                continue
            named = [event.code] if event.category in _NAMES_A_DRUG else []
            for allergen in (*named, *details.taken_for, *details.substances):
                found.append(
                    _Allergy(allergen, event.source, *self._consequences(allergen, details))
                )
        return found

    def _is_on_the_list(self, diagnosed: str, chart: Chart) -> bool:
        """Whether the allergy list says which drug, and which reaction, a diagnosis stands for."""
        members = self._lexicon.members_of(frozenset([diagnosed]))
        listed = (
            self._lexicon.members_of(frozenset([event.code]))
            for event in _on_the_list(chart)
            if event.category in _NAMES_A_DRUG
        )
        return any(drugs and drugs <= members for drugs in listed)

    def _work_out(
        self, allergen: str, details: AllergyDetails
    ) -> tuple[list[Contraindication], list[DrugMatcher]]:
        meanings = self._lexicon.meanings_of(allergen)
        families = meanings.union([UNNAMED + allergen], *map(self._lexicon.classes_of, meanings))
        # "Amoxicillin, tolerates other antibiotics" cannot be meant of the other penicillins.
        named = frozenset(details.tolerates) - families
        tolerated = self._lexicon.members_of(named)
        rows = [row for row in self._cross_reactions if not row.allergens.isdisjoint(families)]
        reason = _reason(allergen, details)
        is_intolerance = details.reactions == (ReactionClass.INTOLERANCE,)
        itself = self._matcher(meanings, tolerated)
        if details.diagnosed and allergen in _TOO_WIDE:
            reason = f"A diagnosis records an allergy to some {allergen}, without naming it"
            return [Contraindication(itself, "allergy", reason, "info")], []
        ruled_out = [
            Contraindication(itself, "allergy", reason, "info" if is_intolerance else "critical")
        ]
        in_doubt = []
        for row in rows:
            # Nor does "tolerates cephalosporins" clear those with this very drug's side chain.
            is_own_row = allergen in row.allergens and self._is_one_drug(allergen)
            spared = frozenset(filter(self._is_one_drug, named)) if is_own_row else tolerated
            drugs = self._matcher(row.drugs, spared | self._lexicon.members_of(row.excepted))
            if not row.reactions.isdisjoint(details.reactions):
                ruled_out.append(_cross_reaction(row, drugs, reason))
            elif ReactionClass.UNREAD in details.reactions and row.severity != "info":
                in_doubt.append(drugs)
        return ruled_out, in_doubt

    def _is_one_drug(self, name: str) -> bool:
        return self._lexicon.members_of(frozenset([name])) == {name}

    def _matcher(self, names: frozenset[str], spared: frozenset[str]) -> DrugMatcher:
        # Only members are spared: tolerated acetaminophen must not clear the opioid beside it.
        excepted = spared & self._lexicon.members_of(names) if spared else spared
        # Any route counts: a heparin flush or an eye drop can still cause a reaction.
        return DrugMatcher(names, excepted, systemic_only=False)


def _cross_reaction(row: CrossReaction, drugs: DrugMatcher, reason: str) -> Contraindication:
    return Contraindication(drugs, "allergy", f"{reason}: {row.note}", row.severity, row.source)


def _reason(allergen: str, details: AllergyDetails) -> str:
    gravest = details.reactions[0]
    what = "Intolerance of" if gravest is ReactionClass.INTOLERANCE else "Allergy to"
    guessed = "a name taken for " if allergen in details.taken_for else ""
    return f"{what} {guessed}{allergen}{_IN_WORDS.get(gravest, '')}"


def _said_once(met: list[tuple[_Allergy, Contraindication]]) -> list[Contraindication]:
    """The gravest for each allergen, and for each record, such as Bactrim's of two ingredients."""
    seen: set[str] = set()
    said = []
    for allergy, each in sorted(met, key=lambda m: (-m[1].rank, m[1] is not m[0].ruled_out[0])):
        if seen.isdisjoint((allergy.allergen, allergy.record)):
            said.append(each)
        seen |= {allergy.allergen, allergy.record}
    return said


def allergy_caveats(chart: Chart) -> list[str]:
    """What the record leaves unsaid about drug allergies."""
    return list(_caveats(chart))


def _says_nothing(chart: Chart) -> bool:
    return all(each.category in _SAYS_NOTHING_OF_DRUGS for each in _on_the_list(chart))


def _on_the_list(chart: Chart) -> list[Event]:
    return [e for e in chart.allergies.values() if not (e.allergy and e.allergy.diagnosed)]


def _caveats(chart: Chart) -> Iterator[str]:
    allergies = chart.allergies.values()
    if _says_nothing(chart):
        yield "No allergy information is on record, so allergies were not checked."
    elif any(allergy.category == AllergyMatch.NOT_ASKED for allergy in allergies):
        yield "The record says that allergies could not be assessed, so some may be missing."
    if unmapped := sorted({a.display for a in allergies if a.category == AllergyMatch.UNMAPPED}):
        yield f"Allergies not recognised, and so not checked: {'; '.join(unmapped)}."
