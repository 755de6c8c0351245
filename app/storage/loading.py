"""Bulk loading of FHIR files."""

import gc
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from sqlalchemy import select

from app.fhir.entries import Entry, count_changes
from app.fhir.files import read_pieces, take_piece
from app.site import Site
from app.storage.conflicts import without_refused
from app.storage.database import Database
from app.storage.reads import find_by_alias
from app.storage.tables import aliases, resources
from app.storage.writes import write_the_rest

PROBLEMS_KEPT = 100
_ENTRIES_PER_TRANSACTION = 4000


@dataclass
class LoadReport:
    """The counts that `wardcast load` prints."""

    stored: int = 0
    unchanged: int = 0
    skipped: Counter[str] = field(default_factory=Counter)
    outdated: Counter[str] = field(default_factory=Counter)
    """The entries that lost to a later version or to a delete, by cause."""
    problem_count: int = 0
    problems: list[str] = field(default_factory=list)
    """The first few, each with its file and line."""

    def add_problems(self, messages: list[str]) -> None:
        self.problem_count += len(messages)
        self.problems += messages[: PROBLEMS_KEPT - len(self.problems)]


@contextmanager
def _collecting_seldom() -> Iterator[None]:
    """A piece's objects hold no cycles, and searching them for some took a quarter of the time."""
    thresholds = gc.get_threshold()
    gc.set_threshold(200_000)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


@_collecting_seldom()
def load_files(
    database: Database, files: Sequence[Path], site: Site, on_progress: Callable[[int], object]
) -> LoadReport:
    """Loads in short transactions, so that a running service gets its turns to write."""
    report = LoadReport()
    waiting: list[Entry] = []

    def flush() -> None:
        changed, outdated, refused = write_the_rest(database, waiting)
        stored, unchanged = count_changes(without_refused(waiting, refused), changed)
        report.add_problems([conflict.message for conflict in refused])
        report.outdated.update(each.cause for each in outdated)
        report.stored += stored
        report.unchanged += unchanged
        waiting.clear()

    def find(alias: str) -> list[str]:
        flush()
        return find_by_alias(database, alias)

    for path in files:
        for parsed in map(partial(take_piece, path, site, find), read_pieces(path, on_progress)):
            waiting += parsed.entries
            report.skipped += parsed.skipped
            report.add_problems([problem.message for problem in parsed.problems])
            if len(waiting) >= _ENTRIES_PER_TRANSACTION:
                flush()
    flush()
    return report


def unclaimed_keys(database: Database) -> Iterator[str]:
    """The resources that name their patient by an identifier which no Patient bears."""
    owner = resources.c.owner
    query = select(resources.c.key).where(
        owner.like("Patient?%"), owner.not_in(select(aliases.c.alias))
    )
    with database.connect() as connection:
        yield from connection.scalars(query)
