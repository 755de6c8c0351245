"""Ridge regression, which adds up many weak signs and is the stronger learner on few patients."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import expit

from app.tasks.discharge.adult.features import CONTEXT, AdultInputs
from app.tasks.discharge.inputs import Matrix
from training.tasks.discharge.adult.targets import soon_and_later
from training.tasks.discharge.examples import Examples, Flags, Floats
from training.tasks.discharge.scorers import FADING, Linear
from training.tasks.discharge.stacking import ROWS_AT_ONCE, Fitted, export_sample

# Divided by the number of stays. Much the same value suits 200 stays and 1,000.
_RIDGE = 9.0
_USUAL_SPREAD = 0.3
# What the team is still ordering says more about leaving than what the tests showed.
_EMPHASIS = {
    "recent/": 1.5,
    "recency/order/": 1.6,
    "recency/drug/": 1.3,
    "value/": 0.5,
    "change/": 0.5,
}
_EARLY_PENALTY = 0.18
_STAY_COLUMN = [column.name for column in CONTEXT].index("stay_days")


def learn_ridge(inputs: AdultInputs, examples: Examples, folds: Sequence[Flags]) -> Fitted:
    stay, scaling = examples.outcomes.stay, _Scaling.of(inputs, examples.rows)
    targets, known = soon_and_later(examples.outcomes)
    # A long stay has many rows that say the same thing.
    weights = known / np.sqrt(np.bincount(stay)[stay, None])
    design = scaling.design(examples.rows)

    def fit(kept: Flags) -> Floats:
        strength = _RIDGE / len(np.unique(stay[kept]))
        return _ridge(design[kept], targets[kept], weights[kept], strength)

    held_out = np.zeros(targets.shape)
    for left_out in folds:
        held_out[left_out] = design[left_out].scores(fit(~left_out))
    slopes = fit(np.ones(len(stay), bool))
    always, early = np.hsplit(slopes * scaling.scale[:, None], 2)
    linear = Linear(scaling.low, scaling.high, scaling.centre, always, early, _STAY_COLUMN)
    return Fitted(linear, held_out, scaling.design(export_sample(examples).rows).scores(slopes))


@dataclass(frozen=True)
class _Design:
    """Scaled rows. They are centred only as they are multiplied, so that they stay sparse."""

    rows: sparse.csr_array
    centre: Floats
    early: Floats

    def __getitem__(self, kept: Flags) -> "_Design":
        return _Design(self.rows[kept], self.centre, self.early[kept])

    def scores(self, slopes: Floats) -> Floats:
        always, added = np.hsplit(self.rows @ slopes - self.centre @ slopes, 2)
        return np.asarray(always + self.early * added)

    def gradient(self, errors: Floats) -> Floats:
        both = np.hstack([errors, self.early * errors])
        return np.asarray(self.rows.T @ both - np.outer(self.centre, both.sum(axis=0)))


@dataclass(frozen=True)
class _Scaling:
    low: Floats
    high: Floats
    centre: Floats
    scale: Floats

    @classmethod
    def of(cls, inputs: AdultInputs, rows: Matrix) -> "_Scaling":
        sample, at = rows[:: max(len(rows) // 5000, 1)], inputs.layout
        typical = np.where(np.isnan(sample).all(axis=0), 0, sample).astype(float)
        low, high = np.zeros(rows.shape[1]), np.full(rows.shape[1], np.inf)
        measured = np.r_[at.context, at.value, at.change]
        low[measured], high[measured] = np.nanpercentile(typical[:, measured], [1, 99], axis=0)
        typical = np.clip(typical, low, high)
        centre, spread = np.nanmean(typical, axis=0), np.nanstd(typical, axis=0)
        # Rare signals are only partly standardised, so their weights stay small.
        scale = np.sqrt(_USUAL_SPREAD / (spread + 0.02))
        scale[measured] = _USUAL_SPREAD / np.where(spread > 1e-6, spread, np.inf)[measured]
        return cls(low, high, centre, scale * [_emphasis(c.name) for c in inputs.columns])

    def design(self, rows: Matrix) -> _Design:
        blocks, lengths = [], []
        for block in np.array_split(rows, len(rows) // ROWS_AT_ONCE + 1):
            clipped = np.clip(np.where(np.isnan(block), self.centre, block), self.low, self.high)
            blocks.append(sparse.csr_array(clipped * self.scale))
            lengths.append(clipped[:, [_STAY_COLUMN]])
        early = np.exp(-FADING * np.concatenate(lengths))
        return _Design(sparse.vstack(blocks, format="csr"), self.centre * self.scale, early)


def _emphasis(column: str) -> float:
    return next((factor for start, factor in _EMPHASIS.items() if column.startswith(start)), 1.0)


def _ridge(design: _Design, targets: Floats, weights: Floats, strength: float) -> Floats:
    """The slopes of a logistic regression on shares, which scikit-learn does not take."""
    weights, scores = weights / np.maximum(weights.sum(axis=0), 1e-9), targets.shape[1]
    penalty = strength * np.repeat([1, _EARLY_PENALTY], scores)

    def loss(flat: Floats) -> tuple[float, Floats]:
        slopes = flat[scores:].reshape(-1, 2 * scores)
        logits = design.scores(slopes) + flat[:scores]
        errors = weights * (expit(logits) - targets)
        total = (weights * (np.logaddexp(0, logits) - targets * logits)).sum()
        gradient = np.append(errors.sum(axis=0), design.gradient(errors) + penalty * slopes)
        return total + (penalty * slopes**2).sum() / 2, gradient

    start = np.zeros((2 * len(design.centre) + 1) * scores)
    best: Floats = minimize(loss, start, jac=True, method="L-BFGS-B", tol=1e-5).x
    return best[scores:].reshape(-1, 2 * scores)
