"""The `[cards]` section of a site profile."""

from typing import Literal

from app.site.fields import Section, SiteFile

CardKind = Literal["medications", "orders", "order-sets", "allergy", "renal", "discharge"]


class CardSettings(Section):
    ehr: Literal["standard", "epic"] = "standard"
    silent: bool = False
    """Compute and audit every card, and show none."""
    off: tuple[CardKind, ...] = ()
    suggestion_codes: SiteFile | None = None
    """The EHR's own code for each drug, order or set that a card may suggest."""
