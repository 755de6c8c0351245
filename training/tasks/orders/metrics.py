"""Metrics for rankings of many outputs at many order events, with each patient counted once.

They are computed for every patient in every epoch, where scikit-learn's input checks would cost
more than the arithmetic. The tests compare them with its values.
"""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from training.metrics.binary import Scored
from training.metrics.bootstrap import Bootstrap, BootstrapSamples, Floats, divide
from training.metrics.report_items import SERVED, Cell, Table
from training.metrics.subgroups import group_row

Labels = NDArray[np.bool_]
Scores = NDArray[np.floating[Any]]

_MOST_SAMPLED = 300_000
_LOG_ODDS = np.linspace(8, -10, 361)
_THRESHOLDS = 1 / (1 + np.exp(-_LOG_ODDS))


def average_precision(labels: Labels, scores: Scores, unranked: int = 0) -> float:
    """`unranked` counts outcomes that have no score. They are misses. Tied scores rank together."""
    outcomes = np.sort(scores[labels])
    if not len(outcomes) + unranked:
        return np.nan
    flagged = scores.size - np.sort(scores, axis=None).searchsorted(outcomes)
    found = len(outcomes) - outcomes.searchsorted(outcomes)
    return float((found / flagged).sum() / (len(outcomes) + unranked))


def auroc(labels: Labels, scores: Scores) -> float:
    outcomes, others = scores[labels], np.sort(scores[~labels])
    below = others.searchsorted(outcomes) + others.searchsorted(outcomes, side="right")
    return float(divide(below.sum() / 2, len(outcomes) * len(others)))


def at_top(labels: Labels, scores: Scores, count: int, unranked: int = 0) -> dict[str, float]:
    best = np.argsort(-scores, axis=1, kind="stable")[:, :count]
    hits = np.take_along_axis(labels, best, axis=1).sum()
    return {
        f"precision_at_{count}": float(divide(hits, best.size)),
        f"recall_at_{count}": float(divide(hits, labels.sum() + unranked)),
    }


class PatientMetrics:
    """Each model's figures for each patient, and an equal sample of every patient's predictions."""

    def __init__(self, patients: int, seed: int) -> None:
        self._patients = patients
        self._random = np.random.default_rng(seed)
        self._figures: defaultdict[str, dict[str, Floats]] = defaultdict(dict)
        self._samples: defaultdict[str, list[tuple[Labels, Scores, NDArray[Any]]]] = defaultdict(
            list
        )

    def add(self, patient: int, model: str, figures: Mapping[str, float]) -> None:
        for name, value in figures.items():
            if name not in self._figures[model]:
                self._figures[model][name] = np.full(self._patients, np.nan)
            self._figures[model][name][patient] = value

    def sample(self, patient: int, labels: Labels, scores: Mapping[str, Scores]) -> None:
        cells = self._random.integers(labels.size, size=max(_MOST_SAMPLED // self._patients, 10))
        for model, own in scores.items():
            self._samples[model].append(
                (labels.flat[cells], own.flat[cells], np.full(len(cells), patient))
            )

    def means(self, bootstrap: Bootstrap) -> dict[str, dict[str, BootstrapSamples]]:
        return {
            model: {
                name: bootstrap.mean(values[: bootstrap.patients])
                for name, values in figures.items()
            }
            for model, figures in self._figures.items()
        }

    def table(self, title: str, bootstrap: Bootstrap, caption: str) -> Table:
        """A row for each figure that some patient has, and a column for each model."""
        means = self.means(bootstrap)
        rows: list[list[Cell]] = []
        for name, values in self._figures.get(SERVED, {}).items():
            if patients := int(np.isfinite(values).sum()):
                found = [own[name].estimate() if name in own else None for own in means.values()]
                rows.append(group_row(name, patients, found))
        return Table(title, ["", "Patients", *means], rows, caption)

    def samples(self) -> dict[str, Scored]:
        return {
            model: Scored(*map(np.concatenate, zip(*parts, strict=True)))
            for model, parts in self._samples.items()
        }


class MatchedRecall:
    """Compares rankings with a fixed list, such as a whole order set, at the list's recall."""

    def __init__(self, patients: int) -> None:
        self._list = np.zeros((3, patients))
        self._cuts: defaultdict[str, NDArray[np.float32]] = defaultdict(
            lambda: np.zeros((2, len(_THRESHOLDS) + 2, patients), np.float32)
        )

    def add(
        self,
        patient: int,
        labels: Labels,
        listed: Labels,
        scores: Mapping[str, Scores],
        unranked: int,
    ) -> None:
        rows = len(labels)
        counts = (labels & listed).sum(), listed.sum(), labels.sum() + unranked
        self._list[:, patient] = np.array(counts) / rows
        for model, own in scores.items():
            for side, values in enumerate((own[labels], own.ravel())):
                above = len(values) - np.sort(values).searchsorted(_THRESHOLDS)
                self._cuts[model][side, :, patient] = np.array([0, *above, len(values)]) / rows

    def figures(
        self, bootstrap: Bootstrap, list_name: str, suffix: str
    ) -> dict[str, dict[str, BootstrapSamples]]:
        if not self._cuts:
            return {}
        hits, listed, outcomes = bootstrap.totals(self._list[:, : bootstrap.patients])
        precisions = {list_name: divide(hits, listed)}
        for model, cuts in self._cuts.items():
            found, flagged = (bootstrap.totals(side[:, : bootstrap.patients]).T for side in cuts)
            precisions[model] = divide(hits, list(map(np.interp, hits, found, flagged)))
        figures = {
            model: {f"precision_{suffix}": BootstrapSamples(p)} for model, p in precisions.items()
        }
        figures[list_name][f"recall_{suffix}"] = BootstrapSamples(divide(hits, outcomes))
        return figures
