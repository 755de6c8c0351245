"""From a model's scores and the hour to the chance of the event by each of the next days.

Each day has a hazard, the chance of the event given that it has not yet come. Their running product
cannot fall with the horizon. An open stay counts only for the days it was seen through.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit

from training.metrics.bootstrap import Floats
from training.modeling.survival.examples import SurvivalOutcomes

HARMONICS = 2 * np.pi / 24 * np.array([1.0, 2.0])

# In rows' worth of evidence. Rows of one stay say much the same, so it is more than it looks.
_SHRINKAGE = 10.0
_LOOSE = 0.5


@dataclass(frozen=True)
class Hazards:
    """A logistic model of each day's hazard."""

    weights: Floats
    """By term and day. The terms are the scores, then the clock."""
    intercepts: Floats
    ceilings: Floats
    """The highest hazard of each day, since even the readiest patients often wait."""

    def within(self, scores: Floats, hours: Floats) -> Floats:
        logits = np.hstack([scores, _clock(hours)]) @ self.weights + self.intercepts
        within: Floats = 1 - np.cumprod(1 - self.ceilings * expit(logits), axis=1)
        return within

    def attribution_weights(self, scores: Floats, hours: Floats, horizon: int) -> Floats:
        """The least-squares slope of that horizon's log odds on each score."""
        within = self.within(scores, hours)[:, horizon - 1]
        terms = np.hstack([scores, _clock(hours), np.ones((len(hours), 1))])
        slopes: Floats = np.linalg.lstsq(terms, logit(np.clip(within, 1e-9, 1 - 1e-9)))[0]
        return slopes[: scores.shape[1]]


def _clock(hours: Floats) -> Floats:
    angles = np.outer(hours, HARMONICS)
    return np.hstack([np.sin(angles), np.cos(angles)])


def fit_hazards(scores: Floats, outcomes: SurvivalOutcomes, longest: int) -> Hazards:
    """`scores` must come from models that did not see these patients."""
    days = range(1, longest + 1)
    # How a weight may vary from day to day: not at all, with the log of the day, or on the first.
    shapes = np.stack([np.ones(longest), np.log(days) - np.log(3), np.eye(longest)[0]])
    came = outcomes.within(days)
    at_risk = outcomes.known(days) & ~outcomes.within([day - 1 for day in days])
    terms = np.hstack([scores, _clock(outcomes.hour)])
    centre, spread = terms.mean(axis=0), terms.std(axis=0) + 0.01
    design = (terms - centre) / spread
    base_rate = np.log((came[at_risk].sum() + 1) / ((~came[at_risk]).sum() + 1))
    # Each day's intercept, then by shape the ceilings and each term's weights.
    loose = longest + len(shapes)
    shrinkage = np.append(np.full(loose, _LOOSE), np.full(len(spread) * len(shapes), _SHRINKAGE))

    def unpack(flat: Floats) -> tuple[Floats, Floats, Floats]:
        by_day = flat[longest:].reshape(-1, len(shapes)) @ shapes
        return by_day[1:], flat[:longest] + base_rate, expit(by_day[0])

    def loss(flat: Floats) -> tuple[float, Floats]:
        weights, intercepts, ceilings = unpack(flat)
        readiness = expit(design @ weights + intercepts)
        hazards = np.clip(ceilings * readiness, 1e-12, 1 - 1e-12)
        total = -np.log(np.where(came, hazards, 1 - hazards)[at_risk]).sum()
        excess = at_risk * (hazards - came) / (1 - hazards)
        errors = excess * (1 - readiness)
        by_day = np.vstack([excess.sum(axis=0) * (1 - ceilings), design.T @ errors])
        slope = np.append(errors.sum(axis=0), by_day @ shapes.T) + shrinkage * flat
        return (total + shrinkage @ flat**2 / 2) / len(design), slope / len(design)

    best = minimize(loss, np.zeros(len(shrinkage)), jac=True, method="L-BFGS-B", tol=1e-7).x
    weights, intercepts, ceilings = unpack(best)
    weights /= spread[:, None]
    return Hazards(weights, intercepts - centre @ weights, ceilings)
