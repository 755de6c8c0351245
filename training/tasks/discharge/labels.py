"""The event is leaving hospital alive. A patient who dies is one who never leaves."""

from collections.abc import Sequence

from app.tasks.discharge.answers import ADULT_DISCHARGE, NICU_DISCHARGE
from app.timeline.events import Event
from training.dataset.stays import Ending, InpatientStay
from training.tasks.forecast.labels import ForecastLabels


def discharged_at(events: Sequence[Event], stay: InpatientStay) -> float | None:
    return None if stay.ending in (Ending.OPEN, Ending.DEATH) else stay.until


ADULT_LABELS = ForecastLabels(ADULT_DISCHARGE, discharged_at, "discharges")
NICU_LABELS = ForecastLabels(NICU_DISCHARGE, discharged_at, "discharges")
