"""How well scores foretell a yes-or-no outcome, pooled over rows."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from training.metrics.bootstrap import Bootstrap, BootstrapSamples, Floats, divide

CALIBRATION_BINS = 10
_RESAMPLED_THRESHOLDS = 500


class Scored:
    """One model's rows: what happened, the score it gave, and the number of the patient."""

    def __init__(self, labels: ArrayLike, scores: ArrayLike, patient: ArrayLike) -> None:
        self.labels: NDArray[np.bool_] = np.asarray(labels, bool).ravel()
        self.scores: NDArray[Any] = np.asarray(scores).ravel()
        self.patient: NDArray[np.int32] = np.asarray(patient, np.int32).ravel()
        if not len(self.labels) == len(self.scores) == len(self.patient):
            raise ValueError("labels, scores and patients differ in length")
        if np.isnan(self.scores).any():
            raise ValueError("a score is NaN")

    def where(self, rows: ArrayLike) -> "Scored":
        kept = np.asarray(rows, bool)
        if kept.all():
            return self
        return Scored(self.labels[kept], self.scores[kept], self.patient[kept])

    @cached_property
    def levels(self) -> NDArray[np.intp]:
        """Each row's place from the top: odd when tied with an outcome's score, else even."""
        thresholds = np.append(np.unique(self.scores[self.labels]), np.inf)
        above = np.searchsorted(thresholds, self.scores)
        tied = thresholds[above] == self.scores
        return np.asarray(2 * (len(thresholds) - 1 - above) - tied)

    def counts_by_level(self) -> tuple[Floats, Floats]:
        """The rows with, and without, the outcome; highest scores first."""
        positives = np.bincount(self.levels, self.labels, 1).astype(float)
        return positives, np.bincount(self.levels, minlength=1) - positives

    def calibration_bins(self) -> NDArray[np.intp]:
        """Tenths of the rows by score; equal scores share a bin."""
        if not len(self.scores):
            return np.zeros(0, np.intp)
        edges = np.quantile(self.scores, np.arange(1, CALIBRATION_BINS) / CALIBRATION_BINS)
        return np.searchsorted(edges, self.scores)


def discrimination(bootstrap: Bootstrap, rows: Scored) -> dict[str, BootstrapSamples]:
    """`auroc` and `auprc` (average precision).

    The figures are exact. Past 500 distinct outcome scores, their spread is that of the same
    figures on 500 thresholds, so that a resample's cost does not grow with the rows.
    """
    rows = _of_members(bootstrap, rows)
    positives, negatives = rows.counts_by_level()
    exact = _areas(positives[:, None], negatives[:, None])
    groups = _coarsened(positives, negatives)[rows.levels]
    size = int(groups.max(initial=0)) + 1
    resampled = _areas(
        *(
            bootstrap.totals(_patient_table(bootstrap, size, groups[side], rows.patient[side]))
            for side in (rows.labels, ~rows.labels)
        )
    )
    return {
        name: BootstrapSamples(np.clip(samples - samples[0] + exact[name][0], 0, 1))
        for name, samples in resampled.items()
    }


def brier(bootstrap: Bootstrap, rows: Scored) -> BootstrapSamples:
    return bootstrap.mean((rows.scores.astype(float) - rows.labels) ** 2, rows.patient)


def calibration_error(bootstrap: Bootstrap, rows: Scored) -> BootstrapSamples:
    """The mean gap between predicted and observed, over tenths of the rows."""
    rows = _of_members(bootstrap, rows)
    bins, excess = rows.calibration_bins(), rows.scores.astype(float) - rows.labels
    gaps = bootstrap.totals(_patient_table(bootstrap, CALIBRATION_BINS, bins, rows.patient, excess))
    counts = bootstrap.totals(np.bincount(rows.patient, minlength=bootstrap.patients)[None])
    return BootstrapSamples(divide(np.abs(gaps).sum(axis=0), counts[0]))


def probability_measures(bootstrap: Bootstrap, rows: Scored) -> dict[str, BootstrapSamples]:
    """`auroc`, `auprc`, `brier` and `calibration_error`."""
    return discrimination(bootstrap, rows) | {
        "brier": brier(bootstrap, rows),
        "calibration_error": calibration_error(bootstrap, rows),
    }


def _of_members(bootstrap: Bootstrap, rows: Scored) -> Scored:
    return rows.where(bootstrap.members[rows.patient])


def _coarsened(positives: Floats, negatives: Floats) -> NDArray[np.intp]:
    """A group for each level: runs that hold about the same share of the outcomes."""
    if len(positives) <= 2 * _RESAMPLED_THRESHOLDS + 1:
        return np.arange(len(positives))
    steps = np.zeros(len(positives), np.intp)
    for counts in (positives, negatives):
        share = np.cumsum(counts) / max(counts.sum(), 1)
        steps += np.ceil(share * _RESAMPLED_THRESHOLDS / 2).astype(np.intp)
    return steps


def _patient_table(
    bootstrap: Bootstrap,
    size: int,
    groups: NDArray[Any],
    patient: NDArray[Any],
    values: Floats | None = None,
) -> Any:
    """A sparse (group, patient) table of the rows' counts, or of their values' sums."""
    shape = (size, bootstrap.patients)
    if size * bootstrap.patients <= len(groups):
        cells = np.bincount(groups * shape[1] + patient, values, shape[0] * shape[1])
        return sparse.csr_array(cells.reshape(shape).astype(float))
    weights = np.ones(len(groups)) if values is None else values
    return sparse.csr_array((weights, (groups, patient)), shape=shape)


def _areas(positives: Floats, negatives: Floats) -> dict[str, Floats]:
    """From (level, draw) counts, highest scores first."""
    found, flagged = positives.cumsum(axis=0), (positives + negatives).cumsum(axis=0)
    ordered_pairs = (negatives * (found - positives / 2)).sum(axis=0)
    precisions = (positives * found / np.maximum(flagged, 1)).sum(axis=0)
    return {
        "auroc": divide(ordered_pairs, found[-1] * negatives.sum(axis=0)),
        "auprc": divide(precisions, found[-1]),
    }
