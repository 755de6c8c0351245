"""What a prediction task is given, and what it gives back."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Protocol

from app.models import ModelBundle, ModelStamp
from app.safety import Safety
from app.site import Site
from app.tasks.advice import Advice, Hook
from app.timeline.chart import Chart
from app.timeline.events import Event
from app.timeline.replay import Observer


@dataclass(frozen=True, slots=True)
class PatientView:
    """One patient at one moment. It may be shared between requests, so nothing changes it."""

    patient_id: str
    time: float
    """Never earlier than the last event taken in."""
    chart: Chart
    """What was known before `time`. Models read only this, and their memory."""
    safety_chart: Chart
    """For safety checks: without `at`, it also has the facts that are stamped later or undated."""
    encoder_state: Mapping[str, bytes]
    """What each task's encoder saved, by task name."""
    drafts: Sequence[Event] = ()
    """Unsigned orders on the screen. They are in neither the charts nor the memory."""
    stay_abandoned: bool = False

    @property
    def why_not_in_hospital(self) -> str | None:
        chart = self.safety_chart
        if chart.deceased:
            return "The patient has died."
        if self.stay_abandoned:
            return "The patient is not in hospital: the open encounter has long been idle."
        if chart.stay is not None:
            return None
        if chart.last_stay is not None:
            return "The patient has been discharged."
        return "The patient is not in hospital: no inpatient or emergency encounter is open."


@dataclass(kw_only=True)
class Answer:
    """The service fills in the first three fields."""

    patient_id: str = field(init=False)
    at: datetime = field(init=False)
    prediction_id: str = field(init=False)
    model: ModelStamp
    unavailable: str | None = None
    """Why the model does not apply; its result field is then null."""


@dataclass(slots=True)
class WithheldDrug:
    code: str
    display: str
    reason: str


Keep = Callable[[Answer], None]
"""Puts an answer in the audit log, card or no card, for the monitor to judge."""


def discard(answer: Answer) -> None:
    pass


class Encoder(Observer, Protocol):
    """Folds events into a task's memory of one patient.

    The memory must be bounded, and must not depend on where the folding was saved and resumed.
    """

    def save(self) -> bytes: ...


class Task(Protocol):
    """One folder of `app.tasks`. It is built for every bundle, also one that lacks its model."""

    name: str

    def __init__(self, bundle: ModelBundle, site: Site, safety: Safety) -> None: ...

    def encoder(self, saved: bytes | None) -> Encoder | None:
        """Resumes from `saved`, or starts empty. None when the task has nothing to remember."""

    def advise(self, patient: PatientView, hook: Hook, keep: Keep = discard) -> list[Advice]:
        """What is worth a card at this hook, if anything."""
