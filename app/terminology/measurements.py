"""The tests and vital signs that safety rules read, and how each is recognised."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

from app.csv_tables import read_table

_COLUMNS = [
    "concept", "name", "unit", "lowest", "highest", "loinc", "snomed", "names", "look-alikes"
]  # fmt: skip
_LONGEST_NAME = 300
_WORD = re.compile(r"[a-z0-9]+|%")
# The sample's letter in "S-Kreatinin", and the gaps in terms that mean something only when whole.
_PREFIX_OR_GAP = re.compile(r"^[spb]-|(?<=\bnon)[ -]|(?<=plasma) (?=ha?emoglobin)")
# A slash between two words, as in "Zinc/creatinine", is a ratio. That of a unit is not.
_RATIO = re.compile(r"[a-z]{2} ?/ ?(?!vol|inr)[a-z]{3}|/ ?100")
_SHORTEST_TELLING_NAME = 3
# Flowsheets have many rows about these, such as "Pulse pressure" and "Weight bearing".
_NAMED_EXACTLY = frozenset(
    {"heart_rate", "systolic_pressure", "respiratory_rate", "oxygen_saturation", "weight", "height"}
    | {"pregnancy_test"}
)


@dataclass(frozen=True)
class MeasurementType:
    concept: str
    name: str
    """As it reads inside a sentence."""
    unit: str
    lowest: float
    highest: float
    codes: tuple[str, ...]
    names: tuple[frozenset[str], ...]
    look_alikes: frozenset[str]
    """The codes of other tests that laboratories call by the same name."""

    def is_plausible(self, value: float) -> bool:
        """Outside its range, a value is a slip of entry or of unit."""
        return self.lowest <= value <= self.highest


@cache
def measurements() -> dict[str, MeasurementType]:
    text = files(__package__).joinpath("measurements.csv").read_text("utf-8")
    return {
        row["concept"]: MeasurementType(
            row["concept"],
            row["name"],
            row["unit"],
            float(row["lowest"]),
            float(row["highest"]),
            tuple(f"{system}:{c}" for system in ("loinc", "snomed") for c in row[system].split()),
            tuple(map(_words, row["names"].split(";"))),
            frozenset(f"loinc:{code}" for code in row["look-alikes"].split()),
        )
        for row in read_table(text, "measurements.csv", _COLUMNS)
    }


@cache
def _by_code() -> dict[str, str]:
    return {
        code: concept
        for concept, measurement in measurements().items()
        for code in (*measurement.codes, f"concept:{concept}")
    }


def measurement_with(codes: Iterable[str]) -> str:
    """The concept of the first of these standard codes that has one."""
    return next(filter(None, map(_by_code().get, codes)), "")


def measurement_named(names: Iterable[str], codes: Iterable[str]) -> str:
    """The concept that one of the names spells, unless another name or a code says otherwise."""
    wordings = [_words(name) for name in names if len(name) <= _LONGEST_NAME]
    samples = _words_that_are("other sample") & {word for words in wordings for word in words}
    for words in wordings:
        words |= samples
        telling = words - _words_that_are("neutral")
        for measurement in measurements().values():
            if any(
                telling <= name <= words and (telling or name == words)
                for name in measurement.names
            ):
                return measurement.concept if measurement.look_alikes.isdisjoint(codes) else ""
    return ""


def measurement_mentioned(names: Iterable[str], codes: Iterable[str]) -> str:
    """The one test whose name stands among unknown words, none of which makes it another test."""
    names = [name for name in names if len(name) <= _LONGEST_NAME]
    wordings = [_words(name) for name in names]
    found = {
        (measurement.concept, name)
        for measurement in measurements().values()
        for name in measurement.names
        if any(name <= words for words in wordings) and len("".join(name)) >= _SHORTEST_TELLING_NAME
    }
    # "Ionized calcium" is no calcium, and "eGFR creatinine" no creatinine.
    found = {(c, name) for c, name in found if not any(name < longer for _, longer in found)}
    concepts = {concept for concept, _ in found}
    if len(concepts) != 1 or concepts & _NAMED_EXACTLY:
        return ""
    extra = frozenset[str]().union(*wordings).difference(*(name for _, name in found))
    is_other = extra & _words_that_are("other sample") or extra & _words_that_are("other test")
    if is_other or any(_RATIO.search(name.lower()) for name in names):
        return ""
    concept = concepts.pop()
    return concept if measurements()[concept].look_alikes.isdisjoint(codes) else ""


def other_sample_in(name: str) -> str:
    """The word by which a specimen is not blood, such as "urine". Empty when there is none."""
    words = _words(name[:_LONGEST_NAME])
    is_blood = not words.isdisjoint({"blood", "serum", "plasma"})
    return "" if is_blood else min(words & _words_that_are("other sample"), default="")


@cache
def _words_that_are(role: str) -> frozenset[str]:
    text = files(__package__).joinpath("measurement_words.csv").read_text("utf-8")
    rows = read_table(text, "measurement_words.csv", ["role", "words"])
    return frozenset(word for row in rows if row["role"] == role for word in row["words"].split())


def _words(name: str) -> frozenset[str]:
    unaccented = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
    return frozenset(_WORD.findall(_PREFIX_OR_GAP.sub("", unaccented.lower())))
