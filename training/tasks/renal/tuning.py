"""Choosing settings with Optuna, on folds that keep each patient's admissions together."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np
import optuna
from numpy.typing import NDArray
from sklearn.model_selection import StratifiedGroupKFold

from app.progress import progress
from app.tasks.renal.risk import Matrix, RiskInputs
from training.tasks.renal.dataset import RenalAdmission, labels_of, patients_of

Model = TypeVar("Model")

FOLDS = 3
TRIALS = 30
_RANDOM_TRIALS = 10


@dataclass(frozen=True)
class LabelledRows:
    features: Matrix
    labels: NDArray[np.bool_]

    @property
    def scaling(self) -> Matrix:
        """Each feature's centre, spread, and the lowest and highest value that a model reads.

        Yes-or-no features keep their scale, or the rarest would weigh the most. Values beyond
        those that were common in training are cut off, so that nothing is extrapolated.
        """
        features = self.features
        low, high = np.quantile(features, [0.01, 0.99], axis=0)
        spread = (2 * features.std(0)).clip(1)
        return np.array(
            [features.mean(0), spread, np.where(high <= 1, low.clip(max=0), low), high.clip(1)],
            np.float32,
        )


@dataclass(frozen=True)
class Tuned(Generic[Model]):
    settings: dict[str, str | int | float]
    models: list[Model]
    """One for each fold."""
    loss: float


def folds_of(
    admissions: Sequence[RenalAdmission], inputs: RiskInputs, seed: int
) -> list[tuple[LabelledRows, LabelledRows]]:
    features, labels = inputs.matrix([a.features for a in admissions]), labels_of(admissions)
    splitter = StratifiedGroupKFold(FOLDS, shuffle=True, random_state=seed)
    return [
        (LabelledRows(features[train], labels[train]), LabelledRows(features[test], labels[test]))
        for train, test in splitter.split(features, labels[:, 0], patients_of(admissions))
    ]


def log_loss(probabilities: NDArray[np.floating], labels: NDArray[np.bool_]) -> float:
    """Averaged over the thresholds."""
    chances = np.where(labels, probabilities, 1 - probabilities).clip(1e-7)
    return float(-np.log(chances).mean())


def tune(
    fit: Callable[[optuna.Trial, LabelledRows, LabelledRows], tuple[Model, float]],
    folds: Sequence[tuple[LabelledRows, LabelledRows]],
    seed: int,
    description: str,
) -> Tuned[Model]:
    """`fit` gives a model and its loss on the second sample. Every model gets the same trials."""
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    sampler = optuna.samplers.TPESampler(n_startup_trials=_RANDOM_TRIALS, seed=seed)
    study = optuna.create_study(sampler=sampler)
    tried = []
    with progress(description, TRIALS) as advance:
        for _ in range(TRIALS):
            trial = study.ask()
            models, losses = zip(*(fit(trial, *fold) for fold in folds), strict=True)
            # Rounded, so that the last digits of a sum cannot steer the search.
            tried.append(Tuned(trial.params, list(models), round(float(np.mean(losses)), 5)))
            study.tell(trial, tried[-1].loss)
            advance(1)
    return min(tried, key=lambda tuned: tuned.loss)
