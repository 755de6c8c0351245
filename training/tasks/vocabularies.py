"""Choosing what a model reads. Rare items teach nothing, and could point to a patient."""

from collections import Counter
from typing import Any, TypeVar

Item = TypeVar("Item", bound=str | tuple[Any, ...])


def commonest(patients: Counter[Item], fewest: int, most: int | None = None) -> list[Item]:
    """The items that at least `fewest` patients have, commonest first. Ties keep a fixed order."""
    common = (item for item, count in patients.items() if count >= fewest)
    return sorted(common, key=lambda item: (-patients[item], item))[:most]
