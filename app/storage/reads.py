"""Reading revisions, records, and what changed in a record."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass

from sqlalchemy import Connection, bindparam, select

from app.fhir.decoding import decode_stored
from app.fhir.entries import names_needed_by
from app.fhir.resources import Resource
from app.fhir.versions import Version
from app.storage import identity
from app.storage.changes import VERSION_COLUMNS
from app.storage.database import NAMES, Database, rows_for
from app.storage.tables import patients, resources
from app.storage.writes import REVISION_BYTES

_r = resources.c
_live = select(_r.key, _r.owner, _r.body).where(_r.body.is_not(None))
_BY_OWNER = _live.where(_r.owner.in_(NAMES))
_BY_KEY = _live.where(_r.key.in_(NAMES))
_BY_PARENT = _live.where(_r.parent.in_(NAMES))
_OPEN_ENCOUNTERS = _live.where(_r.open_until >= bindparam("time"))
_REVISIONS = select(patients.c.id, patients.c.revision).where(patients.c.id.in_(NAMES))
_PATIENT = select(patients.c.revision, patients.c.lineage).where(patients.c.id == bindparam("id"))
_CHANGED = select(_r.key, _r.body, _r.previous_revision, _r.previous_body).where(
    _r.owner.in_(NAMES), _r.revision > bindparam("since")
)
_VERSIONS = select(_r.key, _r.owner, _r.body, *VERSION_COLUMNS).where(_r.key.in_(NAMES))


@dataclass(frozen=True, slots=True)
class Change:
    """A resource as it was, if it existed, and as it is now."""

    before: Resource | None
    after: Resource


@dataclass(frozen=True, slots=True)
class StoredResource:
    """What the store holds under one key. `resource` is None once it is deleted."""

    owner: str
    resource: Resource | None
    version: Version


@dataclass(frozen=True, slots=True)
class Revision:
    """The number of a patient's last write, and the earlier ones that state can catch up from.

    Every write that affects the patient raises it.
    """

    current: int
    lineage: bytes

    def descends_from(self, revision: int) -> bool:
        """Whether only changes that can be folded in were made since `revision`."""
        wanted, size = revision.to_bytes(REVISION_BYTES), REVISION_BYTES
        starts = range(len(self.lineage) - size, -1, -size)
        return any(self.lineage[start : start + size] == wanted for start in starts)


def read_revisions(database: Database, patient_ids: Collection[str]) -> dict[str, int]:
    with database.connect() as connection:
        return {row[0]: row[1] for row in rows_for(connection, _REVISIONS, patient_ids)}


def find_by_alias(database: Database, alias: str) -> list[str]:
    with database.connect() as connection:
        return sorted(identity.keys_for(connection, [alias]))


def list_patients(database: Database) -> Iterator[str]:
    """Every patient's id, in order, merged ones included."""
    last = ""
    while True:
        query = select(patients.c.id).where(patients.c.id > last).order_by(patients.c.id)
        with database.connect() as connection:
            page = connection.execute(query.limit(5000)).scalars().all()
        if not page:
            return
        yield from page
        last = page[-1]


class Snapshot:
    """The queries for a patient's record. Inside `Database.snapshot()` they all see one moment.

    The caller opens the connection, and so decides how long that moment lasts.
    """

    def __init__(self, connection: Connection) -> None:
        self.connection = connection

    def revision(self, patient_id: str) -> Revision | None:
        row = self.connection.execute(_PATIENT, {"id": patient_id}).first()
        return Revision(*row) if row else None

    def owners(self, patient_id: str) -> list[str]:
        return identity.owners_of(self.connection, patient_id)

    def record(
        self, owners: Collection[str], overlay: Mapping[str, Resource] | None = None
    ) -> list[Resource]:
        """A patient's resources and the shared ones they use, with `overlay` laid over them."""
        rows = rows_for(self.connection, _BY_OWNER, owners)
        found = {key: decode_stored(key, body) for key, _, body in rows} | dict(overlay or {})
        return self._with_needs(found, list(found.values()), [])

    def changed_since(self, owners: Collection[str], revision: int) -> list[Change] | None:
        """None when a resource changed twice, since only one earlier version is kept."""
        changes = []
        for key, body, earlier, before in rows_for(
            self.connection, _CHANGED, owners, since=revision
        ):
            after = decode_stored(key, body) if body else None
            if after is None or after.structural:
                continue  # Only restamped: any other such change ends the lineage.
            if earlier is not None and earlier > revision:
                return None
            changes.append(Change(decode_stored(key, before) if before else None, after))
        return changes

    def held(self, keys: Collection[str]) -> dict[str, StoredResource]:
        return {
            key: StoredResource(
                owner, decode_stored(key, body) if body else None, Version(*version)
            )
            for key, owner, body, *version in rows_for(self.connection, _VERSIONS, keys)
        }

    def followers(self, order_keys: Collection[str], owners: Collection[str]) -> list[Resource]:
        """The doses and dispenses of these orders."""
        rows = rows_for(self.connection, _BY_PARENT, order_keys)
        return [decode_stored(key, body) for key, owner, body in rows if owner in owners]

    def context(self, subjects: Iterable[Resource], owners: Collection[str]) -> list[Resource]:
        """The stored resources that are needed to read `subjects`."""
        return self._with_needs({}, list(subjects), owners)

    def open_encounters(self, time: float) -> list[Resource]:
        """Every Encounter that may not be over at `time`."""
        rows = self.connection.execute(_OPEN_ENCOUNTERS, {"time": time})
        return [decode_stored(key, body) for key, _, body in rows]

    def _with_needs(
        self, found: dict[str, Resource], needy: list[Resource], owners: Collection[str]
    ) -> list[Resource]:
        asked = set(found)
        while names := {name for r in needy for name in names_needed_by(r)} - asked:
            keys = identity.keys_for(self.connection, names) - found.keys()
            asked |= names | keys
            needy = [
                decode_stored(key, body)
                for key, owner, body in rows_for(self.connection, _BY_KEY, keys)
                if not owner or owner in owners
            ]
            found.update((resource.key, resource) for resource in needy)
        return list(found.values())
