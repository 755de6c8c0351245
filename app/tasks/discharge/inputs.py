"""What the adult and NICU models have in common: from a patient's moment to a row of numbers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from app.tasks.task import Encoder
from app.timeline.chart import Chart

Matrix = NDArray[np.float32]


@dataclass(frozen=True, slots=True)
class Column:
    name: str
    """Matches columns between two models."""
    label: str
    theme: str
    """The driver that it counts towards."""


@dataclass(frozen=True, slots=True)
class FeatureRow:
    """What one row needs, taken from a chart so that the chart can move on."""

    time: float
    values: Sequence[float]
    memory: bytes = b""
    current: Sequence[int] = ()


class DischargeInputs(Protocol):
    columns: list[Column]

    def encoder(self, saved: bytes) -> Encoder: ...

    def moment(self, time: float, chart: Chart, memory: bytes) -> FeatureRow: ...

    def rows(self, moments: Sequence[FeatureRow]) -> Matrix:
        """Unknown values are NaN."""

    def missing(self, row: Matrix) -> list[str]:
        """What the model wanted and the record did not give, in plain words."""

    def describe(self, row: Matrix, column: int) -> str:
        """What the column says of this patient, in plain words."""
