"""The logistic regression that a model of tabular features has to beat."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression

from training.metrics.bootstrap import Floats


class LogisticBaseline:
    """A ridge logistic regression for each column of labels. Calling it gives probabilities.

    `scale` prepares rows for the regression, and `settings` go to scikit-learn. A label that never
    varies is predicted at its rate, counting `prior` more rows of each outcome.
    """

    def __init__(
        self,
        rows: NDArray[Any],
        labels: NDArray[np.bool_],
        scale: Callable[[NDArray[Any]], NDArray[Any]],
        prior: float = 0.0,
        **settings: Any,
    ) -> None:
        self._scale, design = scale, scale(rows)
        self._models = [
            LogisticRegression(**settings).fit(design, label)
            if 0 < label.sum() < len(label)
            else float((label.sum() + prior) / (len(label) + 2 * prior))
            for label in labels.T
        ]

    def __call__(self, rows: NDArray[Any]) -> Floats:
        design = self._scale(rows)
        return np.column_stack(
            [
                np.full(len(design), m) if isinstance(m, float) else m.predict_proba(design)[:, 1]
                for m in self._models
            ]
        )
