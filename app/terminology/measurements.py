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
# Any other word, such as "urine", "ratio", "peak" or "clearance", makes it another test.
_NEUTRAL = """
    serum plasma blood whole wb bld ser plas serpl arterial venous capillary art ven gas abg
    level lvl levels total count concentration measurement measured result value test lab
    observable entity procedure finding substance of in or and by per on using with for the
    mass moles volume enzymatic catalytic activity presence qualitative quantitative qual quant
    poc poct bedside fingerstick istat stat random fasting trough automated auto manual
    estimated est calculated calc predicted formula equation based ckd epi mdrd 2009 2021
    african american afr amer aa black nonblack if
    1 73 73m2 sq m m2 x 1000 invasive noninvasive nonafrican nonafr
    mg dl mmol umol meq l ml min kg lb lbs cm inches
"""
_NEUTRAL_WORDS = frozenset(_NEUTRAL.split())
_OTHER_SAMPLE = frozenset(
    {"urine", "urinary", "ur", "fluid", "csf", "pleural", "ascites", "stool", "dialysate", "fetal"}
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
    samples = _OTHER_SAMPLE.intersection(word for words in wordings for word in words)
    for words in wordings:
        words |= samples
        telling = words - _NEUTRAL_WORDS
        for measurement in measurements().values():
            if any(
                telling <= name <= words and (telling or name == words)
                for name in measurement.names
            ):
                return measurement.concept if measurement.look_alikes.isdisjoint(codes) else ""
    return ""


def _words(name: str) -> frozenset[str]:
    unaccented = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
    return frozenset(_WORD.findall(_PREFIX_OR_GAP.sub("", unaccented.lower())))
