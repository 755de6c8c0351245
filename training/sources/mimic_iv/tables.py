"""Streams the CSV files of a MIMIC-IV folder, checking times, numbers and ids as they pass."""

import math
import re
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from typing import TypeVar

from app.errors import InvalidInput
from app.progress import progress
from training.sources.mimic_iv import rows
from training.sources.tables import CsvStream, find_table, open_table

R = TypeVar("R", bound=rows.MimicRow)

# Rows cannot be placed in the record without these.
NEVER_EMPTY = {
    *("subject_id", "anchor_age", "anchor_year", "admittime", "intime", "transfertime"),
    *("ordertime", "labevent_id", "microevent_id", "transfer_id", "emar_id", "itemid"),
}
NUMBERS = {"valuenum", "ref_range_lower", "ref_range_upper", "amount", "rate", "patientweight"}
WHOLE_NUMBERS = {"anchor_age", "anchor_year", "icd_version", "hospital_expire_flag", "seq_num"}
AMOUNTS = {"dose_val_rx", "dose_given", "result_value"}


class MimicTables:
    """A MIMIC-IV folder. Every header is checked at once, not hours into a conversion."""

    def __init__(self, folder: Path) -> None:
        if not (folder / "hosp").is_dir():
            raise InvalidInput(f"{folder} has no hosp folder; name the folder that holds hosp/")
        tables: tuple[type[rows.MimicRow], ...] = (*rows.PATIENT_TABLES, *rows.DICTIONARIES)
        self._paths = {
            table: path
            for table in tables
            if (path := find_table(folder, table.table, required=not table.optional))
        }
        if rows.IcuItem not in self._paths and self._paths.keys() & {
            rows.MimicInput,
            rows.IcuProcedure,
        }:
            raise InvalidInput(f"{folder} has ICU tables but no icu/d_items.csv.gz to name them")
        for table, path in self._paths.items():
            with open_table(path, table.__struct_fields__, AMOUNTS) as source:
                next(_cleaned(table, source, None), None)

    def read(self, table: type[R], items: frozenset[str] | None = None) -> Iterator[R]:
        """A table's rows, or only those of some `items`; none if an optional table is absent."""
        if path := self._paths.get(table):
            with (
                progress(f"Reading {table.table}", path.stat().st_size) as advance,
                open_table(path, table.__struct_fields__, AMOUNTS, advance) as source,
            ):
                yield from _cleaned(table, source, items)


def _cleaned(table: type[R], source: CsvStream, items: frozenset[str] | None) -> Iterator[R]:
    columns = table.__struct_fields__
    item_column = columns.index("itemid") if items else 0
    cleaners = [(index, name, _cleaner(name)) for index, name in enumerate(columns)]
    for row in source:
        if items and row[item_column].strip().removesuffix(".0") not in items:
            continue
        cells = list(map(str.strip, row))
        for index, name, clean in cleaners:
            try:
                if cells[index]:
                    cells[index] = clean(cells[index]) if clean else cells[index]
                elif name in NEVER_EMPTY:
                    raise ValueError("is empty")
            except ValueError as error:
                raise source.fault(f"{name} {error}") from None
        yield table(*cells)


def _cleaner(column: str) -> Callable[[str], str] | None:
    if column.endswith("time"):
        return _instant
    if column.endswith("date") or column == "dod":
        return _date
    if column in {"poe_id", "discontinue_of_poe_id", "emar_id"}:
        return _sequence_id
    if column.endswith(("_id", "itemid", "orderid")) or column in WHOLE_NUMBERS:
        return _whole_number
    return _number if column in NUMBERS else None


@lru_cache(maxsize=4096)
def _instant(cell: str) -> str:
    """One spelling for every time, so that times compare as text."""
    try:
        moment = datetime.fromisoformat(cell.replace("/", "-"))
    except ValueError:
        raise ValueError("is not written like 2180-07-23 14:05:00") from None
    if moment.tzinfo:
        moment = moment.astimezone(UTC).replace(tzinfo=None)
    return moment.isoformat(timespec="seconds") + "Z"


def _date(cell: str) -> str:
    return _instant(cell)[:10]


def _whole_number(cell: str) -> str:
    # Data frames save an integer column that has gaps as "22595853.0".
    digits = cell.removesuffix(".0")
    if not (digits.isascii() and digits.isdigit()):
        raise ValueError("is not a whole number")
    return digits


def _sequence_id(cell: str) -> str:
    if not re.fullmatch(r"[0-9]+-[0-9]+", cell):
        raise ValueError("is not two numbers joined by a hyphen")
    return cell


def _number(cell: str) -> str:
    try:
        if math.isfinite(float(cell)):
            return cell
    except ValueError:
        pass
    raise ValueError("is not a number written like 1234.5")
