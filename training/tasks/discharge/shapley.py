"""SHAP values of the served graph, estimated by sampling orders of its features."""

import numpy as np
from scipy.special import logit

from app.tasks.discharge.model import EXPLAINED_HORIZON, DischargeModel
from training.metrics.exhibits import Plot
from training.metrics.plots import shap_summary
from training.tasks.discharge.examples import Examples, Floats

_ROWS = 120
_FEATURES = 15
_ORDERS = 12


def shapley_plot(model: DischargeModel, examples: Examples, seed: int) -> Plot:
    random = np.random.default_rng(seed)
    sample = examples[random.permutation(len(examples.rows))[:_ROWS]]
    rows, hours = sample.rows, sample.outcomes.hour
    strongest = np.argsort(-np.abs(model.score_rows(rows, hours).effects).sum(axis=0))[:_FEATURES]
    # All the other features move together, as one more player.
    players = [*strongest, np.setdiff1d(np.arange(rows.shape[1]), strongest)]

    def log_odds(mixed: np.ndarray) -> Floats:
        within = model.score_rows(mixed, hours).within[:, EXPLAINED_HORIZON - 1]
        return np.asarray(logit(np.clip(within.astype(float), 1e-6, 1 - 1e-6)))

    values = np.zeros((len(rows), len(players)))
    for _ in range(_ORDERS):
        mixed = rows[random.permutation(len(rows))]
        before = log_odds(mixed)
        for player in random.permutation(len(players)):
            mixed[:, players[player]] = rows[:, players[player]]
            after = log_odds(mixed)
            values[:, player] += (after - before) / _ORDERS
            before = after
    return shap_summary(
        "What moves the forecast",
        values[:, :-1],
        rows[:, strongest],
        [model.inputs.columns[column].label for column in strongest],
        f"SHAP values for the log odds of discharge within {EXPLAINED_HORIZON} days, estimated "
        f"from {_ORDERS} orders of the features on {len(rows)} test rows of the first fold.",
    )
