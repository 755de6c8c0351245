"""The network: an LSTM over order events, and a head that also reads each drug's own history."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import dropout, linear, relu

from app.tasks.medications.features import CIRCUMSTANCES, USE_FEATURES, VIEWS
from app.tasks.medications.vocabulary import DrugUse
from training.tasks.medications.batches import Batch, Entries
from training.tasks.medications.parts import Parts, Recipes


@dataclass(frozen=True)
class Shape:
    embedding: int
    units: int
    """Of the LSTM."""
    hidden: int
    history: int
    """The width of the layers that read one drug's own history."""
    dropout: float
    symbol_dropout: float


class Composed(nn.Module):
    """Embeddings that are sums of named parts."""

    def __init__(self, recipes: Recipes, width: int, scale: float) -> None:
        super().__init__()
        self.names = recipes.names
        self.parts = nn.Parameter(torch.randn(len(recipes.names), width) * scale)
        self._recipes = Entries.of(recipes.bags)

    def forward(self) -> Tensor:
        return self._recipes.sums(self.parts)


class Horizon(nn.Module):
    """Each drug's logit for one span of time."""

    def __init__(self, shape: Shape, drug_count: int, kinships: int) -> None:
        super().__init__()
        self.base_rates = nn.Parameter(torch.zeros(drug_count))
        self.query = nn.Linear(shape.hidden, shape.embedding)
        self.effects = nn.Linear(shape.history, 1 + kinships)

    def from_context(self, context: Tensor, drugs: Tensor) -> Tensor:
        return linear(self.query(context), drugs, self.base_rates)

    def with_histories(
        self, logits: Tensor, hidden: Tensor, places: Sequence[Tensor], kin: Tensor
    ) -> Tensor:
        """A drug's history moves its own logit, and those of its kin."""
        own, *shared = self.effects(hidden).unbind(1)
        flat = logits.flatten()
        total = flat.scatter_add(0, places[0], own).view_as(logits)
        for groups, group_places, effect in zip(kin, places[1:], shared, strict=True):
            by_group = torch.zeros_like(flat).scatter_add(0, group_places, effect)
            total = total + by_group.view_as(logits).index_select(1, groups)
        return total


class Head(nn.Module):
    kin: Tensor

    def __init__(self, parts: Parts, shape: Shape) -> None:
        super().__init__()
        self._dropout, self._drug_count = shape.dropout, len(parts.drugs.bags.sizes)
        self.register_buffer("kin", torch.stack([torch.from_numpy(k) for k in parts.kin]), False)
        inputs = VIEWS * shape.embedding + shape.units + CIRCUMSTANCES
        self.context = nn.Linear(inputs, shape.hidden)
        self.gate = nn.Linear(shape.hidden, shape.history)
        self.own = nn.Linear(len(DrugUse) * USE_FEATURES, shape.history)
        self.habit = nn.Linear(shape.embedding, shape.history, bias=False)
        self.expectation = nn.Parameter(torch.randn(shape.history) * 0.05)
        self.mix = nn.Linear(shape.history, shape.history)
        self.soon = Horizon(shape, self._drug_count, len(parts.kin))
        self.next_day = Horizon(shape, self._drug_count, len(parts.kin))

    def forward(
        self, summary: Tensor, pairs: Tensor, histories: Tensor, drugs: Tensor
    ) -> list[Tensor]:
        """Logits for the next 10 minutes and, as a help to training only, for the next day."""
        context = dropout(relu(self.context(summary)), self._dropout, self.training)
        drug = pairs.fmod(self._drug_count)
        moment = torch.div(pairs, self._drug_count, rounding_mode="trunc")
        expected = self.soon.from_context(context, drugs)
        hidden = self.own(histories) + self.gate(context).index_select(0, moment)
        hidden = hidden + self.habit(drugs).index_select(0, drug)
        hidden = (
            hidden + (expected.flatten().index_select(0, pairs)[:, None] + 5) * self.expectation
        )
        hidden = relu(self.mix(relu(hidden)))
        places = [pairs, *(pairs - drug + groups.index_select(0, drug) for groups in self.kin)]
        logits = [self.soon.with_histories(expected, hidden, places, self.kin)]
        if self.training:
            expected = self.next_day.from_context(context, drugs)
            logits.append(self.next_day.with_histories(expected, hidden, places, self.kin))
        return logits


class Network(nn.Module):
    def __init__(self, parts: Parts, shape: Shape) -> None:
        super().__init__()
        self.shape = shape
        self.symbols = Composed(parts.symbols, shape.embedding, 0.1)
        self.drugs = Composed(parts.drugs, shape.embedding, 0.1)
        self.lstm = nn.LSTM(shape.embedding, shape.units, batch_first=True)
        self.head = Head(parts, shape)

    def forward(self, batch: Batch) -> Tensor:
        shape, table = self.shape, self.symbols()
        dropped = shape.symbol_dropout if self.training else 0.0
        steps = batch.steps.sums(table, dropped).view(-1, batch.length, shape.embedding)
        outputs = nn.functional.pad(self.lstm(steps)[0], (0, 0, 1, 0)).flatten(0, 1)
        sums = batch.bags.sums(table, dropped).view(-1, VIEWS * shape.embedding)
        summary = torch.cat([sums, outputs[batch.state_at], batch.circumstances], 1)
        return torch.stack(self.head(summary, batch.pairs, batch.histories, self.drugs()), 1)
