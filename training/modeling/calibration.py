"""Platt scaling: a slope and an intercept that turn a model's logits into calibrated ones."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression

UNCHANGED = (1.0, 0.0)


@dataclass(frozen=True)
class Calibrator:
    """The settings of the logistic regression that calibrates or blends a task's logits."""

    fewest_outcomes: int
    """With fewer rows of either outcome, nothing is fitted."""
    inverse_strength: float = 1.0
    solver: str = "lbfgs"
    decimals: int | None = None
    """Rounding keeps the last digits of a sum out of the bundle."""

    def coefficients(
        self, inputs: NDArray[Any], labels: NDArray[Any], weights: NDArray[Any] | None = None
    ) -> list[float] | None:
        """One for each column of `inputs`, then the intercept. None with too few outcomes."""
        if min(labels.sum(), len(labels) - labels.sum()) < self.fewest_outcomes:
            return None
        model = LogisticRegression(C=self.inverse_strength, solver=self.solver, max_iter=500)
        model.fit(
            inputs.astype(float), labels, None if weights is None else weights / weights.mean()
        )
        found = np.append(model.coef_, model.intercept_)
        line: list[float] = (
            found if self.decimals is None else found.round(self.decimals)
        ).tolist()
        return line

    def platt(
        self, logits: NDArray[Any], labels: NDArray[Any], weights: NDArray[Any] | None = None
    ) -> tuple[float, float]:
        """The slope and intercept. The logits stand if the fit fails or would reverse them."""
        line = self.coefficients(logits[:, None], labels, weights)
        return (line[0], line[1]) if line and line[0] > 0 else UNCHANGED
