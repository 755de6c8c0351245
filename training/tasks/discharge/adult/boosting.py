"""Boosted trees, which find interactions among the broad signs and gain as patients grow."""

from collections.abc import Sequence

import lightgbm
import numpy as np
from numpy.typing import NDArray

from app.tasks.discharge.adult.features import AdultInputs
from training.tasks.discharge.adult.targets import soon_and_later
from training.tasks.discharge.examples import Examples, Flags
from training.tasks.discharge.scorers import Trees, boosted_tree
from training.tasks.discharge.stacking import Fitted, export_sample

_STAYS_FOR_TREES_ON_EVERY_COLUMN = 10_000
_MOST_ROUNDS = 400
_BOOSTING = {
    "objective": "cross_entropy",
    "learning_rate": 0.06,
    "feature_fraction": 0.25,
    "lambda_l2": 10,
    "max_bin": 31,
    "deterministic": True,
    "force_col_wise": True,
    "verbose": -1,
}


def learn_trees(
    inputs: AdultInputs, seed: int, examples: Examples, folds: Sequence[Flags]
) -> Fitted:
    stays = int(examples.outcomes.stay.max()) + 1
    columns = _tree_columns(inputs, stays)
    rows = examples.rows[:, columns]
    targets, known = soon_and_later(examples.outcomes)
    settings = _BOOSTING | {
        "num_leaves": int(np.clip(3 * stays**0.2, 6, 31)),
        "min_data_in_leaf": max(40, len(rows) // 500),
        # Random thresholds keep trees from picking out single patients.
        "extra_trees": stays < 500,
        # On little data, threads cost more than they save.
        "num_threads": 1 if len(rows) < 50_000 else 0,
        "seed": seed,
    }
    held_out, trees, sample = np.zeros(targets.shape), [], []
    for score, marks in enumerate(np.eye(targets.shape[1])):
        data = lightgbm.Dataset(
            rows, targets[:, score], weight=known[:, score] + 1e-9, params=settings
        )
        splits = [(np.flatnonzero(~fold), np.flatnonzero(fold)) for fold in folds]
        stop = lightgbm.early_stopping(20, verbose=False)
        tried = lightgbm.cv(
            settings, data, _MOST_ROUNDS, splits, callbacks=[stop], return_cvbooster=True
        )["cvbooster"]
        assert isinstance(tried, lightgbm.CVBooster)
        rounds = tried.best_iteration
        for booster, left_out in zip(tried.boosters, folds, strict=True):
            held_out[left_out, score] = booster.predict(rows[left_out], 0, rounds, raw_score=True)
        booster = lightgbm.train(settings, data, rounds)
        dumped = booster.dump_model()["tree_info"]
        trees += [boosted_tree(tree["tree_structure"], columns, marks) for tree in dumped]
        sample.append(
            np.asarray(booster.predict(export_sample(examples).rows[:, columns], raw_score=True))
        )
    return Fitted(Trees(trees), held_out, np.column_stack(sample))


def _tree_columns(inputs: AdultInputs, stays: int) -> NDArray[np.intp]:
    at = inputs.layout
    if stays >= _STAYS_FOR_TREES_ON_EVERY_COLUMN:
        return np.arange(len(inputs.columns))
    broad = np.flatnonzero([signal.broad for signal in inputs.vocabulary.signals])
    columns: NDArray[np.intp] = np.r_[
        at.context,
        at.counts,
        at.recency.start + broad,
        at.current.start + broad,
        at.value,
        at.change,
    ]
    return columns
