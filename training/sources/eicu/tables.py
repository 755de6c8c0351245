"""Streams the CSV files of an eICU folder as typed rows."""

from collections.abc import Iterator
from pathlib import Path
from typing import TypeVar

import msgspec

from training.sources.eicu import rows
from training.sources.tables import find_table, open_table

R = TypeVar("R", bound=rows.EicuRow)

AMOUNTS = {"drugrate"}


class EicuTables:
    """An eICU folder. Every header is checked at once, not hours into a conversion."""

    def __init__(self, folder: Path) -> None:
        self.paths: dict[type[rows.EicuRow], Path] = {}
        for table in rows.TABLES:
            if path := find_table(folder, table.table, required=table in rows.REQUIRED):
                self.paths[table] = path
                next(self.read(table), None)

    def read(self, table: type[R]) -> Iterator[R]:
        columns = table.__struct_fields__
        with open_table(self.paths[table], columns, AMOUNTS) as source:
            for cells in source:
                named = zip(columns, cells, strict=True)
                filled = {name: text for name, cell in named if (text := cell.strip())}
                try:
                    yield msgspec.convert(_with_leading_zeros(filled), table, strict=False)
                except msgspec.ValidationError as error:
                    raise source.fault(str(error)) from None


def _with_leading_zeros(cells: dict[str, str]) -> dict[str, str]:
    """eICU writes a half as ".5000", which msgspec does not take for a number."""
    for name in ("labresult", "admissionheight", "admissionweight"):
        if cells.get(name, "").startswith((".", "-.")):
            cells[name] = cells[name].replace(".", "0.", 1)
    return cells
