"""The medications card: a few likely orders that are new for the patient."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from app.safety import Screen
from app.tasks.advice import Advice, Hook, OrderDrug, Passage
from app.tasks.medications.answers import MedicationsAnswer
from app.terminology.drugs import Drug

HOOKS = {Hook.ORDER_SELECT, Hook.ORDER_SIGN, Hook.PATIENT_VIEW, Hook.ENCOUNTER_START}
CANDIDATES = 25
MOST_SUGGESTIONS = 3
LEAST_PROBABILITY = 0.02
_MOST_LINES = 3


@dataclass(frozen=True, slots=True)
class SuggestedDrug:
    drug: Drug
    probability: float


def suggestions(
    answer: MedicationsAnswer, drugs: Mapping[str, Drug], screen: Screen
) -> list[SuggestedDrug]:
    chosen: list[SuggestedDrug] = []
    for ranked in answer.medications or ():
        if ranked.probability < LEAST_PROBABILITY or len(chosen) == MOST_SUGGESTIONS:
            break
        drug = drugs[ranked.code]
        is_new = not ranked.already_active and not any(_alike(drug, s.drug) for s in chosen)
        if is_new and drug.recognised and screen.worth_suggesting(drug):
            chosen.append(SuggestedDrug(drug, ranked.probability))
    return chosen


def advice(
    answer: MedicationsAnswer, suggested: Sequence[SuggestedDrug], facts: Sequence[str]
) -> Advice:
    chances = [f"{s.drug.display}: {s.probability:.0%}" for s in suggested]
    withheld = [f"{drug.display}: {drug.reason}" for drug in answer.withheld]
    unknown = [f"{order.display} was not recognised." for order in answer.unrecognised]
    passages = [
        Passage("Chance of being in the next order, from past ordering", chances),
        Passage("Based on the record, including", facts),
        Passage("Withheld", _shortened(withheld)),
        Passage("Missing or not checked", [*answer.caveats, *_shortened(unknown)]),
    ]
    return Advice(
        kind="medications",
        summary="Often ordered next: " + ", ".join(s.drug.display for s in suggested),
        passages=passages,
        proposals=[OrderDrug(s.drug) for s in suggested],
        model=answer.model,
        facts=sorted(s.drug.code for s in suggested),
    )


def _alike(drug: Drug, other: Drug) -> bool:
    shares_class = not drug.classes.isdisjoint(other.classes)
    return shares_class or not set(drug.ingredients).isdisjoint(other.ingredients)


def _shortened(lines: list[str]) -> list[str]:
    rest = len(lines) - _MOST_LINES
    return [*lines[:_MOST_LINES], f"and {rest} more"] if rest > 1 else lines
