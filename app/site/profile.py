"""`site.toml`: what differs between hospitals."""

import tomllib
from pathlib import Path
from typing import Literal
from zoneinfo import ZoneInfo

from pydantic import PositiveFloat, ValidationError

from app.csv_tables import read_text
from app.errors import InvalidInput, explain
from app.site.cards import CardSettings
from app.site.fields import Section, SiteFile, SitePath
from app.site.nicu import NicuSettings
from app.site.order_sets import OrderSetSettings
from app.site.safety import SafetySettings


class DataOrigin(Section):
    name: str = "The site's own FHIR export"
    credit: str = ""
    simulated: bool = False
    demonstration: bool = False
    dates_shifted: bool = False

    @property
    def unfit_for_care(self) -> bool:
        return self.demonstration or self.simulated


class EncounterSettings(Section):
    inpatient_classes: tuple[str, ...] = ("IMP", "ACUTE", "NONAC", "OBSENC", "SS", "inpatient")
    emergency_classes: tuple[str, ...] = ("EMER", "emergency")
    inpatient_identifier_systems: tuple[str, ...] = ()
    emergency_identifier_systems: tuple[str, ...] = ()
    abandoned_after_days: PositiveFloat | None = 180
    """EHRs leave old visits open: one this long without an order or dose is over."""


class DrugSettings(Section):
    name_systems: tuple[str, ...] = ()
    """Systems whose codes or identifier values are really drug names."""
    duplicate_order_systems: tuple[str, ...] = ()
    """Identifier systems of MedicationRequests that only repeat another one."""


class Maps(Section):
    drugs: SiteFile | None = None
    codes: SiteFile | None = None
    units: SiteFile | None = None
    encounter_classes: SiteFile | None = None
    rxnorm: SitePath | None = None


class SiteProfile(Section):
    timezone: ZoneInfo = ZoneInfo("UTC")
    data: DataOrigin = DataOrigin()
    encounters: EncounterSettings = EncounterSettings()
    drugs: DrugSettings = DrugSettings()
    code_systems: dict[
        str, Literal["loinc", "icd10", "icd9", "snomed", "cpt", "icd10pcs", "icd9pcs"]
    ] = {}
    """Local system URIs that hold standard codes."""
    maps: Maps = Maps()
    safety: SafetySettings = SafetySettings()
    order_sets: OrderSetSettings = OrderSetSettings()
    nicu: NicuSettings = NicuSettings()
    cards: CardSettings = CardSettings()


def read_profile(path: Path) -> SiteProfile:
    try:
        settings = tomllib.loads(read_text(path))
        return SiteProfile.model_validate(settings, context={"folder": path.parent})
    except tomllib.TOMLDecodeError as error:
        raise InvalidInput(f"{path}: {error}") from None
    except ValidationError as error:
        raise InvalidInput(f"{path}: {explain(error.errors())}") from None
