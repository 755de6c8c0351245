"""What eICU's local terms mean, from mappings.toml."""

import re
from importlib.resources import files

import msgspec

from training.sources import fhir
from training.sources.fhir import Element


class EicuMappings(msgspec.Struct, frozen=True):
    wards: frozenset[str]
    discharge_planning: frozenset[str]
    races: dict[str, str]
    admit_sources: dict[str, str]
    dispositions: dict[str, str]
    dose_units: dict[str, str]
    lab_units: dict[str, str]
    order_kinds: dict[str, str]
    treatments: dict[str, str]
    loinc: dict[str, str]


_TEXT = files("training.sources.eicu").joinpath("mappings.toml").read_bytes()
MAPPINGS = msgspec.toml.decode(_TEXT, type=EicuMappings)


def first_match(patterns: dict[str, str], text: str) -> str:
    return next((key for key, pattern in patterns.items() if re.search(pattern, text, re.I)), "")


def local(code_system: str, term: str, *standard: Element | None, text: str = "") -> Element:
    """A concept for one of eICU's own terms; a path such as "a|b|c" is shown by its end."""
    code = " ".join(term.lower().split())
    text = text or ": ".join(term.split("|")[-2:])
    return fhir.concept(*standard, fhir.coding(f"urn:wardcast:eicu:{code_system}", code), text=text)
