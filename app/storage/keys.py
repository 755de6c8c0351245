"""API keys. Only a digest of each is stored."""

import hashlib
import re
import secrets
import time
from collections.abc import Collection
from dataclasses import dataclass

from sqlalchemy import select, update

from app.errors import InvalidInput, NotFound
from app.storage.database import Database
from app.storage.scopes import Scope
from app.storage.tables import api_keys

KEY_PREFIX = "wc_"
KEY_NAME = r"^\w[\w .@-]{0,63}$"
TRUSTED_FOR_SECONDS = 1.0
"""How long a worker goes on accepting a key without looking it up again."""

_k = api_keys.c


@dataclass(frozen=True, slots=True)
class ApiKey:
    """What is stored about an API key, other than its digest."""

    name: str
    scopes: frozenset[Scope]
    created_at: float
    revoked_at: float | None


def key_digest(key: str) -> str:
    # Keys are 256 random bits, so a fast hash leaves nothing to guess.
    return hashlib.sha256(key.encode()).hexdigest()


def create_key(database: Database, name: str, scopes: Collection[Scope]) -> str:
    if not re.fullmatch(KEY_NAME, name):
        raise InvalidInput("A key's name is 1 to 64 letters, digits, spaces or . _ @ -")
    key = KEY_PREFIX + secrets.token_urlsafe(32)
    row = {"digest": key_digest(key), "name": name, "scopes": " ".join(sorted(set(scopes)))}
    insert = database.insert(api_keys).values(**row, created_at=time.time())
    with database.writing() as connection:
        added = connection.execute(insert.on_conflict_do_nothing().returning(_k.name)).all()
    if not added:
        raise InvalidInput(f"A key named '{name}' is in use; revoke it or choose another name")
    return key


def list_keys(database: Database, digest: str | None = None) -> list[ApiKey]:
    query = select(_k.name, _k.scopes, _k.created_at, _k.revoked_at).order_by(_k.created_at)
    with database.connect() as connection:
        rows = connection.execute(query.where(_k.digest == digest) if digest else query).all()
    return [ApiKey(n, frozenset(map(Scope, scopes.split())), *times) for n, scopes, *times in rows]


def revoke_key(database: Database, name: str) -> None:
    """Returns once no worker can still accept the key."""
    in_use = update(api_keys).where(_k.name == name, _k.revoked_at.is_(None))
    with database.writing() as connection:
        if not connection.execute(in_use.values(revoked_at=time.time())).rowcount:
            raise NotFound(f"No key named '{name}' is in use")
    time.sleep(TRUSTED_FOR_SECONDS)
