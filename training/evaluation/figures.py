"""Figures as tables, for the console and the report alike."""

import math
from collections.abc import Mapping, Sequence

from rich.console import Console
from rich.table import Table as ConsoleTable
from rich.text import Text

from app.models.manifest import Estimate
from app.tasks.registry import model_specs
from training.metrics.report_items import SERVED, Cell, Evaluation, Table

ABSENT = "\N{EN DASH}"
_HEADLINES_SHOWN = 2


def number(value: float, scale: float | None = None) -> str:
    """Three decimals, or as many as suit `scale`, the largest figure that it stands beside."""
    size = abs(value) if scale is None else scale
    if 0 < size < 0.0001:
        return f"{value:.1e}"
    decimals = 0 if size >= 100 else 1 if size >= 10 else 4 if 0 < size < 0.01 else 3
    return f"{value:,.{decimals}f}"


def parts_of(estimate: Estimate) -> tuple[str, str]:
    """The value and its interval, to the same precision."""
    scale = max(abs(estimate.low), abs(estimate.high))
    value, low, high = (number(x, scale) for x in (estimate.value, estimate.low, estimate.high))
    return value, f"{low} to {high}"


def text_of(cell: Cell) -> str:
    if isinstance(cell, Estimate):
        return "{} ({})".format(*parts_of(cell))
    if isinstance(cell, float):
        return number(cell) if math.isfinite(cell) else ABSENT
    return ABSENT if cell is None else cell if isinstance(cell, str) else f"{cell:,}"


def served_first(by_model: Mapping[str, object]) -> list[str]:
    return sorted(by_model, key=lambda model: model != SERVED)


def metric_names(by_model: Mapping[str, Mapping[str, Estimate]]) -> list[str]:
    return list(dict.fromkeys(name for model in served_first(by_model) for name in by_model[model]))


def headline_metrics(model: str, names: Sequence[str]) -> list[str]:
    """Of the metrics that were measured, those that the model's task puts first."""
    spec = model_specs().get(model)
    ranked = [name for name in (spec.headline_metrics if spec else ()) if name in names]
    ranked += [name for name in names if name.startswith("auroc")]
    return list(dict.fromkeys(ranked or names))[:_HEADLINES_SHOWN]


def headline_table(task: str, evaluation: Evaluation) -> Table:
    metrics = evaluation.metrics
    names = headline_metrics(task, metric_names(metrics))
    rows: list[list[Cell]] = [
        [model, *map(metrics[model].get, names)]
        for model in served_first(metrics)
        if not metrics[model].keys().isdisjoint(names)
    ]
    return Table(task, ["Model", *names], rows)


def print_table(table: Table, console: Console) -> None:
    console.print(Text(table.title, "bold"))
    shown = ConsoleTable(box=None)
    for heading in table.header:
        shown.add_column(Text(heading), overflow="fold")
    for row in table.rows:
        shown.add_row(*(Text(text_of(cell)) for cell in row))
    # A log or a pipe has no edge to wrap at.
    (console if console.is_terminal else Console(file=console.file, width=1000)).print(shown)
    console.print(Text(f"{table.caption}\n" if table.caption else ""))
