"""Loads an export into a throw-away store, with the parsing spread over a pool.

Nearly all of an export is facts that appear once, and workers turn those into finished rows.
Whatever involves identity, versions or deletion goes through the service's own writer.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from sqlalchemy.exc import IntegrityError

from app.errors import InvalidInput
from app.fhir.decoding import decode_stored, encode
from app.fhir.entries import Entry
from app.fhir.envelopes import EntryError
from app.fhir.files import Lines, read_pieces, take_piece
from app.fhir.references import is_alias
from app.progress import progress
from app.site import Site
from app.storage.database import Database
from app.storage.identity import patient_id_of
from app.storage.reads import find_by_alias
from app.storage.tables import patients
from app.storage.writes import write_the_rest
from training.dataset.workers import Pool, site_from

Piece = tuple[Path, Lines | bytes | EntryError]

_PROBLEMS_LISTED = 10
_INSERT = (
    "INSERT INTO resources (key, owner, parent, last_updated, version_id, body, revision, deleted) "
    "VALUES (?, ?, ?, ?, ?, ?, 0, 0)"
)
_INSERT_ALIAS = "INSERT INTO aliases (alias, key) VALUES (?, ?)"


@dataclass
class _Parsed:
    problems: list[str]
    rows: list[tuple[str, str, str | None, float | None, str | None, str]] = field(
        default_factory=list
    )
    aliases: list[tuple[str, str]] = field(default_factory=list)
    others: list[tuple[Entry, str | None]] = field(default_factory=list)
    """Each with its resource as JSON, which travels between processes better."""


def stage(database: Database, files: Sequence[Path], site: Site, pool: Pool) -> None:
    problems: list[str] = []
    count = 0
    with progress("Reading FHIR", sum(file.stat().st_size for file in files)) as advance:
        parse = partial(_parse, site.profile.model_dump_json())
        for (path, piece), parsed in pool.map(parse, _pieces(files, advance)):
            if parsed is None or not _store(database, parsed):
                batch = take_piece(path, site, partial(find_by_alias, database), piece)
                parsed = _Parsed([problem.message for problem in batch.problems])
                parsed.problems += _write(database, batch.entries)
            count += len(parsed.problems)
            problems = [*problems, *parsed.problems][:_PROBLEMS_LISTED]
    if count:
        raise InvalidInput("\n".join([f"{count:,} parts of the export are not usable:", *problems]))


def _pieces(files: Sequence[Path], advance: Callable[[int], object]) -> Iterator[Piece]:
    return ((path, piece) for path in files for piece in read_pieces(path, advance))


def _parse(profile: str, job: Piece) -> _Parsed | None:
    """None for a piece that can only be read in its turn, with the store at hand."""
    asked = []

    def find(alias: str) -> list[str]:
        asked.append(alias)
        return []

    batch = take_piece(job[0], site_from(profile), find, job[1])
    if asked or len({entry.key for entry in batch.entries}) < len(batch.entries):
        return None
    parsed = _Parsed([problem.message for problem in batch.problems])
    for entry in batch.entries:
        resource, version = entry.resource, entry.version
        body = encode(resource).decode() if resource else None
        if resource and body and resource.owner and not resource.structural:
            stamps = (version.last_updated, version.version_id)
            parsed.rows.append((entry.key, resource.owner, resource.parent or None, *stamps, body))
            parsed.aliases += [(alias, entry.key) for alias in entry.aliases]
        else:
            parsed.others.append((replace(entry, resource=None), body))
    return parsed


def _store(database: Database, parsed: _Parsed) -> bool:
    """False, with nothing stored, when the store already has a version of one of the facts."""
    owners = {patient_id_of(row[1]) for row in parsed.rows if not is_alias(row[1])}
    try:
        with database.writing() as connection:
            if parsed.rows:
                connection.exec_driver_sql(_INSERT, parsed.rows)
            if parsed.aliases:
                connection.exec_driver_sql(_INSERT_ALIAS, parsed.aliases)
            if owners:
                unknown = [{"id": owner, "revision": 0, "lineage": b""} for owner in owners]
                connection.execute(database.insert(patients).on_conflict_do_nothing(), unknown)
    except IntegrityError:
        return False
    others = [
        replace(entry, resource=decode_stored(entry.key, body)) if body else entry
        for entry, body in parsed.others
    ]
    parsed.problems += _write(database, others)
    return True


def _write(database: Database, entries: Sequence[Entry]) -> list[str]:
    """Returns the problems. Files come in any order, so a moved resource's past is not one."""
    refused = write_the_rest(database, entries).refused
    return [each.message for each in refused if each.entry.group or not each.is_older]
