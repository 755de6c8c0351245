"""Which bundle the replicas should serve, and which they served before."""

from dataclasses import dataclass

from sqlalchemy import insert, select, update

from app.models import ModelBundle
from app.storage.database import Database
from app.storage.tables import deployments

_d = deployments.c


@dataclass(frozen=True, slots=True)
class Deployment:
    """One occasion on which a bundle was put into service."""

    id: int
    location: str
    model_version: str
    manifest_digest: str
    named: bool
    withdrawn: bool


def history(database: Database, started_with: str) -> list[Deployment]:
    """Newest first."""
    query = select(_d.id, _d.location, _d.model_version, _d.manifest_digest, _d.named, _d.withdrawn)
    query = query.where(_d.started_with == started_with).order_by(_d.id.desc())
    with database.connect() as connection:
        return [Deployment(*row) for row in connection.execute(query)]


def deploy(database: Database, started_with: str, bundle: ModelBundle, *, named: bool) -> None:
    row = insert(deployments).values(
        started_with=started_with,
        location=str(bundle.folder),
        model_version=bundle.version,
        manifest_digest=bundle.manifest_digest,
        named=named,
        withdrawn=False,
    )
    with database.writing() as connection:
        connection.execute(row)


def withdraw_after(database: Database, started_with: str, kept: Deployment) -> None:
    later = update(deployments).where(_d.started_with == started_with, _d.id > kept.id)
    with database.writing() as connection:
        connection.execute(later.values(withdrawn=True))
