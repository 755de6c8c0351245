"""The parts of an allergy's text that say what the patient is not allergic to.

Each word is given a letter for its role, and a part counts only if its letters match a pattern
from end to end. Wording that fits no pattern stays an allergen, which is the safe mistake.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

from app.terminology.drugs.phrases import WORD, Phrases, fold
from app.terminology.drugs.vocabulary import listed, table

NAME, MORE_OF_NAME, REACTION, OTHER = "N", "m", "e", "x"
_LETTERS = {
    "denies": "k", "no": "n", "allergy": "a", "reaction": "r", "to": "o", "any drug": "D",
    "tolerates": "t", "disproved": "p", "and": "j", "or": "v", "except": "X", "break": ";",
    "filler": "",
}  # fmt: skip
_MARKS = {",": ",", "/": "s", "&": "j", "+": "j", ":": ":", "?": OTHER}
_MARKS |= {"(": "<", "[": "<", ")": ">", "]": ">"}
_TOKEN = re.compile(rf"{WORD.pattern}|[,/&+:?()\[\];.\n\u2013\u2014]|(?<=\s)-|-(?=\s)")

_ONE = "(?:N[Nm]*D?|D)"
_END = "(?=$|[,;<>X]|j[ar])"
# A comma or a spaced slash may start on the real allergens, unless something closes the list.
_OPEN_LIST = rf"{_ONE}(?:(?:,{_ONE}){{0,20}},?v{_ONE}|(?:[jv]{_ONE}){{1,20}}(?![,;<:]+e))?"
_CLOSED_LIST = rf"{_ONE}(?:(?:,{_ONE}){{0,20}},?v{_ONE}|(?:[jvs]{_ONE}){{1,20}})?"
_DENIED = re.compile(
    "|".join(
        [
            rf"(?<![nk])[kn]D?[ar]+o(?P<to>{_OPEN_LIST}){_END}",  # not allergic to A or B
            rf"(?<![nk])[kn](?P<before>{_CLOSED_LIST})a(?!o)",  # no known A or B allergy
            rf"(?<![nk])k(?P<bare>{_ONE})r?{_END}",  # denies A
            rf"(?P<after>Nm*)a[:;]?[knp]{_END}(?![,;<]+e)",  # A allergy: denied
            rf"(?<![nkNm:])[kn]a{_END}",  # denies allergies
        ]
    )
)
_TOLERATED = re.compile(
    "|".join(
        [
            rf"(?<=<)to?:?{_ONE}(?:[,jvs]{{1,2}}{_ONE}){{0,20}}(?=>)",  # (tolerates A, B)
            rf"(?<![nkxo])to?:?{_OPEN_LIST}{_END}",  # tolerates A and B
            rf"Nm*t{_END}",  # A tolerated
        ]
    )
)
_EXCEPTED = re.compile(rf"(?<=[NmD])<?X{_OPEN_LIST}{_END}")  # opioids except A


class AllergyStatement(NamedTuple):
    affirmed: str
    """The text without the parts below."""
    denied: str = ""
    tolerated: str = ""
    excepted: str = ""
    """Tolerated if it is of a class that was affirmed, and otherwise one more allergen."""
    denies_all_drugs: bool = False


@cache
def _cues() -> Phrases[str]:
    cues: Phrases[str] = Phrases()
    for row in table("negations.csv", "role", "wording"):
        for text in listed(row["wording"]):
            cues.add(text, _LETTERS[row["role"]])
    return cues


def filler_wording() -> Iterator[str]:
    return (text for text, letter in _cues().items() if not letter)


def read_statement(text: str, letters_of: Callable[[Sequence[str]], list[str]]) -> AllergyStatement:
    """`letters_of` gives each word one of `NAME`, `MORE_OF_NAME`, `REACTION` and `OTHER`."""
    text = fold(text)
    tokens = list(_lettered(text, letters_of))
    letters, kept = "".join(letter for letter, _, _ in tokens), list(text)
    parts: list[list[str]] = [[], [], []]
    denies_all = False
    for pattern, part in zip((_DENIED, _TOLERATED, _EXCEPTED), parts, strict=True):
        for match in pattern.finditer(letters):
            start, end = tokens[match.start()][1], tokens[match.end() - 1][2]
            part.append("".join(kept[start:end]))
            kept[start:end] = ";" * (end - start)
            if pattern is _DENIED:
                denied = match[match.lastgroup] if match.lastgroup else "D"
                denies_all |= re.search("(?<![Nm])D", denied) is not None
    denied, tolerated, excepted = map("; ".join, parts)
    return AllergyStatement("".join(kept), denied, tolerated, excepted, denies_all)


def _lettered(
    text: str, letters_of: Callable[[Sequence[str]], list[str]]
) -> Iterator[tuple[str, int, int]]:
    """The letter, start and end of each word or phrase that is more than a filler."""
    tokens = list(_TOKEN.finditer(text))
    words = [token[0] for token in tokens]
    own = letters_of(words)
    for first, end, cue in _cues().scan(words):
        word, letter = words[first], own[first]
        if not WORD.match(word):
            is_tight = word == "/" and text[tokens[first].end() :][:1].isalpha()
            letter = "j" if is_tight else _MARKS.get(word, ";")
        elif cue is not None and (letter != MORE_OF_NAME or cue == "D"):
            letter = NAME if letter == NAME and not cue else cue
        elif word[0].isdigit():
            letter = ""
        if letter:
            yield letter, tokens[first].start(), tokens[end - 1].end()
