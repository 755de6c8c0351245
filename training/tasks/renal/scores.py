"""The figures of the risk model, at each threshold."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from app.tasks.renal.risk import THRESHOLDS
from training.metrics.binary import Scored, probability_measures
from training.metrics.bootstrap import Bootstrap, BootstrapSamples
from training.tasks.renal.admissions import Admission, labels_of, patients_of
from training.tasks.trainer import NotEnoughData

FEWEST_ADMISSIONS = 150
FEWEST_OUTCOMES = 30


def require_enough(admissions: Sequence[Admission]) -> None:
    outcomes = int(labels_of(admissions)[:, 0].sum())
    fewer = min(outcomes, len(admissions) - outcomes)
    if len(admissions) < FEWEST_ADMISSIONS or fewer < FEWEST_OUTCOMES:
        raise NotEnoughData(
            f"{len(admissions)} adult admissions with an eGFR of 30 or less and charted doses "
            f"were found to fit on, {outcomes} with an inappropriate dose; it needs "
            f"{FEWEST_ADMISSIONS}, of which {FEWEST_OUTCOMES} with and {FEWEST_OUTCOMES} without"
        )


def by_threshold(admissions: Sequence[Admission], probabilities: ArrayLike) -> dict[str, Scored]:
    labels, patients, scores = (
        labels_of(admissions),
        patients_of(admissions),
        np.asarray(probabilities),
    )
    return {name: Scored(labels[:, k], scores[:, k], patients) for k, name in enumerate(THRESHOLDS)}


def figures_of(bootstrap: Bootstrap, scored: dict[str, Scored]) -> dict[str, BootstrapSamples]:
    """`auroc` is for any inappropriate dose, `auroc_1_per_day` for one a day, and so on."""
    return {
        metric if threshold == "any" else f"{metric}_{threshold}": draws
        for threshold, rows in scored.items()
        for metric, draws in probability_measures(bootstrap, rows).items()
    }
