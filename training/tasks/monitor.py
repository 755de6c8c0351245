"""How a task says what `wardcast monitor` is to judge: its trainer has a `monitor`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, tzinfo
from typing import Any, Generic, NamedTuple, Protocol, TypeVar, runtime_checkable

from app.timeline.events import Event
from training.metrics.binary import Scored
from training.metrics.bootstrap import Bootstrap, BootstrapSamples

AnswerT = TypeVar("AnswerT")


class ServicePeriod(NamedTuple):
    """One week's calls in one mode, such as "silent"."""

    mode: str
    week: date
    """Its Monday."""


@dataclass(frozen=True, slots=True)
class AuditedCall(Generic[AnswerT]):
    """One answer from the audit log, as its task's monitor reads it."""

    time: float
    period: ServicePeriod
    drafts: frozenset[str]
    """The codes of the drafts that were already on the screen."""
    answer: AnswerT


class Judgement(NamedTuple):
    """How one prediction turned out."""

    period: ServicePeriod
    series: str
    """The monitor's own name for the judgements that are measured together."""
    came_true: bool
    probability: float = 0.0


class OutcomeMonitor(Protocol[AnswerT]):
    """Sets one model's audited answers against what the record shows happened next."""

    @property
    def answer_type(self) -> type[AnswerT]:
        """A msgspec struct. An audited answer that does not fit it is another task's."""

    @property
    def counts(self) -> Mapping[str, str]:
        """The series to count, by their names in `monitor.json`. The table shows the first."""

    @property
    def columns(self) -> Sequence[str]:
        """The figures that the table shows."""

    @property
    def plots(self) -> Mapping[str, str]:
        """The title of each series whose calibration is plotted."""

    def owns(self, answer: AnswerT) -> bool:
        """Tells this model's answers from those of others with the same fields."""

    def judge(
        self,
        calls: Sequence[AuditedCall[AnswerT]],
        events: Sequence[Event],
        now: float,
        zone: tzinfo,
    ) -> Iterator[Judgement]:
        """For one patient's calls in one mode, in order of time, and their whole record."""

    def figures(
        self, bootstrap: Bootstrap, series: Mapping[str, Scored]
    ) -> dict[str, BootstrapSamples]:
        """`series` holds those that have any judgements."""


@runtime_checkable
class Monitored(Protocol):
    """A trainer whose model's outcome can be followed in service."""

    monitor: OutcomeMonitor[Any]


def rate_figures(bootstrap: Bootstrap, rows: Scored) -> dict[str, BootstrapSamples]:
    """The mean probability that was given, and the share that came true."""
    return {
        "predicted": bootstrap.mean(rows.scores, rows.patient),
        "observed": bootstrap.mean(rows.labels, rows.patient),
    }
