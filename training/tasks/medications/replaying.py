"""A patient as the service would have seen them at each past order event."""

from collections.abc import Iterator
from dataclasses import dataclass

from app.tasks.medications import MedicationsTask
from app.tasks.task import PatientView
from app.timeline.replay import Cursor
from training.dataset.cohort import Timeline
from training.tasks.medications.order_events import OrderEvent, order_events


@dataclass(frozen=True, slots=True)
class Opening:
    event: OrderEvent
    patient: PatientView
    """As the service sees the patient when asked with `at` set to the event's opening."""


def openings(task: MedicationsTask, timeline: Timeline) -> Iterator[Opening]:
    encoder = task.encoder(None)
    cursor = Cursor(timeline.events, [encoder] if encoder else [])
    for event in order_events(timeline.events):
        chart = cursor.advance_to(event.opened_at).copy()
        memory = {task.name: encoder.save()} if encoder else {}
        yield Opening(
            event, PatientView(timeline.patient_id, event.opened_at, chart, chart, memory)
        )
