"""Patients by sex, age and race, in groups large enough to name."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from app.timeline.chart import Chart

SMALLEST_GROUP = 11
NOT_RECORDED = "not recorded"
POOLED = "smaller groups"
_AGE_BANDS = ((18, "0 to 17"), (45, "18 to 44"), (65, "45 to 64"), (80, "65 to 79"))


@dataclass(frozen=True, slots=True)
class Person:
    """The traits by which results are broken down."""

    sex: str = ""
    age_years: float | None = None
    race: str = ""

    @classmethod
    def of(cls, chart: Chart, time: float) -> "Person":
        return cls(chart.sex, chart.age_years(time), chart.race)

    @property
    def age_band(self) -> str:
        if self.age_years is None:
            return ""
        return next((band for end, band in _AGE_BANDS if self.age_years < end), "80 and over")


def _groups_of(values: Sequence[str]) -> Iterator[tuple[str, list[bool]]]:
    """Each group that is large enough to name, then the rest together, with their members."""
    sizes = Counter(values)
    named = {value for value, size in sizes.items() if size >= SMALLEST_GROUP}
    for name in sorted(named, key=lambda name: (not name, name)):
        yield name or NOT_RECORDED, [value == name for value in values]
    if len(named) < len(sizes):
        yield POOLED, [value not in named for value in values]


def demographic_groups(people: Sequence[Person]) -> Iterator[tuple[str, list[bool]]]:
    for trait, values in (
        ("Sex", [person.sex for person in people]),
        ("Age", [person.age_band for person in people]),
        ("Race", [person.race for person in people]),
    ):
        for name, members in _groups_of(values):
            yield f"{trait}: {name}", members
