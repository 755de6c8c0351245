"""The `[safety]` section of a site profile."""

from typing import Annotated, Any, Literal

from pydantic import Discriminator, Field, Tag

from app.site.fields import Section, SiteFile

BuiltInPack = Literal["us", "kaas-hansen"]


def _kind_of_pack(value: Any) -> str:
    """Anything with a suffix names a file, so a misspelt name is not reported as a lost file."""
    return "name" if isinstance(value, str) and "." not in value else "file"


class SafetySettings(Section):
    renal_pack: Annotated[
        Annotated[BuiltInPack, Tag("name")] | Annotated[SiteFile, Tag("file")],
        Discriminator(_kind_of_pack),
    ] = "us"
    rules_off: tuple[str, ...] = ()
    risk_card_from: Annotated[float, Field(ge=0, le=1)] = 0.5
    """The risk of any inappropriate dose at which opening the chart shows a card."""
    one_click_high_alert: bool = False
    cross_reactivity: SiteFile | None = None
    """Replaces the built-in table, as do `guards` and `high_alert`."""
    guards: SiteFile | None = None
    high_alert: SiteFile | None = None
