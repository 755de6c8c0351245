"""What an override covers: one finding, on one order as it was written, for one stay."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from msgspec.structs import replace

from app.fhir.references import digest
from app.safety import Finding
from app.tasks.advice import Advice
from app.timeline.chart import Chart
from app.timeline.clock import DAY, HOUR
from app.timeline.events import Event

# An EHR may give a draft a new id each time it asks, so for this long the content alone counts.
_SAME_SITTING = HOUR


class FindingKeys(NamedTuple):
    """The digests under which an override of a finding is stored."""

    as_written: str
    """Of the stay, the finding, and the order's drug, route and dosing."""
    with_id: str


def stay_key(chart: Chart, time: float) -> tuple[float, ...]:
    """Outside a stay, or where the record does not show one, an override lasts the day."""
    return (chart.stay.started_at,) if chart.stay else (0.0, time // DAY)


def keys_of(finding: Finding, order: Event, stay: tuple[float, ...]) -> FindingKeys:
    written = replace(order, known_at=0.0, at=None, source="", part_of="", vague=False)
    facts = (stay, written, finding.kind, finding.rule, finding.severity, finding.message)
    return FindingKeys(_digest(facts), _digest((facts, order.source)))


def key_of_suggestion(advice: Advice, stay: tuple[float, ...]) -> str:
    return _digest((stay, advice.kind, sorted(advice.facts)))


@dataclass(frozen=True)
class Overrides:
    """What one user has overridden for one patient."""

    keys: frozenset[str] = frozenset()
    recent: frozenset[str] = frozenset()

    @classmethod
    def of(cls, cards: Iterable[tuple[str, float]], now: float) -> "Overrides":
        """From each overridden card's keys, and the time when it was shown."""
        shown = [(key, at) for keys, at in cards for key in keys.split()]
        recent = frozenset(key for key, at in shown if now - at <= _SAME_SITTING)
        return cls(frozenset(key for key, _ in shown), recent)

    def cover_draft(self, keys: FindingKeys) -> bool:
        return keys.with_id in self.keys or keys.as_written in self.recent

    def cover_active(self, keys: FindingKeys) -> bool:
        """Signing may have given the order another id."""
        return keys.as_written in self.keys


def _digest(facts: object) -> str:
    return digest(repr(facts).encode())
