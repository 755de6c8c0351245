"""When each feed last wrote, and what it writes."""

from collections.abc import Collection
from dataclasses import dataclass

from sqlalchemy import delete, select, update

from app.errors import NotFound
from app.storage.database import Database
from app.storage.scopes import Scope
from app.storage.tables import api_keys, feeds

_f, _k = feeds.c, api_keys.c
# A name can be used again after its key is revoked, and the new key starts afresh.
_OF_KEYS_IN_USE = select(_f.name, _k.scopes, _f.resource_type, _f.heard_at).join(
    api_keys, (_k.name == _f.name) & _k.revoked_at.is_(None) & (_k.created_at <= _f.heard_at)
)


@dataclass(frozen=True, slots=True)
class Feed:
    """An API key that has written FHIR, with every resource type that it has written."""

    name: str
    resource_types: frozenset[str]
    heard_at: float


def record_write(
    database: Database, name: str, resource_types: Collection[str], now: float
) -> None:
    """With no types it is a heartbeat, which keeps a feed alive and does not start one."""
    with database.writing() as connection:
        for resource_type in sorted(resource_types):
            row = {"name": name, "resource_type": resource_type, "heard_at": now}
            connection.execute(database.upsert(feeds), row)
        if not resource_types:
            key = select(_k.created_at).where(_k.name == name, _k.revoked_at.is_(None))
            current = (_f.name == name) & (_f.heard_at >= key.scalar_subquery())
            connection.execute(update(feeds).where(current).values(heard_at=now))


def list_feeds(database: Database) -> list[Feed]:
    with database.connect() as connection:
        rows = connection.execute(_OF_KEYS_IN_USE).all()
    # Beside a proper feed, what an administrator posts is a correction by hand.
    rows = [row for row in rows if Scope.INGEST in row.scopes.split()] or rows
    written: dict[str, dict[str, float]] = {}
    for name, _, resource_type, heard_at in rows:
        written.setdefault(name, {})[resource_type] = heard_at
    return [Feed(name, frozenset(by), max(by.values())) for name, by in sorted(written.items())]


def retire_feed(database: Database, name: str) -> None:
    """Forgets a feed until its key writes again."""
    with database.writing() as connection:
        if not connection.execute(delete(feeds).where(_f.name == name)).rowcount:
            raise NotFound("No feed has this name")
