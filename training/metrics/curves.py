"""The standard curves of a yes-or-no prediction, one line for each model."""

from collections.abc import Mapping

import numpy as np
from scipy.stats import beta

from training.metrics.binary import Scored
from training.metrics.bootstrap import Floats, divide
from training.metrics.plots import GUIDE, line_styles, new_axes, plot_of
from training.metrics.report_items import Plot

_POINTS = 200


def roc_plot(models: Mapping[str, Scored], title: str = "ROC curve", caption: str = "") -> Plot:
    axes = new_axes("False positive rate", "Sensitivity")
    axes.plot([0, 1], [0, 1], **GUIDE)
    for name, style in line_styles(list(models)).items():
        found, false = (np.append(0, side.cumsum()) for side in models[name].counts_by_level())
        axes.plot(*_thinned(divide(false, false[-1]), divide(found, found[-1])), **style)
    axes.set(xlim=(0, 1), ylim=(0, 1.01))
    return plot_of(axes, title, caption)


def precision_recall_plot(
    models: Mapping[str, Scored], title: str = "Precision and recall", caption: str = ""
) -> Plot:
    axes = new_axes("Recall", "Precision")
    for name, style in line_styles(list(models)).items():
        positives, negatives = models[name].counts_by_level()
        found, flagged = (c.cumsum()[positives > 0] for c in (positives, positives + negatives))
        recall, precision = _thinned(divide(found, positives.sum()), divide(found, flagged))
        # Steps, since precision does not run straight between two thresholds.
        if len(recall):
            axes.step([0, *recall], [precision[0], *precision], where="pre", **style)
    axes.set(xlim=(0, 1), ylim=(0, 1.01))
    return plot_of(axes, title, caption)


def jeffreys(outcomes: Floats, rows: Floats) -> tuple[Floats, Floats]:
    """The 95% interval of a proportion."""
    low, high = (beta.ppf(q, outcomes + 0.5, rows - outcomes + 0.5) for q in (0.025, 0.975))
    return np.where(outcomes == 0, 0.0, low), np.where(outcomes == rows, 1.0, high)


def calibration_plot(
    models: Mapping[str, Scored], title: str = "Calibration", caption: str = ""
) -> Plot:
    axes = new_axes("Predicted probability", "Observed share")
    reach = 0.01
    for name, style in line_styles(list(models)).items():
        rows = models[name]
        bins = np.unique(rows.calibration_bins(), return_inverse=True)[1]
        size, outcomes, expected = (
            np.bincount(bins, weights).astype(float) for weights in (None, rows.labels, rows.scores)
        )
        low, high = jeffreys(outcomes, size)
        axes.plot(expected / size, outcomes / size, marker="o", markersize=3, **style)
        axes.vlines(expected / size, low, high, color=style["color"], linewidth=0.8)
        reach = max([reach, *high, *(expected / size)])
    axes.plot([0, 1], [0, 1], **GUIDE)
    axes.set(xlim=(0, min(reach * 1.05, 1)), ylim=(0, min(reach * 1.05, 1)))
    note = "Tenths of the predictions, with 95% Jeffreys intervals that take rows as independent."
    return plot_of(axes, title, f"{caption} {note}".strip())


def net_benefit(rows: Scored, thresholds: Floats) -> Floats:
    """True positives a row, less the false ones weighted by the odds of the threshold."""
    true, false = (
        len(scores) - np.searchsorted(np.sort(scores), thresholds)
        for scores in (rows.scores[rows.labels], rows.scores[~rows.labels])
    )
    return divide(true - false * thresholds / (1 - thresholds), len(rows.labels))


def decision_plot(
    models: Mapping[str, Scored], title: str = "Decision curve", caption: str = ""
) -> Plot:
    axes = new_axes("Threshold probability", "Net benefit")
    thresholds = np.linspace(0.01, 0.8, 80)
    for name, style in line_styles(list(models)).items():
        axes.plot(thresholds, net_benefit(models[name], thresholds), **style)
    labels = next(iter(models.values())).labels
    prevalence = labels.sum() / max(len(labels), 1)
    act_on_all = prevalence - (1 - prevalence) * thresholds / (1 - thresholds)
    axes.plot(thresholds, act_on_all, "--", label="act on all", color=GUIDE["color"], linewidth=0.8)
    axes.axhline(0, label="act on none", **GUIDE)
    top = max(prevalence, 0.01)
    axes.set(xlim=(0, 0.8), ylim=(-0.2 * top, 1.1 * top))
    return plot_of(axes, title, caption)


def _thinned(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """Points spread evenly along the curve."""
    if len(x) <= _POINTS:
        return x, y
    length = np.append(0, np.nan_to_num(np.hypot(np.diff(x), np.diff(y))).cumsum())
    kept = np.unique(np.searchsorted(length, np.linspace(0, length[-1], _POINTS)))
    return x[kept], y[kept]
