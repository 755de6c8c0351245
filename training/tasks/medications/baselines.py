"""What the served model is compared with, fitted on a fold's training patients."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import msgspec

from app.tasks.medications.bags import Floats
from training.dataset.cohort import Cohort, Timeline
from training.options import Options
from training.tasks.medications.counting import Frequency, OwnHistory
from training.tasks.medications.learning import MOST_VALIDATION_EVENTS, Learner, learn
from training.tasks.medications.model import ServedLearner
from training.tasks.medications.paper_models import LOGISTIC, PAPER_LSTM, PaperLearner
from training.tasks.medications.survey import Survey, survey
from training.tasks.trainer import fitting_baselines

ABLATION = "no_medication_inputs"

Scorer = Callable[[Timeline], Floats]
"""Scores by order event and drug."""


@dataclass(frozen=True)
class Baselines:
    drugs: tuple[str, ...]
    scorers: dict[str, Scorer]

    @classmethod
    def fitted(cls, cohort: Cohort, options: Options) -> "Baselines":
        with fitting_baselines():
            found = survey(cohort)
        frequency = Frequency(found.cohort, found.vocabulary.drugs)
        tuning = found.cohort.split(min(MOST_VALIDATION_EVENTS / found.events, 1), options.seed)[1]
        blind = msgspec.structs.replace(found.vocabulary, reads_medications=False)
        learners: dict[str, Learner[Any, Any]] = {
            "logistic": PaperLearner("Medications, logistic", LOGISTIC, found),
            "paper_lstm": PaperLearner("Medications, paper's LSTM", PAPER_LSTM, found),
            ABLATION: ServedLearner(
                replace(found, vocabulary=blind), name="Medications, without medication inputs"
            ),
        }
        scorers: dict[str, Scorer] = {
            "frequency": frequency.scores,
            "own_history": OwnHistory(frequency, tuning).scores,
            **{name: _learned(learner, found, options) for name, learner in learners.items()},
        }
        return cls(found.vocabulary.drugs, scorers)


def _learned(learner: Learner[Any, Any], found: Survey, options: Options) -> Scorer:
    return partial(learner.probabilities, learn(learner, found, options).model)
