"""Diagnosis codes to groups: ICD chapters, chronic kidney disease and Elixhauser comorbidities."""

from collections.abc import Collection, Iterator
from functools import cache, lru_cache
from pathlib import Path

from app.csv_tables import CsvRow, read_table, read_text

_DATA = Path(__file__).with_name("data")
_SYSTEMS = ("icd10", "icd9")
_LONGEST_PREFIX = len("icd10:") + 5


@cache
def _rows(name: str) -> list[CsvRow]:
    return read_table(read_text(_DATA / name), name, ["group", *_SYSTEMS], ["weight", "unless"])


def _prefixes(cell: str) -> Iterator[str]:
    """`I05-I08` stands for I05, I06, I07 and I08."""
    for item in cell.split():
        first, _, last = item.partition("-")
        letter = first.rstrip("0123456789")
        if not last:
            yield first
            continue
        for number in range(int(first[len(letter) :]), int(last[len(letter) :]) + 1):
            yield letter + str(number).zfill(len(first) - len(letter))


@cache
def _by_prefix() -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for row in (*_rows("chapters.csv"), *_rows("elixhauser.csv")):
        for system in _SYSTEMS:
            for prefix in _prefixes(row[system]):
                groups.setdefault(f"{system}:{prefix}", []).append(row["group"])
    return groups


@lru_cache(maxsize=16_384)
def groups_of(code: str) -> tuple[str, ...]:
    prefixes = (code[:length] for length in range(min(len(code), _LONGEST_PREFIX) + 1))
    return tuple(group for prefix in prefixes for group in _by_prefix().get(prefix, ()))


@cache
def _weights() -> dict[str, tuple[int, str]]:
    return {row["group"]: (int(row["weight"]), row["unless"]) for row in _rows("elixhauser.csv")}


def elixhauser_score(groups: Collection[str]) -> int:
    weighted = filter(None, map(_weights().get, groups))
    return sum(weight for weight, unless in weighted if unless not in groups)
