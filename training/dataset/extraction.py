"""A FHIR export to MEDS shards.

The export is loaded into a throw-away store and read back, exactly as the service would, so
versions, merges and references mean the same in training as in serving.
"""

import hashlib
import json
import shutil
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import astuple, dataclass
from functools import partial
from pathlib import Path

import polars as pl
from sqlalchemy import URL, NullPool, create_engine, func, select

from app.errors import InvalidInput
from app.fhir.files import find_files
from app.fhir.readers import read_events
from app.fhir.record import Record
from app.fingerprint import READING, code_fingerprint
from app.progress import track
from app.site import Site
from app.storage.database import Database
from app.storage.identity import patient_key
from app.storage.reads import Snapshot, list_patients
from app.storage.schema import open_database
from app.storage.tables import aliases, resources
from app.timeline.clock import UNDATED
from app.timeline.events import Event, Kind
from training.dataset.cohort import SUBJECTS, Cohort, Subject
from training.dataset.shards import write_meds, write_shard
from training.dataset.staging import stage
from training.dataset.workers import IN_PROCESS, Pool, site_from

RESOURCES_PER_SHARD = 30_000
_DESCRIPTION = "metadata/dataset.json"
_UNFINISHED = "unfinished"
_SUBJECT_SCHEMA = pl.Schema(
    {"subject_id": pl.Int64, "patient_id": pl.String, "shard": pl.String}
    | {"first_stay_at": pl.Float64}
)


@dataclass(frozen=True)
class _Shard:
    name: str
    patients: list[tuple[int, str]]


def extract(export: Path, site: Site, folder: Path) -> Cohort:
    """Writes the dataset into `folder`, unless it already holds that of this very export."""
    return extract_files(find_files([export]), site, folder, IN_PROCESS)


def extract_files(files: Sequence[Path], site: Site, folder: Path, pool: Pool) -> Cohort:
    """The shards are the same whatever the pool. Its workers must all reach `folder`."""
    version = export_version(files, site)
    if dataset_version(folder) == version:
        return Cohort.open(folder, site)
    _clear(folder, site)
    store = folder.resolve() / "staging" / "export.db"
    url = URL.create("sqlite", database=str(store)).render_as_string()
    try:
        with closing(open_database(url, durable=False)) as database:
            stage(database, files, site, pool)
            shards = list(_plan_shards(database))
        done = pool.map(partial(_build_shard, store, site.profile.model_dump_json()), shards)
        built = track(done, "Building timelines", len(shards))
        subjects = [astuple(subject) for _, members in built for subject in members]
    finally:
        shutil.rmtree(store.parent, ignore_errors=True)
    if not subjects:
        raise InvalidInput("The export holds no patients")
    pl.DataFrame(subjects, _SUBJECT_SCHEMA, orient="row").write_parquet(folder / SUBJECTS)
    _list_codes(folder)
    _describe(folder, site, version)
    return Cohort.open(folder, site)


def export_version(files: Sequence[Path], site: Site) -> str:
    listing = [(str(f.resolve()), f.stat().st_size, f.stat().st_mtime_ns) for f in files]
    content = repr((listing, site.fingerprint, code_fingerprint(READING)))
    return hashlib.sha256(content.encode()).hexdigest()


def dataset_version(folder: Path) -> str | None:
    """None unless Wardcast wrote the folder."""
    try:
        description = json.loads((folder / _DESCRIPTION).read_bytes())
    except (OSError, ValueError):
        return None
    return description["dataset_version"] if description.get("etl_name") == "wardcast" else None


def _clear(folder: Path, site: Site) -> None:
    if dataset_version(folder) is None and any(path.is_file() for path in folder.rglob("*")):
        raise InvalidInput(f"{folder} holds files that Wardcast did not write; use another folder")
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    (folder / "metadata").mkdir(mode=0o700, exist_ok=True)
    _describe(folder, site, _UNFINISHED)
    for part in ("data", "staging"):
        shutil.rmtree(folder / part, ignore_errors=True)
        (folder / part).mkdir(mode=0o700)


def _plan_shards(database: Database) -> Iterator[_Shard]:
    owner = func.coalesce(aliases.c.key, resources.c.owner)
    owned = resources.outerjoin(aliases, aliases.c.alias == resources.c.owner)
    with database.connect() as connection:
        counts = connection.execute(select(owner, func.count()).select_from(owned).group_by(owner))
        sizes = {key: count for key, count in counts}  # noqa: C416
    shard, number, size = _Shard("data/0.parquet", []), 0, 0
    for subject_id, patient_id in enumerate(list_patients(database)):
        if size >= RESOURCES_PER_SHARD:
            yield shard
            shard, number, size = _Shard(f"data/{number + 1}.parquet", []), number + 1, 0
        shard.patients.append((subject_id, patient_id))
        size += sizes.get(patient_key(patient_id), 0)
    yield shard


def _build_shard(store: Path, profile: str, shard: _Shard) -> list[Subject]:
    # Opened as immutable, the store needs no locks, which network file systems lack.
    connect = partial(sqlite3.connect, f"{store.as_uri()}?immutable=1", uri=True)
    site = site_from(profile)
    subjects, timelines = [], []
    with create_engine("sqlite://", creator=connect, poolclass=NullPool).connect() as connection:
        snapshot = Snapshot(connection)
        for subject_id, patient_id in shard.patients:
            owners = snapshot.owners(patient_id)
            # Merged records are one patient, who must not be in two folds.
            if owners[0] == patient_key(patient_id):
                events = dated_events(snapshot, owners, site)
                first = next((e.known_at for e in events if e.kind is Kind.ENCOUNTER_START), None)
                subjects.append(Subject(subject_id, patient_id, shard.name, first))
                timelines.append((subject_id, events))
    write_shard(store.parents[1] / shard.name, timelines)
    return subjects


def dated_events(snapshot: Snapshot, owners: Sequence[str], site: Site) -> list[Event]:
    events = read_events(Record(snapshot.record(owners), site))
    return [event for event in events if event.known_at != UNDATED]


def _list_codes(folder: Path) -> None:
    codes = None
    for path in (folder / "data").iterdir():
        found = pl.read_parquet(path, columns=["code", "display"], glob=False)
        both = found if codes is None else pl.concat([codes, found])
        codes = both.group_by("code").agg(pl.min("display"))
    assert codes is not None
    parents = pl.lit(None, pl.List(pl.String))
    listed = codes.sort("code").select("code", description="display", parent_codes=parents)
    write_meds(folder / "metadata/codes.parquet", listed)


def _describe(folder: Path, site: Site, version: str) -> None:
    description = {
        "dataset_name": site.profile.data.name,
        "dataset_version": version,
        "etl_name": "wardcast",
        "meds_version": "0.4.0",
    }
    (folder / _DESCRIPTION).write_text(json.dumps(description, indent=2))
