"""`wardcast keys`."""

from typing import Annotated

from typer import Option, Typer

from app.cli.options import configured_database
from app.storage.scopes import Scope
from app.timeline.clock import to_datetime

keys = Typer(help="Create, list and revoke API keys.", no_args_is_help=True)


@keys.command()
def create(
    name: str, scope: Annotated[list[Scope], Option(help="Repeat it for several scopes.")]
) -> None:
    """Print a new key. It is shown only this once."""
    from app.storage.keys import create_key

    with configured_database() as database:
        print(create_key(database, name, scope))


@keys.command("list")
def list_all() -> None:
    """List the keys by name, with their scopes."""
    from app.storage.keys import list_keys

    with configured_database() as database:
        for key in list_keys(database):
            status = "active" if key.revoked_at is None else "revoked"
            created = f"{to_datetime(key.created_at):%Y-%m-%d}"
            print(key.name, ",".join(sorted(key.scopes)), created, status, sep="\t")


@keys.command()
def revoke(name: str) -> None:
    """Revoke a key. No replica accepts it once this returns."""
    from app.storage.keys import revoke_key

    with configured_database() as database:
        revoke_key(database, name)
