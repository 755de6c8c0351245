"""The words and numbers that directions are written in, as `directions.csv` lists them."""

import re
from functools import cache
from typing import NamedTuple

from app.terminology.drugs.phrases import fold
from app.terminology.drugs.vocabulary import listed, table

NUMBER = r"(?<![\d.])\d{1,7}(?:\.\d{1,4})?(?![\d.])"

_NUMERALS = "one two three four five six seven eight nine ten eleven twelve"
_NUMBER_WORDS = {word: str(n) for n, word in enumerate(_NUMERALS.split(), 1)}
_NUMBER_WORDS |= {"fourteen": "14", "twice": "2 times", "thrice": "3 times"}
_NUMBER_WORD = re.compile(rf"\b(?:{'|'.join(_NUMBER_WORDS)})\b")
_REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"\(s\)", "s"),
        (r"\b(\d+) \(\1\)", r"\1"),  # "2 (two) times daily"
        (r"\b([a-z])\.(?=[a-z]\b)", r"\1"),  # "b.i.d."
        # A thousand in much of Europe. No such doubt hangs over 3.375 g, which needs its digits.
        (r"(?<![\d.,])[1-9]\d{0,2}\.\d\d0\b", "?"),
        (r"(?<![\d.,])([1-9]\d{0,2}),(\d{3})(?:,(\d{3}))?(?![\d,])", r"\1\2\3"),
        (r"(?<![\d.,:])\d{1,3},\d{1,3}(?![\d:])", "?"),
        (r"(?<![\w.])\.(?=\d)", "0."),
        (r"(?<![\d./])(\d)(?: and| &)? (?:1/2(?![\d/])|(?:a |1[ -])half)", r"\1.5"),
        (r"(?<![\d./])1/2(?![\d/])|\b(?:1[ -]|a )?half(?: of)?(?: an?\b)?", "0.5"),
        (r"(?<=\d) ?(?:-|or) ?(?=\d)|(?<=mon) ?- ?(?=fri)|(?<=monday) ?- ?(?=fri)", " to "),
        (r"&|\+", " and "),
        (r"@", " at "),
        (r"(?<!\d)[.:]|[.:](?!\d)|[-,;()\[\]*]", " "),
        (r"(?<=\d)(?=[a-z])|(?<=[a-z])(?=\d)|(?<=[a-z])(?=prn\b)", " "),
        (r" ?/ ?", "/"),
    )
]


class Word(NamedTuple):
    kind: str
    meaning: str


def normalised(text: str) -> str:
    """In lower case and digits, with ranges as "1 to 2", and `?` for a number that is in doubt."""
    text = fold(text.replace("\u00bd", " 1/2").replace("\u2013", "-"))
    text = _NUMBER_WORD.sub(lambda word: _NUMBER_WORDS[word[0]], " ".join(text.split()))
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)
    return " ".join(text.split())


@cache
def known_words() -> dict[str, Word]:
    """By their normalised wording."""
    return {
        normalised(wording): Word(row["kind"], row["meaning"])
        for row in table("directions.csv", "kind", "meaning", "wording")
        for wording in listed(row["wording"])
    }
