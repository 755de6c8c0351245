"""The `[cards]` section of a site profile."""

from typing import Literal

from app.site.fields import Section, SiteFile


class CardSettings(Section):
    ehr: Literal["standard", "epic"] = "standard"
    silent: bool = False
    """Compute and audit every card, and show none."""
    off: tuple[str, ...] = ()
    """Kinds of card. They are checked when a model is loaded, since the tasks declare them."""
    suggestion_codes: SiteFile | None = None
    """The EHR's own code for each drug, order or set that a card may suggest."""
