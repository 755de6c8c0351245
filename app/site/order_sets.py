"""The `[order_sets]` section of a site profile."""

from typing import Any

from pydantic import ValidationInfo, field_validator

from app.errors import InvalidInput
from app.site.fields import Section, SiteFile

_CATALOGUE_SUFFIXES = (".csv", ".tsv", ".json", ".ndjson")


class OrderSetSettings(Section):
    catalogue: tuple[SiteFile, ...] = ()
    """CSV files, JSON or NDJSON files of PlanDefinitions, or folders of them."""
    approve_discovered: bool | tuple[str, ...] = False
    """Whether discovered sets may reach cards, or the ids of those that may."""

    @field_validator("catalogue", mode="before")
    @classmethod
    def _list_files(cls, value: Any, info: ValidationInfo) -> Any:
        entries = [value] if isinstance(value, str) else value
        if not info.context or not isinstance(entries, list):
            return entries
        return [file for entry in entries for file in _files(entry, info)]

    def approves(self, set_id: str) -> bool:
        approved = self.approve_discovered
        return approved if isinstance(approved, bool) else set_id in approved


def _files(entry: Any, info: ValidationInfo) -> list[Any]:
    folder = info.context["folder"] / entry if info.context and isinstance(entry, str) else None
    if folder is None or not folder.is_dir():
        return [entry]
    files = [
        str(path.resolve())
        for path in sorted(folder.iterdir())
        if path.suffix.lower() in _CATALOGUE_SUFFIXES and not path.name.startswith((".", "~$"))
    ]
    if not files:
        raise InvalidInput(f"{folder} holds no {', '.join(_CATALOGUE_SUFFIXES)} file of order sets")
    return files
