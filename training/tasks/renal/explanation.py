"""SHAP values of the served graph."""

import warnings

import numpy as np

from app.tasks.renal.risk import Matrix, RiskModel
from training.metrics.exhibits import Plot
from training.metrics.plots import shap_summary

_EXPLAINED, _BACKGROUND, _COALITIONS = 120, 20, 400


def shap_values(model: RiskModel, rows: Matrix, background: Matrix, seed: int) -> Matrix:
    """Kernel SHAP for the risk of any dose: a row's values add up to its risk less the mean."""
    with warnings.catch_warnings():
        # shap's plotting code, which is not used here, warns of matplotlib's deprecations.
        warnings.simplefilter("ignore")
        import shap

    explainer = shap.KernelExplainer(lambda x: model.probabilities(x)[:, 0], background)
    # shap draws its coalitions from numpy's global generator.
    state = np.random.get_state()
    np.random.seed(seed)
    try:
        samples = max(_COALITIONS, 4 * rows.shape[1])
        values = explainer.shap_values(rows, nsamples=samples, l1_reg=False, silent=True)
    finally:
        np.random.set_state(state)
    return np.asarray(values, np.float32)


def shap_plot(model: RiskModel, features: Matrix, seed: int) -> Plot:
    shuffled = features[np.random.default_rng(seed).permutation(len(features))]
    rows = shuffled[:_EXPLAINED]
    values = shap_values(model, rows, shuffled[-_BACKGROUND:], seed)
    caption = f"Change in the risk of any inappropriate dose, for {len(rows)} test admissions."
    return shap_summary("What drives the risk", values, rows, model.inputs.names, caption)
