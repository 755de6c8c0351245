"""Text as words, and exact lookup of the longest known phrase among them."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import Generic, TypeVar

Meaning = TypeVar("Meaning")

# A single letter keeps its digits, so that D5 and B12 are not read as strengths.
WORD = re.compile(r"(?<![^\W_])[a-z]\d+|[^\W\d_]+|\d+(?:[.,]\d+)*|%")
_SILENT = re.compile("['\u2019\u0300-\u036f\u00ae\u2122]")


def fold(text: str) -> str:
    """Lower case, without accents, apostrophes or trademark signs."""
    text = _SILENT.sub("", text)
    if not text.isascii():
        text = _SILENT.sub("", unicodedata.normalize("NFKD", text)).replace("\u03bc", "mc")
    return text.lower()


def words_of(text: str) -> list[str]:
    return WORD.findall(fold(text))


def plain(text: str) -> str:
    return " ".join(words_of(text))


class Phrases(Generic[Meaning]):
    """Phrases and their meanings; case and punctuation between words do not matter."""

    def __init__(self) -> None:
        self._meanings: dict[tuple[str, ...], Meaning] = {}
        self._longest_from: dict[str, int] = {}

    def add(self, text: str, meaning: Meaning) -> None:
        """The first meaning given for a phrase stands."""
        if words := tuple(words_of(text)):
            self._meanings.setdefault(words, meaning)
            self._longest_from[words[0]] = max(len(words), self._longest_from.get(words[0], 0))

    def copy(self) -> "Phrases[Meaning]":
        twin: Phrases[Meaning] = Phrases()
        twin._meanings = dict(self._meanings)
        twin._longest_from = dict(self._longest_from)
        return twin

    def meaning_of(self, word: str) -> Meaning | None:
        return self._meanings.get((word,))

    def items(self) -> Iterator[tuple[str, Meaning]]:
        return ((" ".join(words), meaning) for words, meaning in self._meanings.items())

    def scan(self, words: Sequence[str]) -> Iterator[tuple[int, int, Meaning | None]]:
        """Cut words into (start, end, meaning), longest phrase first; None for an unknown word."""
        start = 0
        while start < len(words):
            end, meaning = start + 1, None
            longest = min(self._longest_from.get(words[start], 0), len(words) - start)
            for length in range(longest, 0, -1):
                meaning = self._meanings.get(tuple(words[start : start + length]))
                if meaning is not None:
                    end = start + length
                    break
            yield start, end, meaning
            start = end
