"""The paper's baseline: a ridge logistic regression for each threshold."""

from collections.abc import Callable, Sequence

import numpy as np
import optuna

from app.tasks.renal.risk import Matrix
from training.metrics.bootstrap import Floats
from training.modeling.baselines import LogisticBaseline
from training.tasks.renal.dataset import RenalAdmission, inputs_of
from training.tasks.renal.tuning import LabelledRows, folds_of, log_loss, tune


def tuned_logistic(
    admissions: Sequence[RenalAdmission], seed: int
) -> Callable[[Sequence[RenalAdmission]], Floats]:
    """The mean of one regression for each fold, tuned with the network's own search."""
    inputs = inputs_of(admissions)
    folds = folds_of(admissions, inputs, seed)
    members = tune(_fit, folds, seed, "Tuning the renal baseline").models

    def predict(others: Sequence[RenalAdmission]) -> Floats:
        features = inputs.matrix([admission.features for admission in others])
        return np.asarray(np.mean([member(features) for member in members], axis=0))

    return predict


def _fit(
    trial: optuna.Trial, train: LabelledRows, check: LabelledRows
) -> tuple[LogisticBaseline, float]:
    centre, spread, low, high = train.scaling

    def scale(features: Matrix) -> Floats:
        return np.asarray((features.clip(low, high) - centre) / spread, float)

    strength = trial.suggest_float("l2", 1e-2, 1e3, log=True)
    model = LogisticBaseline(
        train.features, train.labels, scale, prior=0.5, C=1 / strength, solver="newton-cholesky"
    )
    return model, log_loss(model(check.features), check.labels)
