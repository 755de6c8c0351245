"""The names and standard codes of MIMIC-IV's items."""

import logging
import re
from dataclasses import dataclass
from pathlib import Path

from app.csv_tables import read_table, read_text
from app.errors import InvalidInput
from app.terminology.codes import LOINC_CODE
from training.sources import fhir
from training.sources.fhir import Element
from training.sources.mimic_iv import rows
from training.sources.mimic_iv.mappings import MAPPINGS, local
from training.sources.mimic_iv.tables import MimicTables

log = logging.getLogger(__name__)

Titles = dict[tuple[str, str], str]

PUBLISHED_COLUMNS = ("itemid (omop_source_code)", "omop_concept_code")
PLAIN_COLUMNS = ("itemid", "loinc")


@dataclass(frozen=True)
class Dictionaries:
    """MIMIC-IV's `d_` tables: what each item id and ICD code stands for."""

    labs: dict[str, Element]
    icu_items: dict[str, str]
    diagnoses: Titles
    procedures: Titles


def read_dictionaries(tables: MimicTables, loinc_map: Path | None) -> Dictionaries:
    loinc = MAPPINGS.loinc | (_read_loinc_map(loinc_map) if loinc_map else {})
    return Dictionaries(
        labs={row.itemid: _lab(row, loinc.get(row.itemid)) for row in tables.read(rows.LabItem)},
        icu_items={row.itemid: row.label for row in tables.read(rows.IcuItem)},
        diagnoses=_titles(tables, rows.DiagnosisTitle),
        procedures=_titles(tables, rows.ProcedureTitle),
    )


def _titles(tables: MimicTables, table: type[rows.DiagnosisTitle]) -> Titles:
    return {(row.icd_version, row.icd_code): row.long_title for row in tables.read(table)}


def _lab(item: rows.LabItem, loinc: str | None) -> Element:
    # Many labels, such as "pH" and "Glucose", are shared between fluids.
    plain = item.fluid == "Blood" or item.fluid.lower() in item.label.lower()
    name = item.label if plain else f"{item.label} ({item.fluid})".strip()
    standard = fhir.coding(fhir.LOINC, loinc, name) if loinc else None
    return fhir.concept(standard, local("lab", item.itemid, name), text=name)


def _read_loinc_map(path: Path) -> dict[str, str]:
    text = read_text(path)
    published = PUBLISHED_COLUMNS[1] in text.lower()
    item_column, code_column = columns = PUBLISHED_COLUMNS if published else PLAIN_COLUMNS
    codes: dict[str, str] = {}
    for row in read_table(text, str(path), columns):
        item, code = row[item_column].removesuffix(".0"), row[code_column]
        if not code:
            continue
        if not re.fullmatch(r"[0-9]+", item):
            raise row.fault(f"{item!r} is not a lab item id such as 50912")
        if not LOINC_CODE.fullmatch(code):
            # The published map itself has two codes that a spreadsheet took for dates.
            log.warning(
                "%s", row.fault(f"{code!r} is not a LOINC code such as 2160-0; row skipped")
            )
        elif codes.setdefault(item, code) != code:
            raise row.fault(f"item {item} is already mapped to {codes[item]}")
    if not codes:
        raise InvalidInput(f"{path} has no LOINC code under {code_column}")
    return codes
