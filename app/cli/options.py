"""What several commands take."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

if TYPE_CHECKING:
    from app.storage.database import Database

Port = Annotated[int, Option(min=0, max=65535)]
Model = Annotated[str, Option(metavar="DIR|starter", envvar="WARDCAST_MODEL", help="The bundle.")]
FhirPaths = Annotated[list[Path], Argument(help="FHIR files or folders: JSON or NDJSON, or .gz.")]
SiteFile = Annotated[
    Path | None,
    Option(metavar="FILE", envvar="WARDCAST_SITE", help="Default: a site.toml in the folder."),
]


@contextmanager
def configured_database() -> Iterator["Database"]:
    from app.settings import read_settings
    from app.storage.schema import open_database

    with closing(open_database(read_settings().database_url)) as database:
        yield database
