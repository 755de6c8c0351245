"""The served model, as something to learn."""

import sys
from collections.abc import Sequence

import torch
from torch import Tensor

from app.tasks.medications.vocabulary import Tokens
from training.dataset.cohort import Timeline
from training.tasks.medications.batches import Batch
from training.tasks.medications.examples import Window, windows_of
from training.tasks.medications.learning import Learner
from training.tasks.medications.network import Network
from training.tasks.medications.parts import Parts
from training.tasks.medications.sizing import RUN_IN, WINDOW, pace_for, shape_for
from training.tasks.medications.survey import Survey
from training.tasks.medications.weights import Pretrained

# A drug is several times likelier to be ordered within a day than within 10 minutes.
_NEXT_DAY_LOG_ODDS = 1.5


class ServedLearner(Learner[Network, Window]):
    def __init__(
        self, survey: Survey, pretrained: Pretrained | None = None, name: str = "Medications"
    ) -> None:
        site = survey.cohort.site
        self.name, self.pace = name, pace_for(survey.events)
        self._survey, self._pretrained, self._zone = survey, pretrained, site.zone
        self._tokens = Tokens(survey.vocabulary)
        self._parts = Parts.of(survey.vocabulary, site.lexicon)

    def build(self) -> Network:
        pretrained = self._pretrained
        shape = pretrained.shape if pretrained else shape_for(self._survey.events)
        network, log_odds = Network(self._parts, shape), self._survey.log_odds()
        with torch.no_grad():
            network.head.soon.base_rates.copy_(log_odds)
            network.head.next_day.base_rates.copy_(log_odds + _NEXT_DAY_LOG_ODDS)
        if pretrained:
            pretrained.copy_into(network)
        return network

    def training_pieces(self, timeline: Timeline) -> list[Window]:
        return windows_of(timeline.events, self._tokens, self._zone, WINDOW)

    def opening_pieces(self, timeline: Timeline) -> list[Window]:
        return windows_of(
            timeline.events, self._tokens, self._zone, sys.maxsize, openings_only=True
        )

    def outputs(self, model: Network, pieces: Sequence[Window]) -> tuple[Tensor, Tensor]:
        device = model.symbols.parts.device
        batch = Batch.of(pieces, RUN_IN if model.training else None).to(device)
        logits = model(batch)
        return logits, batch.ordered[:, : logits.shape[1]]
