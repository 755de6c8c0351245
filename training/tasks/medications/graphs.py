"""Writing a network into a bundle, as the two graphs that serving runs."""

from dataclasses import dataclass
from pathlib import Path

import msgspec
import torch
from torch import Tensor, nn

from app.tasks.medications.features import CIRCUMSTANCES, USE_FEATURES, VIEWS
from app.tasks.medications.ranker import DESCRIPTION, HEAD, RECURRENT, RankerConfig
from app.tasks.medications.vocabulary import DrugUse, MedicationsVocabulary
from training.modeling import export_onnx, seeded
from training.tasks.medications.network import Network
from training.tasks.medications.weights import write_weights


@dataclass(frozen=True)
class Calibration:
    """A line through the logits, which leaves every ranking as it is."""

    slope: float = 1.0
    intercept: float = 0.0


class _Graph(nn.Module):
    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network
        self.table = network.symbols().detach()

    def sums(self, symbols: Tensor, weights: Tensor) -> Tensor:
        return weights.transpose(1, 2) @ nn.functional.embedding(symbols, self.table)


class _Recurrent(_Graph):
    def forward(self, symbols: Tensor, weights: Tensor, state: Tensor) -> Tensor:
        steps = self.sums(symbols, weights).transpose(0, 1)
        _, after = self.network.lstm(steps, state.view(2, 1, -1).split(1))  # type: ignore[no-untyped-call]
        return torch.cat(after, 2).flatten()


class _Head(_Graph):
    def __init__(self, network: Network, calibration: Calibration) -> None:
        super().__init__(network)
        self.drugs, self.calibration = network.drugs().detach(), calibration

    def forward(
        self,
        symbols: Tensor,
        weights: Tensor,
        states: Tensor,
        circumstances: Tensor,
        pairs: Tensor,
        histories: Tensor,
    ) -> Tensor:
        sums = self.sums(symbols, weights).flatten(1)
        summary = torch.cat([sums, states[:, : self.network.shape.units], circumstances], 1)
        (logits,) = self.network.head(summary, pairs, histories, self.drugs)
        # ONNX Runtime's own sigmoid is too coarse near zero to rank rare drugs.
        scaled = logits * -self.calibration.slope - self.calibration.intercept
        probabilities: Tensor = (scaled.exp() + 1).reciprocal()
        return probabilities


def write_model(
    network: Network, vocabulary: MedicationsVocabulary, calibration: Calibration, folder: Path
) -> None:
    units, drug_count = network.shape.units, len(vocabulary.drugs)
    recurrent, head = _Recurrent(network.eval()), _Head(network, calibration)
    steps, moments = [], []
    with seeded(0):
        for count, length, pairs in [(3, 9, 4), (1, 1, 0), (17, 40, 30)]:
            symbols = torch.randint(len(head.table), (count, length))
            weights = torch.rand(count, length, VIEWS) / length
            steps.append(
                {"symbols": symbols, "weights": weights[..., :1], "state": torch.rand(2 * units)}
            )
            moments.append({
                "symbols": symbols,
                "weights": weights,
                "states": torch.rand(count, 2 * units),
                "circumstances": torch.rand(count, CIRCUMSTANCES),
                "pairs": torch.randperm(count * drug_count)[:pairs],
                "histories": torch.rand(pairs, len(DrugUse) * USE_FEATURES),
            })  # fmt: skip
    (folder / RECURRENT).write_bytes(export_onnx(recurrent, steps, ["next_state"]))
    (folder / HEAD).write_bytes(export_onnx(head, moments, ["probabilities"]))
    (folder / DESCRIPTION).write_bytes(msgspec.json.encode(RankerConfig(vocabulary, units)))
    write_weights(network, folder)
