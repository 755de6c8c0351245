"""What the served model must beat. Each is fitted on mornings, the rows it is judged on.

The two learned ones read the served model's own features, and choose their main setting on
patients held out of the training set.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from sklearn.ensemble import RandomForestRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from app.tasks.discharge.model import HORIZONS
from app.timeline.clock import DAY
from training.tasks.discharge.examples import Examples, Floats, Outcomes
from training.tasks.discharge.stacking import patient_folds

Predictor = Callable[[Examples], Floats]
"""Gives probabilities by row and horizon."""

PAPER_FOREST: dict[str, Any] = {
    "n_estimators": 100,
    "max_depth": 10,
    "min_samples_split": 200,
    "max_features": "sqrt",
}

_TUNED_ON = HORIZONS[:2]
_STAY_DAYS = (1, 2, 3, 4, 5, 7, 10, 14, 21, 30, 45, 60, 90)
_INVERSE_STRENGTHS = (0.0003, 0.001, 0.003, 0.01, 0.03, 0.1, 1.0)
_SMALLEST_SPLITS = (200, 60, 20)


def fit_baselines(mornings: Examples, seed: int) -> dict[str, Predictor]:
    # One set of rows serves all horizons, so those of an open stay's last days are left out.
    examples = mornings[mornings.outcomes.known(HORIZONS).all(axis=1)]
    left_out = patient_folds(examples.outcomes, 3, seed)[0]
    fitting, tuning = examples[~left_out], examples[left_out]

    def tuned(
        fit: Callable[[Examples, Any, Sequence[int]], Predictor], settings: Sequence[Any]
    ) -> Predictor:
        truth = tuning.outcomes.within(_TUNED_ON)
        errors = [((fit(fitting, s, _TUNED_ON)(tuning) - truth) ** 2).sum() for s in settings]
        return fit(examples, settings[int(np.argmin(errors))], HORIZONS)

    return {
        "stay_length": _stay_length(examples.outcomes),
        "logistic": tuned(_logistic, _INVERSE_STRENGTHS),
        "paper_forest": tuned(partial(_forest, seed), _SMALLEST_SPLITS),
    }


def _stay_length(outcomes: Outcomes) -> Predictor:
    """The rate of discharge among patients who have been in about as long."""

    def band(of: Outcomes) -> Any:
        return np.searchsorted(_STAY_DAYS, (of.time - of.admitted_at) / DAY)

    left, members = outcomes.within(HORIZONS), np.eye(len(_STAY_DAYS) + 1)[band(outcomes)]
    rates = (members.T @ left + 10 * left.mean(axis=0)) / (members.sum(axis=0)[:, None] + 10)
    return lambda examples: rates[band(examples.outcomes)]


def _logistic(examples: Examples, inverse_strength: float, days: Sequence[int]) -> Predictor:
    prepare = make_pipeline(
        SimpleImputer(keep_empty_features=True),
        StandardScaler(),
        FunctionTransformer(lambda rows: np.clip(rows, -5, 5)),
    )
    design = prepare.fit_transform(examples.rows)
    models = [
        LogisticRegression(C=inverse_strength, max_iter=1000, tol=1e-3).fit(design, left)
        if 0 < left.mean() < 1
        else float(left.mean())
        for left in examples.outcomes.within(days).T
    ]

    def predict(others: Examples) -> Floats:
        rows = prepare.transform(others.rows)
        return np.column_stack(
            [
                np.full(len(rows), m) if isinstance(m, float) else m.predict_proba(rows)[:, 1]
                for m in models
            ]
        )

    return predict


def _forest(seed: int, examples: Examples, smallest_split: int, days: Sequence[int]) -> Predictor:
    settings = PAPER_FOREST | {"min_samples_split": smallest_split, "random_state": seed}
    forest = RandomForestRegressor(**settings).fit(examples.rows, examples.outcomes.within(days))
    return lambda others: np.asarray(forest.predict(others.rows))
