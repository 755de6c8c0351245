"""Remembering what each delete in a file removed, so that replaying the file removes no more."""

from collections.abc import Sequence

from sqlalchemy import Connection, select

from app.fhir.entries import Entry
from app.fhir.versions import Version
from app.storage.database import NAMES, Database, rows_for
from app.storage.tables import deletions

_EARLIER = select(deletions).where(deletions.c.key.in_(NAMES))


class DeletionLog:
    """The tombstones that these entries' deletes became when they were first delivered."""

    def __init__(self, connection: Connection, entries: Sequence[Entry]) -> None:
        self._connection = connection
        rows = rows_for(connection, _EARLIER, {entry.key for entry in entries if entry.delivery})
        self._known = {
            (row.key, row.delivery): Version(row.last_updated, row.version_id, True, row.deleted_at)
            for row in rows
        }
        self._new: list[tuple[str, str, float | None, str | None, float | None]] = []

    def version_of(self, entry: Entry, held: Version | None) -> Version:
        version = entry.version_over(held)
        if not entry.delivery:
            return version
        if first := self._known.get((entry.key, entry.delivery)):
            return first
        self._known[entry.key, entry.delivery] = version
        stamps = version.last_updated, version.version_id, version.deleted_at
        self._new.append((entry.key, entry.delivery, *stamps))
        return version

    def save(self, database: Database) -> None:
        if self._new:
            rows = [dict(zip(deletions.c.keys(), row, strict=True)) for row in self._new]
            self._connection.execute(database.insert(deletions), rows)
