"""Regroups tables by patient through files on disk, so that memory holds only a few patients."""

import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec

from app.errors import InvalidInput
from training.sources.mimic_iv import rows
from training.sources.mimic_iv.record import MimicRecord

PATIENTS_PER_BUCKET = 16
ROWS_PER_SPILL = 50_000
TABLES = {table.table: table for table in rows.PATIENT_TABLES}


class Buckets:
    """Scratch files that each collect the rows of a few patients."""

    def __init__(self, folder: Path, patients: int) -> None:
        self._folder = folder
        self._count = patients // PATIENTS_PER_BUCKET + 1

    def add(self, table: Iterable[rows.PatientRow]) -> None:
        remaining = iter(table)
        while batch := list(islice(remaining, ROWS_PER_SPILL)):
            by_bucket = defaultdict(list)
            for row in batch:
                by_bucket[zlib.crc32(row.subject_id.encode()) % self._count].append(row)
            for bucket, members in by_bucket.items():
                chunk = zlib.compress(msgspec.msgpack.encode((members[0].table, members)), 1)
                with (self._folder / str(bucket)).open("ab") as file:
                    file.write(len(chunk).to_bytes(4) + chunk)

    def records(self) -> Iterator[MimicRecord]:
        """Each patient's rows. A bucket is deleted once read, to make room for the export."""
        for bucket in range(self._count):
            if (path := self._folder / str(bucket)).exists():
                yield from _records(path)
                path.unlink()


def _records(path: Path) -> Iterator[MimicRecord]:
    patients: dict[str, dict[type[rows.PatientRow], list[Any]]] = defaultdict(
        lambda: defaultdict(list)
    )
    with path.open("rb") as file:
        while size := int.from_bytes(file.read(4)):
            name, members = msgspec.msgpack.decode(zlib.decompress(file.read(size)))
            table = TABLES[name]
            for cells in members:
                patients[cells[0]][table].append(table(*cells))
    for _, tables in sorted(patients.items()):
        if rows.MimicPatient not in tables:
            raise InvalidInput(
                f"{next(iter(tables)).table} has rows for a subject_id that hosp/patients lacks; "
                "take all tables from one release, cut to the same patients"
            )
        yield MimicRecord(tables)
