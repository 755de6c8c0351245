"""The paper's four groups of infants, by diagnosis."""

from functools import cache
from importlib.resources import files

from app.csv_tables import read_table
from app.terminology.codes import standard_code

SUBPOPULATIONS = ("premature", "cardiac", "gi_surgery", "neurosurgery")
_TABLE = "subpopulations.csv"


@cache
def _prefixes() -> list[tuple[str, tuple[str, ...]]]:
    text, systems = files(__package__).joinpath(_TABLE).read_text("utf-8"), ("icd10", "icd9")
    return [
        (row["subpopulation"], tuple(standard_code(s, c) for s in systems for c in row[s].split()))
        for row in read_table(text, _TABLE, ["subpopulation", *systems], ["condition"])
    ]


def subpopulations_of(diagnosis: str) -> set[str]:
    return {name for name, prefixes in _prefixes() if diagnosis.startswith(prefixes)}
