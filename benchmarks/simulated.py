"""A new simulated hospital, read as training reads it."""

import argparse
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from app.fhir.files import site_for
from training.dataset.cohort import Cohort
from training.dataset.extraction import extract
from training.sources.simulator import simulate


def hospital_options(about: str | None, patients: int) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=about)
    parser.add_argument("--patients", type=int, default=patients)
    parser.add_argument("--seed", type=int, default=2, help="the starter was trained on seed 1")
    return parser


@contextmanager
def simulated_cohort(patients: int, seed: int) -> Iterator[Cohort]:
    with TemporaryDirectory() as scratch:
        export = Path(scratch, "fhir")
        simulate(export, patients, seed)
        yield extract(export, site_for([export], None), Path(scratch, "meds"))
