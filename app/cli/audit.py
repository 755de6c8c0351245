"""`wardcast audit`."""

import sys
from contextlib import AbstractContextManager, nullcontext
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, BinaryIO

from typer import Option

from app.cli.options import configured_database

_TIMES = ["%Y-%m-%d", "%Y-%m-%dT%H:%M:%S%z"]


def audit(
    patient: Annotated[str | None, Option(metavar="ID", help="Only this patient's.")] = None,
    since: Annotated[datetime | None, Option(formats=_TIMES, help="A day is in UTC.")] = None,
    until: Annotated[datetime | None, Option(formats=_TIMES, help="A day is in UTC.")] = None,
    out: Annotated[Path | None, Option(help="A new file, private to you. Default: stdout.")] = None,
) -> None:
    """Export the audit log as NDJSON, oldest first."""
    import msgspec

    from app.queries.audit import audit_entries

    start, end = (t and t.replace(tzinfo=t.tzinfo or UTC) for t in (since, until))
    with configured_database() as database, _destination(out) as file:
        for entry in audit_entries(database, patient, start, end):
            file.write(msgspec.json.encode(entry) + b"\n")


def _destination(out: Path | None) -> AbstractContextManager[BinaryIO]:
    if out is None:
        return nullcontext(sys.stdout.buffer)
    out.touch(mode=0o600, exist_ok=False)
    return out.open("wb")
