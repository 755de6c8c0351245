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
from app.timeline.stay import is_admission

# An EHR may give a draft a new id each time it asks, so for this long the content alone counts.
_SAME_SITTING = HOUR


class FindingKeys(NamedTuple):
    """The digests under which an override of a finding is stored, from the widest."""

    as_read: str
    """Of the stay, the finding, and the order's drug, route and dosing."""
    as_written: str
    """Also of the draft's own words, since not all of them can be read."""
    with_id: str


def stay_key(chart: Chart, time: float) -> tuple[float, ...]:
    """Outside a stay, or where the record does not show one, an override lasts the day."""
    if (stay := chart.stay) is None:
        return 0.0, time // DAY
    # A new admission is a new stay, even when nobody closed the last.
    admissions = (start.known_at for start in stay.encounters.values() if is_admission(start))
    return (max(admissions, default=stay.started_at),)


def content_of(order: Event) -> Event:
    """An order without what tells it from another that is written the same."""
    return replace(order, known_at=0.0, at=None, source="", part_of="", vague=False)


def keys_of(finding: Finding, order: Event, wording: bytes, stay: tuple[float, ...]) -> FindingKeys:
    said = finding.kind, finding.rule, finding.severity, finding.message
    as_read = _digest((stay, content_of(order), said))
    as_written = _digest((as_read, wording))
    return FindingKeys(as_read, as_written, _digest((as_written, order.source)))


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

    def cover_draft(self, keys: FindingKeys, *, has_twin: bool) -> bool:
        """With a like order in force beside it, a draft of another id is a second order."""
        return keys.with_id in self.keys or (keys.as_written in self.recent and not has_twin)

    def cover_active(self, keys: FindingKeys) -> bool:
        """Signing may have given the order another id."""
        return keys.as_read in self.keys


def _digest(facts: object) -> str:
    return digest(repr(facts).encode())
