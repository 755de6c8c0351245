"""Training the medications model into a bundle's folder."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression

from app.models.manifest import Estimate
from app.tasks.medications.ranker import TASK
from training.dataset.cohort import Cohort
from training.metrics.bootstrap import Bootstrap, estimates
from training.metrics.exhibits import Evaluation
from training.options import Options
from training.tasks.medications.evaluation import evaluate
from training.tasks.medications.graphs import Calibration, write_model
from training.tasks.medications.learning import Learned, learn
from training.tasks.medications.model import ServedLearner
from training.tasks.medications.network import Network
from training.tasks.medications.scoring import Marker, Marks
from training.tasks.medications.survey import Survey, survey
from training.tasks.medications.weights import Pretrained
from training.tasks.trainer import Fold, Trained, folds_with_model

METHOD = (
    "An LSTM over order events, with each drug's own history and recency, predicting the drugs "
    "of the next 10 minutes. Probabilities are calibrated on validation patients."
)
# Fewer validation orders than this would add more error than a calibration removes.
_LEAST_CALIBRATION_ORDERS = 500


class MedicationsTrainer:
    def train(self, cohort: Cohort, folder: Path, options: Options) -> Trained:
        pretrained = Pretrained.read(options.start_from)
        found = survey(cohort, pretrained.vocabulary if pretrained else None)
        learner = ServedLearner(found, pretrained)
        learned = learn(learner, found, options)
        calibration = _calibration(learner, learned)
        write_model(learned.model, found.vocabulary, calibration, folder)
        ages = " and ".join(found.vocabulary.age_groups).capitalize()
        return Trained(
            patients=len(found.cohort),
            population=f"{ages} in hospital, the emergency visit included.",
            method=METHOD,
            metrics=_validation_figures(learner, learned, found, options.seed),
            details={
                "order_events": found.events,
                "drugs": len(found.vocabulary.drugs),
                "other_items": len(found.vocabulary.items),
                "lstm_units": learned.model.shape.units,
                "epochs": learned.epochs,
                "validation_patients": len(learned.validation),
                "started_from": pretrained.version if pretrained else "random weights",
            },
            parent=TASK if pretrained else None,
        )

    def evaluate(self, folds: Sequence[Fold], options: Options) -> Evaluation:
        return evaluate(folds_with_model(folds, TASK), options)


def _calibration(learner: ServedLearner, learned: Learned[Network]) -> Calibration:
    with torch.no_grad():
        pieces = map(learner.opening_pieces, learned.validation)
        outputs = [learner.outputs(learned.validated, piece) for piece in pieces]
    logits, labels = (
        torch.cat(side).flatten().double().numpy() for side in zip(*outputs, strict=True)
    )
    if min(labels.sum(), len(labels) - labels.sum()) < _LEAST_CALIBRATION_ORDERS:
        return Calibration()
    line = LogisticRegression(solver="newton-cholesky").fit(logits[:, None], labels)
    slope, intercept = np.round([line.coef_.item(), line.intercept_.item()], 3).tolist()
    return Calibration(slope, intercept) if slope > 0 else Calibration()


def _validation_figures(
    learner: ServedLearner, learned: Learned[Network], found: Survey, seed: int
) -> dict[str, Estimate]:
    marks = [
        Marker(timeline, number, found.cohort.site.lexicon).of_scores(
            learner.probabilities(learned.validated, timeline), found.vocabulary.drugs
        )
        for number, timeline in enumerate(learned.validation)
    ]
    return estimates(Marks.joined(marks).figures(Bootstrap(len(marks), seed)))
