"""The drug allergies that a note or a reaction's description tells of.

Such words also name the drugs that treated a reaction or can be used instead. So a sentence counts
only if it speaks of an allergy or a reaction, and without its parts about treatment.
"""

import re
from collections.abc import Callable, Iterator
from functools import cache

import msgspec

from app.terminology.drugs.allergens import Allergens
from app.terminology.drugs.phrases import fold, words_of
from app.terminology.drugs.reactions import reactions_in
from app.terminology.drugs.vocabulary import built_in, listed, table, with_wider
from app.timeline.details import ReactionClass

_LONGEST_TEXT = 2_000
_WORDS_IN_A_BARE_NAME = 2
_SENTENCE = re.compile(r"[^.;\n]+")
_CLAUSE = re.compile(r"([,()]|\bbut\b)")
_ALLERGY = re.compile(r"\b(?:allerg|hypersensitiv)")
_ANSWERED_NO = re.compile(r"[?:]\W{0,5}(?:no|unknown)\W{0,5}$")
_NO_REACTION = frozenset({ReactionClass.UNREAD, ReactionClass.UNKNOWN})
_RESCUE = frozenset(
    {"antihistamine", "h2 blocker", "corticosteroid", "vasopressor", "bronchodilator", "antiemetic"}
)


class NotedAllergen(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """An ingredient or a class from the drug tables, so nothing here can name a person."""

    name: str
    is_class: bool = False
    reactions: tuple[ReactionClass, ...] = ()


@cache
def _cues() -> dict[str, re.Pattern[str]]:
    rows = table("allergy_notes.csv", "role", "wording")
    either = {row["role"]: "|".join(map(re.escape, listed(row["wording"]))) for row in rows}
    return {role: re.compile(rf"\b(?:{wording})\b") for role, wording in either.items()}


def allergens_noted(text: str, read: Callable[[str], Allergens]) -> Iterator[NotedAllergen]:
    """`read` finds the allergens in some words, apart from those that they deny."""
    for sentence in _SENTENCE.findall(fold(text[:_LONGEST_TEXT])):
        if _ANSWERED_NO.search(sentence):
            continue
        said = "".join(_without_treatment(_CLAUSE.split(sentence)))
        reactions = reactions_in(said) - _NO_REACTION
        words = words_of(sentence)
        is_bare = len(words) <= _WORDS_IN_A_BARE_NAME and "on" not in words
        if not (reactions or is_bare or _cues()["allergy"].search(said)):
            continue
        if _ALLERGY.search(said) and reactions <= {ReactionClass.INTOLERANCE}:
            reactions = set()
        found, graded = read(said), tuple(each for each in ReactionClass if each in reactions)
        blamed = _blamed(said, read)
        for name in sorted(found.ingredients | found.classes):
            if name in blamed or not _is_rescue(name):
                yield NotedAllergen(name, name in found.classes, graded)


def _without_treatment(clauses: list[str]) -> Iterator[str]:
    """A treatment runs on through a list of drugs, until an allergy is spoken of again."""
    cues, is_treatment = _cues(), False
    for clause in clauses:
        if cues["relative"].search(clause) and not cues["patient"].search(clause):
            continue
        is_treatment = is_treatment and not (
            _ALLERGY.search(clause) or cues["blame"].search(clause)
        )
        cue = next(filter(_is_treatment, cues["treatment"].finditer(clause)), None)
        if is_treatment:
            continue
        if cue is None:
            yield clause
            continue
        # In "azithromycin given" the drug comes first, and in "hives treated with" it does not.
        before, after = clause[: cue.start()], clause[cue.end() :]
        again = cues["allergy"].search(after)
        is_told = cues["allergy"].search(before) or reactions_in(before) - _NO_REACTION
        yield f"{before if is_told else ''}, {after[again.start() :] if again else ''}"
        is_treatment = again is None


def _is_treatment(cue: re.Match[str]) -> bool:
    """It is none in "hives when given penicillin", or in "took penicillin and developed hives"."""
    before = " ".join(cue.string[: cue.start()].split()[-2:])
    is_cause = _cues()["cause"].search(before) or _cues()["outcome"].search(cue.string, cue.end())
    return not is_cause


def _blamed(said: str, read: Callable[[str], Allergens]) -> frozenset[str]:
    """Those that are called an allergen in so many words, as in "allergic to Benadryl"."""
    after = _cues()["blame"].search(said)
    before = re.search(r"(?<!\S)\S+(?= (?:allergy|causes|caused)\b)", said)
    found = read(f"{said[after.end() :] if after else ''}; {before[0] if before else ''}")
    return found.ingredients | found.classes


def _is_rescue(name: str) -> bool:
    tables = built_in()
    classes = with_wider([name], tables.classes) if name in tables.classes else ()
    return not _RESCUE.isdisjoint({*classes, *tables.classes_of(name)})


@cache
def _diagnoses() -> dict[str, tuple[str, ...]]:
    rows = table("allergy_diagnoses.csv", "icd-10", "icd-9", "classes")
    return {
        f"{system.replace('-', '')}:{row[system].replace('.', '')}": listed(row["classes"])
        for row in rows
        for system in ("icd-10", "icd-9")
    }


def classes_diagnosed(code: str) -> tuple[str, ...]:
    """The classes that a diagnosis such as `icd10:Z880` records an allergy to."""
    return _diagnoses().get(code, ())
