"""The dose check: a patient's drafts, through the safety stage and no model."""

from collections.abc import Sequence
from dataclasses import dataclass

from app.safety.report import SafetyReport
from app.serving.engine import Engine
from app.tasks.task import Answer, PatientView


@dataclass(kw_only=True)
class DoseCheck(SafetyReport, Answer):
    """What speaks against each draft, beside the active orders."""


def check_drafts(
    engine: Engine, patients: Sequence[PatientView], options: Sequence[None]
) -> list[DoseCheck]:
    stamp, contexts = engine.bundle.stamp(), (patient.safety for patient in patients)
    return [DoseCheck.of(engine.safety.review_drafts(c), c, model=stamp) for c in contexts]
