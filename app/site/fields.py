"""What the sections of a site profile are made of."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationInfo, model_validator

from app.csv_tables import read_text


class Section(BaseModel):
    """One table of `site.toml`, which refuses settings that it does not know."""

    # A misspelt setting must not be mistaken for its default.
    model_config = ConfigDict(extra="forbid", frozen=True)


def _beside_profile(value: Any, info: ValidationInfo) -> Any:
    if isinstance(value, str) and info.context:
        return (info.context["folder"] / value).resolve()
    return value


SitePath = Annotated[Path, BeforeValidator(_beside_profile)]


class SiteFile(Section):
    """A file that the profile names. Its text is kept, so a bundle carries the whole profile."""

    name: str
    text: str

    @model_validator(mode="before")
    @classmethod
    def _read(cls, value: Any, info: ValidationInfo) -> Any:
        path = _beside_profile(value, info)
        return {"name": path.name, "text": read_text(path)} if isinstance(path, Path) else value
