"""Telling whether a patient was in a model's training data, without keeping who was.

A mark is a digest of how one encounter began: the patient's id with the exact times and resource
ids of the facts that came next. It cannot be worked out from an id, only from the record itself.
"""

import hashlib
from collections.abc import Iterator

from app.models import ModelBundle
from app.timeline.events import Event, Kind
from training.dataset.cohort import Cohort, Timeline

MARKS = "training-marks.bin"
_MARK_BYTES = 8
_INSTANTS = 5
# These are revised as a stay goes on, so two exports may differ in them.
_UNSETTLED = {Kind.MEDICATION_STOP, Kind.PROCEDURE_END, Kind.ENCOUNTER_END, Kind.DEATH}


def marks_of(timeline: Timeline) -> set[bytes]:
    """Empty for a record too short to be hard to guess."""
    return {
        hashlib.sha256(repr((timeline.patient_id, opening)).encode()).digest()[:_MARK_BYTES]
        for opening in _openings(timeline)
    }


def _openings(timeline: Timeline) -> Iterator[list[tuple[float, str]]]:
    events = timeline.events
    for start, event in enumerate(events):
        if event.kind is Kind.ENCOUNTER_START and not event.part_of:
            instants: dict[float, str] = {}
            for later in (events[at] for at in range(start, len(events))):
                if _is_settled(later):
                    instants.setdefault(later.known_at, later.source)
                if len(instants) == _INSTANTS:
                    yield list(instants.items())
                    break


def _is_settled(event: Event) -> bool:
    return event.kind not in _UNSETTLED and not event.scheduled and not event.vague


def cohort_marks(cohort: Cohort) -> set[bytes]:
    return {mark for timeline in cohort for mark in marks_of(timeline)}


def pack(marks: set[bytes]) -> bytes:
    return b"".join(sorted(marks))


def trained_marks(bundle: ModelBundle, task: str) -> set[bytes] | None:
    """None when the bundle does not say whom the task was trained on."""
    name = f"{task}/{MARKS}"
    if name not in bundle.manifest.checksums:
        return None
    packed = bundle.read(name)
    return {packed[at : at + _MARK_BYTES] for at in range(0, len(packed), _MARK_BYTES)}
