"""Figures as inline SVG. The same data gives the same bytes, and labels stay text."""

import io
import re
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import NullFormatter
from numpy.typing import ArrayLike, NDArray

from training.metrics.report_items import SERVED, Plot

SERVED_COLOUR = "#0b5cad"
GUIDE: dict[str, Any] = {"color": "#777777", "linewidth": 0.8, "linestyle": ":"}
# Okabe and Ito's colours, which readers with colour blindness can tell apart.
_COLOURS = ("#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#555555")
_SAVING: dict[Any, Any] = {"svg.fonttype": "none", "text.parse_math": False}
_SHAP_FEATURES = 15
_SHAP_ROWS = 120
_SHAP_SHADES = (
    ("low", "#1f77b4"),
    ("middle", "#b9a3c9"),
    ("high", "#d62750"),
    ("missing", "#333333"),
)


def new_axes(x_label: str = "", y_label: str = "", height: float = 3.7, width: float = 5) -> Axes:
    """Axes in the report's style, for `plot_of(axes, ...)`. Sizes are in inches."""
    axes = Figure(figsize=(width, height), layout="constrained").add_subplot()
    axes.set(xlabel=x_label, ylabel=y_label, axisbelow=True)
    axes.spines[["top", "right"]].set_visible(False)
    axes.tick_params(labelsize=9)
    axes.grid(color="#e8e8e8", linewidth=0.6)
    return axes


def line_styles(names: Sequence[str]) -> dict[str, dict[str, Any]]:
    """The served model stands out; the others take colours in their order."""
    others = [name for name in names if name != SERVED]
    styles: dict[str, dict[str, Any]] = {
        name: {"color": _COLOURS[at % len(_COLOURS)], "linewidth": 1.2}
        for at, name in enumerate(others)
    }
    styles[SERVED] = {"color": SERVED_COLOUR, "linewidth": 2.2, "zorder": 3}
    return {name: styles[name] | {"label": name} for name in names}


def plot_of(drawing: Figure | Axes, title: str, caption: str = "") -> Plot:
    """Any matplotlib figure, or the figure of these axes, with a legend for its labelled lines."""
    figure = drawing if isinstance(drawing, Figure) else drawing.get_figure(root=True)
    assert figure is not None
    for axes in figure.axes:
        _finish(axes)
    for text in figure.findobj(Text):
        text.set_parse_math(False)
    svg = io.StringIO()
    with (
        matplotlib.rc_context(_SAVING | {"svg.hashsalt": title}),
        warnings.catch_warnings(),
    ):
        # The browser draws the text, with its own fonts.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        unsigned = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        figure.savefig(svg, format="svg", metadata=unsigned)
    return Plot(title, _compact(svg.getvalue()), caption)


def line_plot(
    title: str,
    lines: Mapping[str, tuple[ArrayLike, ArrayLike]],
    x_label: str,
    y_label: str,
    caption: str = "",
) -> Plot:
    """One line for each name, from its x and y values."""
    axes = new_axes(x_label, y_label)
    for name, style in line_styles(list(lines)).items():
        x, y = lines[name]
        axes.plot(x, y, marker="o" if np.size(x) <= 12 else "", markersize=3, **style)
    return plot_of(axes, title, caption)


def shap_summary(
    title: str, effects: ArrayLike, values: ArrayLike, features: Sequence[str], caption: str = ""
) -> Plot:
    """From (row, feature) SHAP values, and the features' own values with NaN for missing."""
    shap, inputs = np.asarray(effects, float), np.asarray(values, float)
    strongest = np.argsort(-np.abs(shap).sum(axis=0), kind="stable")[:_SHAP_FEATURES][::-1]
    random = np.random.default_rng(0)
    shown = random.permutation(len(shap))[:_SHAP_ROWS]
    x = shap[np.ix_(shown, strongest)]
    y = np.arange(len(strongest)) + random.uniform(-0.28, 0.28, x.shape)
    shades = np.column_stack([_shades(inputs[shown, feature]) for feature in strongest])
    axes = new_axes("SHAP value", height=1.3 + 0.24 * len(strongest), width=7)
    axes.axvline(0, **GUIDE)
    for shade, (label, colour) in enumerate(_SHAP_SHADES):
        if (rows := shades == shade).any():
            # Dots as round-capped strokes of almost no length: one short path, not a tag for each.
            dots = (np.add.outer(x[rows], [0, 0, np.nan]), np.add.outer(y[rows], [0, 0.01, np.nan]))
            style: dict[str, Any] = {"linewidth": 3, "solid_capstyle": "round", "snap": False}
            axes.plot(*map(np.ravel, dots), color=colour, label=label, **style)
    axes.set_yticks(range(len(strongest)), [features[at][:48] for at in strongest])
    axes.legend(title="Value", frameon=False, fontsize=9, loc="upper left", bbox_to_anchor=(1, 1))
    return plot_of(axes, title, caption)


def _shades(values: NDArray[Any]) -> NDArray[np.intp]:
    known = np.sort(values[~np.isnan(values)])
    ranks = np.searchsorted(known, values) + np.searchsorted(known, values, side="right")
    thirds = np.minimum(3 * ranks // max(2 * len(known), 1), 2)
    if len(known) and known[0] < known[-1]:
        thirds = np.select([values == known[0], values == known[-1]], [0, 2], thirds)
    return np.where(np.isnan(values), 3, thirds)


def _finish(axes: Axes) -> None:
    if axes.get_legend() is None and axes.get_legend_handles_labels()[1]:
        axes.legend(frameon=False, fontsize=9)
    for axis in (axes.xaxis, axes.yaxis):
        # The default labels of a log axis are TeX, which is not typeset here.
        if axis.get_scale() == "log":
            axis.set_major_formatter("{x:g}")
            axis.set_minor_formatter(NullFormatter())


def _compact(svg: str) -> str:
    svg = re.sub(r"<style.*?</style>", "", svg[svg.index("<svg") :], count=1, flags=re.DOTALL)
    return re.sub(r">\s+<", "><", re.sub(r"<[^>]+>", lambda tag: _compact_tag(tag[0]), svg)).strip()


def _compact_tag(tag: str) -> str:
    # Groups are numbered from one in each figure, and a page holds many figures.
    tag = re.sub(r'^<g id="[^"]*"', "<g", tag)
    tag = re.sub(r"'DejaVu Sans'[^;\"]*", "sans-serif", tag)
    return re.sub(r"(\.\d\d)\d+", r"\1", re.sub(r"\s+", " ", tag))
