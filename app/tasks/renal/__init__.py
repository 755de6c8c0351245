"""The renal task: predicting who will be given doses that are wrong for their kidneys."""

from app.tasks.renal.task import DoseRisk, RenalTask

__all__ = ["DoseRisk", "RenalTask"]
