"""The multilayer perceptron."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import optuna
import torch
from torch import Tensor, nn

from app.tasks.renal.risk import THRESHOLDS, Matrix
from training.modeling import Schedule, export_onnx, fit, seeded, torch_device
from training.options import Options
from training.tasks.renal.tuning import LabelledRows, Tuned, log_loss, tune

_ACTIVATIONS = {"tanh": nn.Tanh, "relu": nn.ReLU}
_STEPS_AN_EPOCH = 4
_SMALLEST_BATCH, _LARGEST_BATCH = 64, 1024


class RiskNetwork(nn.Module):
    """Each output is the chance of passing a threshold, given that the one below was passed."""

    scaling: Tensor

    def __init__(self, sample: LabelledRows, widths: Sequence[int], activation: str) -> None:
        super().__init__()
        features = sample.features
        self.register_buffer("scaling", torch.from_numpy(sample.scaling))
        sizes, layers = [features.shape[1], *widths], list[nn.Module]()
        for before, after in zip(sizes, widths, strict=False):
            layers += [nn.Linear(before, after), _ACTIVATIONS[activation]()]
        head = nn.Linear(sizes[-1], len(THRESHOLDS))
        passed = torch.from_numpy(np.append(len(features), sample.labels.sum(0))).float()
        head.bias.data = torch.logit((passed[1:] + 0.5) / (passed[:-1] + 1))
        self.layers = nn.Sequential(*layers, head)

    def logits(self, features: Tensor) -> Tensor:
        centre, spread, low, high = self.scaling.unbind()
        logits: Tensor = self.layers((features.maximum(low).minimum(high) - centre) / spread)
        return logits

    def forward(self, features: Tensor) -> Tensor:
        """A running product, so a higher threshold is never likelier."""
        chances = list(torch.sigmoid(self.logits(features)).unbind(1))
        for place in range(1, len(chances)):
            chances[place] = chances[place] * chances[place - 1]
        return torch.stack(chances, 1)


class RiskEnsemble(nn.Module):
    def __init__(self, members: Sequence[RiskNetwork]) -> None:
        super().__init__()
        self.members = nn.ModuleList(members)

    def forward(self, features: Tensor) -> Tensor:
        return torch.stack([member(features) for member in self.members]).mean(0)


def tuned_network(
    folds: Sequence[tuple[LabelledRows, LabelledRows]], options: Options
) -> Tuned[RiskNetwork]:
    # A trial takes seconds, so there is nothing worth resuming.
    options = replace(options, checkpoints=None)
    return tune(partial(_fit, options=options), folds, options.seed, "Tuning the renal MLP")


def _fit(
    trial: optuna.Trial, train: LabelledRows, check: LabelledRows, options: Options
) -> tuple[RiskNetwork, float]:
    widths = [trial.suggest_categorical("width", [16, 32, 64])] * trial.suggest_int("layers", 1, 2)
    activation = trial.suggest_categorical("activation", list(_ACTIVATIONS))
    rate = trial.suggest_float("learning_rate", 5e-3, 5e-2, log=True)
    ridge = trial.suggest_float("l2", 1e-5, 1e-2, log=True)
    lasso = trial.suggest_float("l1_on_inputs", 1e-3, 1e-1, log=True)
    with seeded(options.seed, len(train.labels)):
        network = RiskNetwork(train, widths, activation)
    device = torch_device(options.device)
    features = torch.from_numpy(train.features).to(device)
    labels = torch.from_numpy(train.labels).float().to(device)
    reached = torch.cat([torch.ones_like(labels[:, :1]), labels[:, :-1]], 1)
    batch = np.clip(len(labels) // _STEPS_AN_EPOCH, _SMALLEST_BATCH, _LARGEST_BATCH)

    def steps(random: np.random.Generator) -> Iterator[list[Tensor]]:
        parts = np.array_split(random.permutation(len(labels)), max(len(labels) // batch, 1))
        return ([torch.from_numpy(rows)] for rows in parts)

    def loss(model: RiskNetwork, rows: Tensor) -> Tensor:
        errors = nn.functional.binary_cross_entropy_with_logits(
            model.logits(features[rows]).float(), labels[rows], reached[rows], reduction="sum"
        )
        weights = [weight for weight in model.parameters() if weight.ndim > 1]
        squares = torch.stack([weight.square().sum() for weight in weights]).sum()
        by_input = weights[0].square().sum(0).add(1e-12).sqrt().sum()
        return errors / len(rows) + ridge * squares + lasso * by_input

    def validation_loss(model: RiskNetwork) -> float:
        scores = model(torch.from_numpy(check.features).to(device))
        return log_loss(scores.cpu().numpy(), check.labels)

    schedule = Schedule(60, rate, weight_decay=0, patience=8, averaging=0.8)
    fitted = fit(network, steps, loss, validation_loss, schedule, options, "Fitting")
    return network, fitted.validation_loss


def graph_of(members: Sequence[RiskNetwork], examples: Matrix) -> bytes:
    batches = [{"features": torch.from_numpy(examples[:size])} for size in (2, 1, 17)]
    return export_onnx(RiskEnsemble(members), batches, ["probabilities"])
