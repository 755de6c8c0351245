"""ClinicNet's feed-forward network, with a second path for each order's own history."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding, linear

from app.tasks.orders.features import CHANNELS, CONTEXT_SIZE, OrderFeatures, network_inputs
from app.tasks.orders.tokens import ROLES, OrdersVocabulary

# The embeddings are the quickest to memorise single patients, so they learn at this rate.
_EMBEDDING_RATE = 0.2
_USUAL_LOG_ODDS = -4.0


@dataclass(frozen=True)
class Shape:
    embedding: int
    hidden: int
    own_hidden: int

    @classmethod
    def for_patients(cls, patients: int) -> "Shape":
        return cls(32, 128, 32) if patients < 2_000 else cls(64, 256, 48)


def tensors_of(rows: Sequence[OrderFeatures], vocabulary: OrdersVocabulary) -> dict[str, Tensor]:
    arrays = network_inputs(rows, len(vocabulary.orders) * len(ROLES))
    return {name: torch.from_numpy(array) for name, array in arrays.items()}


class OrderNetwork(nn.Module):
    """The first layer is factorised: a token has one embedding, which every window reads.

    The second path shares its weights between orders, so what common orders teach about repeating
    and stopping also serves the rare ones.
    """

    def __init__(
        self, tokens: int, orders: int, prior: Tensor, shape: Shape, dropout: float
    ) -> None:
        super().__init__()
        self.dropout = nn.Dropout(dropout)
        self.embedding = nn.Parameter(torch.randn(tokens, shape.embedding) * 0.1)
        self.first = nn.Linear(len(CHANNELS) * shape.embedding + CONTEXT_SIZE, shape.hidden)
        self.second = nn.Linear(shape.hidden, shape.hidden)
        self.output = nn.Parameter(torch.zeros(len(prior), shape.hidden))
        self.prior = nn.Parameter(prior.clone())
        self.busyness = nn.Linear(shape.hidden, 2)
        self.busyness.weight.data *= 0.1
        self.own_history = nn.Linear(len(ROLES) * len(CHANNELS) + 2, shape.own_hidden)
        self.own_patient = nn.Linear(shape.hidden + CONTEXT_SIZE, shape.own_hidden)
        self.own_order = nn.Parameter(torch.zeros(orders, shape.own_hidden))
        self.own_output = nn.Sequential(
            nn.ReLU(),
            nn.Linear(shape.own_hidden, shape.own_hidden),
            nn.ReLU(),
            nn.Linear(shape.own_hidden, 1),
        )

    def forward(
        self, tokens: Tensor, values: Tensor, context: Tensor,
        own: Tensor, own_patients: Tensor, own_orders: Tensor,
    ) -> Tensor:  # fmt: skip
        hidden = torch.relu(self.first(torch.cat([self._bags(tokens, values), context], 1)))
        hidden = self.dropout(hidden + torch.relu(self.second(self.dropout(hidden))))
        commonness = self.prior.detach() - _USUAL_LOG_ODDS
        # A busy day raises every order's odds, and the rare ones' by another amount.
        trend = self.busyness(hidden) @ torch.stack([torch.ones_like(commonness), commonness / 5])
        logits = linear(hidden, self.output, self.prior) + trend

        flat, places = logits.flatten(), own_patients * len(commonness) + own_orders
        so_far = [flat.index_select(0, places) / 4 + 1, commonness.index_select(0, own_orders) / 2]
        shifts = self.own_output(
            self.own_history(torch.cat([own, torch.stack(so_far, 1)], 1))
            + self.own_patient(torch.cat([hidden, context], 1)).index_select(0, own_patients)
            + self.own_order.index_select(0, own_orders)
        )
        # The last pair is padding.
        shifted: Tensor = flat.scatter_add(0, places[:-1], 2 * shifts[:-1, 0].to(flat.dtype))
        return shifted.view_as(logits)

    def _bags(self, tokens: Tensor, values: Tensor) -> Tensor:
        if self.training:
            values = values * self.dropout(torch.ones_like(values[..., :1]))
        bags = values.transpose(1, 2) @ embedding(tokens, self.embedding) * _EMBEDDING_RATE
        # Long records must not drown short ones.
        return (bags * torch.rsqrt((bags * bags).mean(2, keepdim=True) + 0.05)).flatten(1)
