"""Every key prefix that state was ever cached under, so that an erasure can reach them all."""

from sqlalchemy import select

from app.storage.database import Database
from app.storage.tables import state_namespaces


def register_namespace(database: Database, namespace: str) -> None:
    with database.writing() as connection:
        insert = database.insert(state_namespaces).values(namespace=namespace)
        connection.execute(insert.on_conflict_do_nothing())


def list_namespaces(database: Database) -> list[str]:
    with database.connect() as connection:
        return list(connection.scalars(select(state_namespaces.c.namespace)))
