"""Checking an export before it is used: its conformance, and how Wardcast would read it."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from app.progress import progress
from app.site import Site
from app.storage.loading import LoadReport, load_files
from app.storage.schema import open_database
from app.validation.conformance import Conformance, check_conformance
from app.validation.coverage import MappingCoverage, survey_store


@dataclass(frozen=True)
class Validation:
    conformance: Conformance
    loading: LoadReport
    survey: MappingCoverage

    @property
    def passed(self) -> bool:
        """What is unmapped does not fail it: every hospital has some."""
        return not (self.conformance.failed or self.loading.problem_count)


def validate_files(files: Sequence[Path], site: Site) -> Validation:
    """References cross files, so the export goes through a throw-away store, not through memory."""
    size = sum(file.stat().st_size for file in files)
    with progress("Checking conformance", size) as advance:
        conformance = check_conformance(files, advance)
    with (
        TemporaryDirectory(prefix="wardcast-") as folder,
        closing(open_database(f"sqlite:///{folder}/store.db", durable=False)) as database,
    ):
        with progress("Loading", size) as advance:
            loading = load_files(database, files, site, advance)
        return Validation(conformance, loading, survey_store(database, site))
