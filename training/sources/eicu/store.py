"""Regroups tables by patient in a scratch database, so that memory holds one patient."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path

import msgspec

from training.sources.eicu import rows

_DECODERS = [msgspec.msgpack.Decoder(table) for table in rows.TABLES]
_SCHEMA = """
    PRAGMA journal_mode = OFF;
    PRAGMA synchronous = OFF;
    CREATE TABLE units (id INTEGER PRIMARY KEY, patient TEXT NOT NULL);
    CREATE TABLE facts (unit INTEGER NOT NULL, kind INTEGER NOT NULL, body BLOB NOT NULL);
"""


class EicuStore:
    """A scratch SQLite file that takes rows table by table and gives them back by patient."""

    def __init__(self, path: Path) -> None:
        self._database = sqlite3.connect(path)
        self._database.executescript(_SCHEMA)

    def add(self, table: type[rows.EicuRow], members: Iterable[rows.EicuRow]) -> None:
        kind, encode = rows.TABLES.index(table), msgspec.msgpack.Encoder().encode
        facts = ((row.patientunitstayid, kind, encode(row)) for row in members)
        self._database.executemany("INSERT INTO facts VALUES (?, ?, ?)", facts)

    def add_units(self, units: Iterable[rows.UnitStay]) -> int:
        """Says whose each unit stay is, and counts the patients."""
        owners = ((unit.patientunitstayid, unit.uniquepid) for unit in units)
        self._database.executemany("INSERT OR IGNORE INTO units VALUES (?, ?)", owners)
        (count,) = self._database.execute("SELECT count(DISTINCT patient) FROM units").fetchone()
        return int(count)

    def patients(self) -> Iterator[dict[type[rows.EicuRow], list[rows.EicuRow]]]:
        """Each patient's rows by table. Rows of unit stays that `patient` lacks are left out."""
        self._database.execute("CREATE INDEX facts_by_unit ON facts (unit)")
        units = self._database.execute("SELECT patient, id FROM units ORDER BY patient, id")
        for _, owned in groupby(units, key=lambda unit: unit[0]):
            tables = defaultdict(list)
            for _, unit in owned:
                facts = self._database.execute(
                    "SELECT kind, body FROM facts WHERE unit = ?", [unit]
                )
                for kind, body in facts:
                    tables[rows.TABLES[kind]].append(_DECODERS[kind].decode(body))
            yield tables

    def close(self) -> None:
        self._database.close()
