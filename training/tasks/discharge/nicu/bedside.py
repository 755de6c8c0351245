"""Drawing the paper's rule of thumb: a small tree on oral feeds and weight."""

from collections.abc import Mapping
from itertools import count
from typing import Any

import numpy as np

from app.models.manifest import Estimate
from app.tasks.discharge.nicu.inputs import position_of
from training.metrics.exhibits import Plot
from training.metrics.plots import GUIDE, SERVED_COLOUR, new_axes, plot_of

BEDSIDE_DAYS = 4
BEDSIDE_COLUMNS = [position_of("oral_percent"), position_of("weight")]
_QUESTIONS = ("Oral feeds\nover {:.0f}%?", "Weight\nover {:.2f} kg?")
_NOT_RECORDED = ("Feeds not\nrecorded?", "Weight not\nrecorded?")
_CENTRED: dict[str, Any] = {"ha": "center", "va": "center", "fontsize": 9}


def bedside_plot(fitted: Any, figures: Mapping[str, Estimate]) -> Plot:
    tree, axes, places = fitted.tree_, new_axes(width=7, height=3.8), count()

    def draw(node: int, depth: int) -> float:
        """Returns where the node lies across the page."""
        if tree.children_left[node] < 0:
            x, box = next(places), {"boxstyle": "round", "color": SERVED_COLOUR}
            axes.text(x, -depth, f"{tree.value[node, 0, 0]:.0%}", c="white", bbox=box, **_CENTRED)
            return x
        sides = [draw(side[node], depth + 1) for side in (tree.children_left, tree.children_right)]
        middle, feature, threshold = sum(sides) / 2, tree.feature[node], tree.threshold[node]
        for side, answer in zip(sides, ("no", "yes"), strict=True):
            axes.plot([middle, side], [-depth, -depth - 1], color=GUIDE["color"], linewidth=0.8)
            axes.text((middle + side) / 2, -depth - 0.55, answer, backgroundcolor="w", **_CENTRED)
        question = (_QUESTIONS if np.isfinite(threshold) else _NOT_RECORDED)[feature]
        box = {"boxstyle": "round", "facecolor": "white", "edgecolor": SERVED_COLOUR}
        axes.text(middle, -depth, question.format(threshold), bbox=box, **_CENTRED)
        return middle

    draw(0, 0)
    axes.set(xlim=(-0.7, tree.n_leaves - 0.3), ylim=(-tree.max_depth - 0.3, 0.4))
    axes.set_axis_off()
    measured = ", ".join(f"{name} {figure.value:.3f}" for name, figure in figures.items())
    return plot_of(
        axes,
        f"The bedside tree: chance of going home within {BEDSIDE_DAYS} days",
        f"The first fold's tree. Over all folds' test infants who went home: {measured}.",
    )
