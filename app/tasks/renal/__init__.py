"""The renal task: checking doses by rule, and predicting who will be given wrong ones."""

from app.tasks.renal.task import RenalTask

__all__ = ["RenalTask"]
