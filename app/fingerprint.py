"""A digest of the code and tables that shape derived data, so no one has to remember a version."""

import hashlib
from functools import cache
from pathlib import Path

READING = ("csv_tables.py", "timeline", "terminology", "site", "fhir", "order_sets")
ENCODING = (*READING, "safety", "tasks", "state")


@cache
def code_fingerprint(parts: tuple[str, ...]) -> str:
    """Of these packages and modules of `app`. A missing one raises `FileNotFoundError`."""
    digest = hashlib.sha256()
    for part in map(Path(__file__).with_name, parts):
        files = [path for path in sorted(part.rglob("*.*")) if path.suffix != ".pyc"]
        for path in files or [part]:
            digest.update(path.read_bytes())
    return digest.hexdigest()
