"""The class of an allergic reaction, from its code or its words."""

import re
from collections.abc import Iterator
from functools import cache

from app.terminology.drugs.phrases import Phrases, words_of
from app.terminology.drugs.spelling import Speller
from app.terminology.drugs.vocabulary import listed, table
from app.timeline.details import ReactionClass

_LONGEST_TEXT = 2_000
_CLAUSE_END = re.compile(r"[,;.()\n]")
_SENTENCE = re.compile(r"[^.\n]+")
_AFTER_NAME = re.compile(r"[(\[,;:]|\s-|-\s|\bcause[sd]\b", re.IGNORECASE)
_HARMLESS = frozenset({ReactionClass.INTOLERANCE, ReactionClass.MILD})
_VAGUE = frozenset({ReactionClass.UNKNOWN, ReactionClass.UNREAD})


@cache
def _tables() -> tuple[dict[str, ReactionClass], Phrases[str], Speller]:
    # A stored record holds only the class, as its code.
    codes = {each.value: each for each in ReactionClass}
    wording: Phrases[str] = Phrases()
    for row in table("reactions.csv", "class", "codes", "wording"):
        codes |= {code: ReactionClass(row["class"]) for code in listed(row["codes"])}
        for text in listed(row["wording"]):
            wording.add(text, row["class"])
    return codes, wording, Speller(text for text, _ in wording.items())


def reaction_wording() -> Iterator[str]:
    """Every phrase that names a reaction."""
    codes, wording, _ = _tables()
    return (text for text, role in wording.items() if role in codes)


def reaction_coded(code: str) -> ReactionClass | None:
    return _tables()[0].get(code.strip())


def reactions_in(text: str) -> set[ReactionClass]:
    """Any word that is not understood adds `UNREAD`: "nausea and turned blue" is no intolerance."""
    found = {each for clause in _CLAUSE_END.split(text[:_LONGEST_TEXT]) for each in _read(clause)}
    return found | {ReactionClass.UNREAD} if len(text) > _LONGEST_TEXT else found


def reactions_in_name(name: str) -> set[ReactionClass]:
    """From an allergen's name, as in "Codeine (nausea)". The cough of "cough syrup" is none."""
    head, *rest = _AFTER_NAME.split(name, maxsplit=1)
    found = reactions_in(head) - _VAGUE - {ReactionClass.INTOLERANCE}
    tail = reactions_in(rest[0]) if rest else set()
    return found | tail if found or tail - _VAGUE else set()


def grave_reactions_in_note(note: str) -> set[ReactionClass]:
    """A note can only make a record graver. Many are questionnaires, whose questions are not."""
    wording, found = _tables()[1], set[ReactionClass]()
    for sentence in _SENTENCE.findall(note[:_LONGEST_TEXT]):
        is_question = "?" in sentence or ":" in sentence
        if not (is_question and wording.meaning_of((words_of(sentence) or [""])[-1]) == "negation"):
            found |= reactions_in(sentence)
    return found - _HARMLESS - _VAGUE


def _read(clause: str) -> Iterator[ReactionClass]:
    codes, wording, speller = _tables()
    words = words_of(clause)
    is_denied = was_denied = False
    for start, _, role in wording.scan(words):
        if role == "filler" or (role is None and not words[start].isalpha()):
            continue
        if role is None:
            yield ReactionClass.UNREAD
            meant = (codes.get(wording.meaning_of(w) or "") for w in speller.guesses(words[start]))
            yield from (each for each in meant if each and not is_denied)
        elif role in codes and not is_denied:
            yield codes[role]
        # A denial covers the next reaction, and any joined to that by "or".
        is_denied, was_denied = role == "negation" or (role == "joining" and was_denied), is_denied
