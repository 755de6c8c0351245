"""The diagnoses, procedures, diets and pending tests that safety rules can name.

A concept is one to a code, but a bleeding ulcer is both an ulcer and a bleed, so a fact can stand
for several conditions. No model reads them.
"""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import product
from pathlib import Path

from app.csv_tables import CsvRow, read_table, read_text
from app.terminology.codes import STANDARD_PREFIXES, Coded, standard_code
from app.terminology.drugs.phrases import plain

_CODE_COLUMNS = {"icd-10": "icd10:", "icd-9": "icd9:", "snomed": "snomed:", "other codes": ""}
CONDITION_COLUMNS = (
    "condition",
    "recorded as",
    "counts for days",
    "ends with",
    *_CODE_COLUMNS,
    "wording",
)
_RECORDS = ("diagnosis", "procedure", "order", "diet")
UNNAMED_DIAGNOSIS = "?"
"""Stands for a diagnosis that has neither a code nor a name, and so may be any of them."""
_ANY_OTHER = "any other"
_WELL_FORMED_ICD = re.compile(r"icd10:[A-Z]\d\w{1,5}|icd9:[EV]?\d{2,5}", re.ASCII)
_LONGEST_NAME, _LONGEST_PHRASE = 300, 8
_CLAUSE = re.compile(r"[,;]|\b(?:but|due to|secondary to|complicated by)\b")
_DENIED_AFTER = re.compile(
    r"\b(no|not|non$|without|denies|negative for|rule out|r o|family|fhx|risk (of|for)|screening"
    r"|exposure to|vaccination|immunization|prophylaxis|prevention)\b"
)
_DENIED_BEFORE = re.compile(
    r"\b(ruled out|excluded|negative|prophylaxis|ppx|prevention|precautions?|risk|screening"
    r"|test|vaccine|vaccination|evaluation|candidate)\b|^(by|head)\b"
)
_PAST = re.compile(r"\b(history|hx|h o|prior|previous|past|old|remote|resolved|healed|s p)\b")
_BRITISH = (("haem", "hem"), ("aemi", "emi"), ("oea", "ea"), ("oed", "ed"), ("oes", "es"))


@dataclass(frozen=True, slots=True)
class ConditionEntry:
    name: str
    counts_for_days: float
    outlasts_resolution: bool
    ends_at_discharge: bool
    ended_by: tuple[str, ...]
    """Other conditions, as a delivery ends a pregnancy."""


class Conditions:
    """The built-in table, with a site's rows in place of those of the same name."""

    def __init__(self, own_rows: Iterable[CsvRow] = ()) -> None:
        path = Path(__file__).with_suffix(".csv")
        every_row = (*read_table(read_text(path), path.name, CONDITION_COLUMNS), *own_rows)
        rows = {plain(row["condition"]): row for row in every_row}
        self.entries = {name: _entry(name, row, rows) for name, row in rows.items()}
        self._by_code: dict[tuple[str, str], list[str]] = {}
        wording: dict[str, dict[str, list[str]]] = {record: {} for record in _RECORDS}
        for name, row in rows.items():
            for record in _listed(row, "recorded as"):
                if record not in _RECORDS:
                    raise row.fault(f"choose from {', '.join(_RECORDS)}", "recorded as")
                for code in _codes(row):
                    self._by_code.setdefault((record, code), []).append(name)
                for phrase in _listed(row, "wording"):
                    wording[record].setdefault(_spelt(phrase), []).append(name)
        self._other_diets = wording["diet"].get(_ANY_OTHER, [])
        self._wording = wording
        self._read_cached = lru_cache(20_000)(self._read)

    def of(self, coded: Coded, record: str, *, resolved: bool = False) -> tuple[str, ...]:
        """`record` says what the code was recorded as: a diagnosis, procedure, order or diet."""
        code, name = coded.code[:_LONGEST_NAME], coded.display[:_LONGEST_NAME]
        names = self._read_cached(code, name, coded.concept, record)
        return tuple(n for n in names if self.entries[n].outlasts_resolution) if resolved else names

    def _read(self, code: str, name: str, concept: str, record: str) -> tuple[str, ...]:
        # An ICD code in the table also stands for every code below it.
        codes = [code[:n] for n in range(len(code) + 1)] if code.startswith("icd") else [code]
        found = {each for c in codes for each in self._by_code.get((record, c), ())}
        found.update(self.entries.keys() & {plain(concept)})
        # An ICD title names much that the code excludes, as in "ulcer without hemorrhage".
        if not _WELL_FORMED_ICD.fullmatch(code):
            for clause in _CLAUSE.split(name.lower()):
                found.update(self._named_in(_spelt(clause).split(), record))
        return tuple(sorted(found or (self._other_diets if record == "diet" else ())))

    def _named_in(self, words: Sequence[str], record: str) -> Iterator[str]:
        """Every phrase counts, so "asthma exacerbation" is asthma as well."""
        spans = product(range(len(words)), range(1, _LONGEST_PHRASE + 1))
        for start, end in ((at, at + length) for at, length in spans if at + length <= len(words)):
            if (names := self._wording[record].get(" ".join(words[start:end]))) is None:
                continue
            before, after = " ".join(words[:start]), " ".join(words[end:])
            if _DENIED_AFTER.search(before) or _DENIED_BEFORE.search(after):
                continue
            is_past = _PAST.search(f"{before} {after}")
            yield from (n for n in names if not is_past or self.entries[n].counts_for_days > 365)


def _spelt(text: str) -> str:
    for british, american in _BRITISH:
        text = text.replace(british, american)
    return plain(text)


def _listed(row: CsvRow, column: str) -> list[str]:
    return [item.strip() for item in row[column].lower().split(";") if item.strip()]


def _codes(row: CsvRow) -> Iterator[str]:
    for column, prefix in _CODE_COLUMNS.items():
        for cell in row[column].replace(";", " ").split():
            system, _, code = f"{prefix}{cell}".partition(":")
            if not code or system.lower() not in STANDARD_PREFIXES:
                raise row.fault(f"'{cell}' needs its system, as in loinc:6301-6", column)
            yield standard_code(system.lower(), code)


def _entry(name: str, row: CsvRow, rows: dict[str, CsvRow]) -> ConditionEntry:
    for column in ("condition", "recorded as"):
        if not plain(row[column]):
            raise row.fault("it is empty", column)
    days, ends = row["counts for days"], list(map(plain, _listed(row, "ends with")))
    if days and not re.fullmatch(r"\d{1,5}", days, re.ASCII):
        raise row.fault(f"'{days}' is not a whole number", "counts for days")
    others = tuple(end for end in ends if end not in ("never", "discharge"))
    if unknown := [other for other in others if other not in rows]:
        raise row.fault(f"'{unknown[0]}' is not never, discharge or a condition", "ends with")
    lasts = float(days) if days else math.inf
    return ConditionEntry(name, lasts, "never" in ends, "discharge" in ends, others)
