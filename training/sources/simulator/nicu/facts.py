"""What happened in an infant's stay. Times are minutes from the midnight before its first day."""

from dataclasses import dataclass, field
from typing import Literal

from training.sources.simulator.facts import DAY, HOUR, NEVER
from training.sources.simulator.tables import DiagnosisSpec

# The unit's day runs from 05:00, so that its totals are on the chart before morning rounds.
DAY_STARTS = 5 * HOUR
FEEDS_A_DAY = 8

Style = Literal["totals", "feeds", "notes"]


@dataclass(frozen=True, slots=True)
class Birth:
    at: int
    female: bool
    gestation_days: int
    grams: int

    @property
    def weeks(self) -> float:
        return self.gestation_days / 7


@dataclass(frozen=True, slots=True)
class Day:
    start: int
    end: int
    charted: int
    grams: int
    feed_ml: int
    feeds_by_mouth: int
    apneas: int
    oxygen_flow: float
    ventilated: bool
    caffeine: bool
    drip: str
    uncharted: frozenset[str]
    """The flowsheet items that nobody wrote down."""

    @property
    def feeds(self) -> list[tuple[int, str]]:
        """When each feed was given, and whether it was `oral` or by `tube`."""
        times = range(self.end - HOUR, self.start, -DAY // FEEDS_A_DAY)[::-1]
        return [(at, "oral" if n < self.feeds_by_mouth else "tube") for n, at in enumerate(times)]

    def intake_ml(self, way: str) -> int:
        return self.feed_ml * sum(given == way for _, given in self.feeds)


@dataclass(slots=True)
class InfantStay:
    birth: Birth
    style: Style
    admitted: int
    left: int = NEVER
    disposition: str = ""
    diagnoses: list[tuple[DiagnosisSpec, int]] = field(default_factory=list)
    """Each with the time it was made. The first is the reason for admission."""
    days: list[Day] = field(default_factory=list)
