"""`wardcast convert` and `wardcast simulate`. Neither needs the [train] extra."""

from collections import Counter
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from app.errors import InvalidInput

Out = Annotated[Path, Argument(help="A new or empty folder for the FHIR NDJSON and site.toml.")]


class SourceDatabase(StrEnum):
    MIMIC_IV = "mimic-iv"
    EICU = "eicu"


def convert(
    database: SourceDatabase,
    source: Annotated[Path, Argument(help="The folder of CSV tables, as downloaded.")],
    out: Out,
    loinc_map: Annotated[
        Path | None, Option(metavar="CSV", help="MIMIC's d_labitems_to_loinc.csv.")
    ] = None,
) -> None:
    """Convert a public research database to FHIR."""
    from training.sources import eicu, mimic_iv

    if database is SourceDatabase.MIMIC_IV:
        _announce(mimic_iv.convert(source, out, loinc_map), out)
    elif loinc_map:
        raise InvalidInput("--loinc-map is for mimic-iv; eICU's labs are mapped by name")
    else:
        _announce(eicu.convert(source, out), out)


def simulate(
    out: Out,
    patients: Annotated[int, Option(min=1)] = 500,
    seed: Annotated[int, Option(help="The same seed gives the same files.")] = 0,
) -> None:
    """Write a simulated hospital's FHIR export."""
    from training.sources import simulator

    _announce(simulator.simulate(out, patients, seed), out)


def _announce(counts: Counter[str], out: Path) -> None:
    print(f"Wrote {counts.total():,} resources for {counts['Patient']:,} patients to {out}")
