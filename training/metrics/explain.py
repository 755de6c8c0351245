"""SHAP values of a served model, from shap's permutation explainer."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from training.metrics.bootstrap import Floats


def shap_values(
    predict: Callable[[NDArray[Any]], NDArray[Any]],
    rows: NDArray[Any],
    background: NDArray[Any],
    background_size: int,
    seed: int,
    groups: Sequence[NDArray[np.intp]] | None = None,
) -> Floats:
    """By row and group of columns. A row's values add up to its prediction less its background's.

    Each row is set against `background_size` rows drawn from `background`. By default each column
    is a group. A column that is in no group keeps the row's own value.
    """
    with warnings.catch_warnings():
        # shap's plotting code, which is not used here, warns of matplotlib's deprecations.
        warnings.simplefilter("ignore")
        import shap

    groups = list(np.arange(rows.shape[1])[:, None]) if groups is None else groups
    group_of = np.full(rows.shape[1], len(groups))
    for number, columns in enumerate(groups):
        group_of[columns] = number
    random = np.random.default_rng(seed)
    drawn = [random.permutation(len(background))[:background_size] for _ in rows]

    # shap is given each row's number once for each group, and the rows are put together here.
    def masker(kept: NDArray[np.bool_], numbers: NDArray[Any]) -> tuple[NDArray[Any]]:
        row = int(numbers[0])
        return (np.where(np.append(kept, True)[group_of], rows[row], background[drawn[row]]),)

    numbers = np.repeat(np.arange(len(rows))[:, None], len(groups), axis=1)
    # shap seeds and draws from numpy's global generator.
    state = np.random.get_state()
    try:
        explainer = shap.PermutationExplainer(predict, masker, seed=seed)
        # One order of the groups, forwards and backwards, is exact for interactions of two.
        evaluations = 2 * len(groups) + 1
        explained = explainer(numbers, max_evals=evaluations, batch_size=evaluations, silent=True)
    finally:
        np.random.set_state(state)
    return np.asarray(explained.values, float)
