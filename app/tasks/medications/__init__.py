"""The medications task: which drugs the next order is likely to be for."""

from app.tasks.medications.answers import MedicationsAnswer, RankedDrug
from app.tasks.medications.task import MedicationsTask

__all__ = ["MedicationsAnswer", "MedicationsTask", "RankedDrug"]
