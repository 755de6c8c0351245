"""The simulated hospital's site profile, for an export and for the demo's ward."""

from app.site.fields import SiteFile
from app.site.profile import DataOrigin, Maps, OrderSetSettings, SiteProfile
from training.sources.export import Origin
from training.sources.simulator.catalogue import catalogue_csv
from training.sources.simulator.charting import ZONE
from training.sources.simulator.nicu.chart import FLOWSHEET
from training.sources.simulator.nicu.tables import UNIT

ORIGIN = Origin(
    timezone=ZONE.key,
    name="Simulated hospital",
    credit="Simulated by Wardcast; no real patient's data",
    simulated=True,
    demonstration=True,
)
CATALOGUE = "order-sets.csv"
CODE_MAP = SiteFile(
    name="codes.csv",
    text="system,code,standard\n"
    + "".join(
        f"{FLOWSHEET},{key},{item.concept}\n"
        for key, item in UNIT.flowsheet.items()
        if item.concept
    ),
)
SETTINGS = f"""
[maps]
codes = "{CODE_MAP.name}"

[order_sets]
catalogue = ["{CATALOGUE}"]
"""


def site_files() -> list[SiteFile]:
    """The files that `SETTINGS` names."""
    return [CODE_MAP, SiteFile(name=CATALOGUE, text=catalogue_csv())]


def ward_profile() -> SiteProfile:
    """Without the catalogue, since the demo's order sets are discovered from other data."""
    return SiteProfile(
        timezone=ZONE,
        data=DataOrigin(**ORIGIN.model_dump(exclude={"timezone"})),
        maps=Maps(codes=CODE_MAP),
        order_sets=OrderSetSettings(approve_discovered=True),
    )
