"""How the served model and the learned baselines are all fitted, so that they compete evenly."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from app.tasks.medications.bags import Floats
from training.dataset.cohort import Cohort, Timeline
from training.modeling import FitResult, Schedule, fit, seeded
from training.options import Options
from training.tasks.medications.feed import Feed, Piece
from training.tasks.medications.survey import Survey

Model = TypeVar("Model", bound=nn.Module)

VALIDATION_SHARE = 0.15
MOST_VALIDATION_EVENTS = 5000
REFIT_BELOW_EVENTS = 50_000
"""With less, the validation patients are worth a second fit that includes them."""
NEXT_DAY_WEIGHT = 0.3


@dataclass(frozen=True)
class Pace:
    schedule: Schedule
    pieces_per_part: int
    parts: int = 1
    """Of a step, for `torchrun` workers to share."""


class Learner(ABC, Generic[Model, Piece]):
    name: str
    pace: Pace

    @abstractmethod
    def build(self) -> Model: ...

    @abstractmethod
    def training_pieces(self, timeline: Timeline) -> Sequence[Piece]: ...

    @abstractmethod
    def opening_pieces(self, timeline: Timeline) -> Sequence[Piece]:
        """The openings of the patient's order events, and no other moments."""

    @abstractmethod
    def outputs(self, model: Model, pieces: Sequence[Piece]) -> tuple[Tensor, Tensor]:
        """Logits and labels by moment, horizon and drug. The first horizon is 10 minutes."""

    def probabilities(self, model: Model, timeline: Timeline) -> Floats:
        """By order event and drug."""
        with torch.no_grad():
            logits, _ = self.outputs(model, self.opening_pieces(timeline))
        probabilities: Floats = logits[:, 0].sigmoid().numpy()
        return probabilities

    def loss(self, model: Model, pieces: Sequence[Piece]) -> Tensor:
        logits, labels = self.outputs(model, pieces)
        losses = binary_cross_entropy_with_logits(logits.float(), labels, reduction="none")
        by_horizon = losses.sum(2).mean(0)
        return by_horizon[0] + NEXT_DAY_WEIGHT * by_horizon[1:].sum()


@dataclass(frozen=True)
class Learned(Generic[Model]):
    model: Model
    epochs: int
    validation: Cohort
    validated: Model
    """The fit that did not see `validation`. It is `model` itself when the data is large."""


def learn(learner: Learner[Model, Piece], survey: Survey, options: Options) -> Learned[Model]:
    cohort, pace = survey.cohort, learner.pace
    share = min(VALIDATION_SHARE, MOST_VALIDATION_EVENTS / survey.events)
    fitting, validation = cohort.split(share, options.seed)
    feed = Feed(cohort, survey.events, learner.training_pieces)
    held_out = [learner.opening_pieces(timeline) for timeline in validation]

    def validation_loss(model: Model) -> float:
        outputs = (learner.outputs(model, pieces) for pieces in held_out)
        return sum(binary_cross_entropy_with_logits(*o, reduction="sum").item() for o in outputs)

    def fitted(
        patients: Cohort, check: Callable[[Model], float] | None, schedule: Schedule, stage: str
    ) -> tuple[Model, FitResult]:
        with seeded(options.seed):
            model = learner.build()
        return model, fit(
            model,
            lambda random: feed.steps(patients.subjects, pace.pieces_per_part, pace.parts, random),
            learner.loss, check, schedule, options, f"{learner.name}: {stage}",
        )  # fmt: skip

    validated, best = fitted(fitting, validation_loss, pace.schedule, "fitting")
    model = validated
    if survey.events < REFIT_BELOW_EVENTS:
        schedule = replace(pace.schedule, epochs=best.epochs)
        model, _ = fitted(cohort, None, schedule, "refitting on all patients")
    return Learned(model, best.epochs, validation, validated)
