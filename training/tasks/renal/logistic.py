"""The paper's baseline: a ridge logistic regression for each threshold."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import optuna
from sklearn.linear_model import LogisticRegression

from app.tasks.renal.risk import Matrix, RiskInputs
from training.metrics.bootstrap import Floats
from training.tasks.renal.admissions import Admission, inputs_of
from training.tasks.renal.tuning import Sample, folds_of, log_loss, tune


class _Ridge:
    def __init__(self, sample: Sample, strength: float) -> None:
        self._scaling = sample.scaling
        scaled = self._scaled(sample.features)
        self._models = [
            LogisticRegression(C=1 / strength, solver="newton-cholesky").fit(scaled, labels)
            if 0 < labels.sum() < len(labels)
            else (labels.sum() + 0.5) / (len(labels) + 1)
            for labels in sample.labels.T
        ]

    def _scaled(self, features: Matrix) -> Floats:
        centre, spread, low, high = self._scaling
        return np.asarray((features.clip(low, high) - centre) / spread, float)

    def __call__(self, features: Matrix) -> Floats:
        scaled = self._scaled(features)
        columns = [
            np.full(len(scaled), m) if isinstance(m, float) else m.predict_proba(scaled)[:, 1]
            for m in self._models
        ]
        return np.column_stack(columns)


@dataclass(frozen=True)
class Logistic:
    inputs: RiskInputs
    members: list[_Ridge]

    @classmethod
    def tuned(cls, admissions: Sequence[Admission], seed: int) -> "Logistic":
        inputs = inputs_of(admissions)
        folds = folds_of(admissions, inputs, seed)
        return cls(inputs, tune(_fit, folds, seed, "Tuning the renal baseline").models)

    def __call__(self, admissions: Sequence[Admission]) -> Floats:
        features = self.inputs.matrix([admission.features for admission in admissions])
        return np.asarray(np.mean([member(features) for member in self.members], axis=0))


def _fit(trial: optuna.Trial, train: Sample, check: Sample) -> tuple[_Ridge, float]:
    model = _Ridge(train, trial.suggest_float("l2", 1e-2, 1e3, log=True))
    return model, log_loss(model(check.features), check.labels)
