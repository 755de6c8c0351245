"""Fitting the order networks: an ensemble whose members validate on different patients."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import expit
from torch import Tensor, nn

from training.modeling import FitResult, Schedule, TrainConfig, fit, seeded, torch_device
from training.modeling.calibration import Calibrator
from training.modeling.hardware import generator
from training.options import Options
from training.tasks.orders.dataset import OrdersDataset, OrdersExample, patient_weights, targets
from training.tasks.orders.metrics import Labels, Scores, average_precision
from training.tasks.orders.model import OrderNetwork, OrdersShape, PretrainedOrders

MOST_EPOCHS = 12
ENSEMBLE = 3
"""How many networks are averaged when patients are few."""
_MOST_CALIBRATION_CELLS = 400_000
CALIBRATOR = Calibrator(fewest_outcomes=20, inverse_strength=10)
_CHUNK = 128
_ROWS_PER_PART = 64
# Between counting every row and counting every patient equally, which wastes the long stays.
_BALANCE = 0.7


def _parts_per_step(dataset: OrdersDataset) -> int:
    return 1 if dataset.patients < 2_000 else 4


def _steps_per_epoch(dataset: OrdersDataset) -> int:
    rows = min(len(dataset.rows), max(2_560, 12 * dataset.patients))
    return max(rows // (_parts_per_step(dataset) * _ROWS_PER_PART), 8)


def config_for(
    dataset: OrdersDataset, learning_rate: float, weight_decay: float, epochs: int = MOST_EPOCHS
) -> TrainConfig:
    """Pass the rates that suit a few thousand rows. Both are lowered for more data."""
    scale = min(8_000 / len(dataset.rows), 1.0)
    schedule = Schedule(
        epochs=min(epochs, MOST_EPOCHS),
        learning_rate=learning_rate * max(scale, 0.4),
        weight_decay=weight_decay * scale,
        averaging=0.98 if _steps_per_epoch(dataset) < 200 else 0.995,
        max_gradient_norm=50,
        threads=1 if dataset.patients < 2_000 else None,
    )
    return TrainConfig(schedule, _ROWS_PER_PART, _parts_per_step(dataset))


def logits_of(
    model: nn.Module, dataset: OrdersDataset, rows: Sequence[OrdersExample]
) -> NDArray[np.float32]:
    device = next(model.parameters()).device
    chunks = (rows[at : at + _CHUNK] for at in range(0, len(rows), _CHUNK))
    with torch.no_grad():
        return torch.cat([model(**dataset.inputs(chunk, device)) for chunk in chunks]).cpu().numpy()


def by_patient(
    measure: Callable[[Labels, Scores], float],
    rows: Sequence[OrdersExample],
    labels: Labels,
    scores: Scores,
) -> NDArray[np.float64]:
    """Applies `measure` to each patient's rows, which must be consecutive."""
    starts = np.flatnonzero(np.diff([row.patient for row in rows])) + 1
    return np.array(list(map(measure, np.split(labels, starts), np.split(scores, starts))))


def fit_model(
    model: nn.Module,
    dataset: OrdersDataset,
    part: int | None,
    config: TrainConfig,
    options: Options,
    name: str,
) -> FitResult:
    """Validates on `part` of the patients, if given. The loss reported is minus the precision."""
    fitting, held = (list(dataset.rows), []) if part is None else dataset.split(part, options.seed)
    row_weights = patient_weights(fitting) ** _BALANCE
    row_weights /= row_weights.sum()
    device, outcomes = torch_device(options.device), targets(held, dataset.outputs)[0]

    # A set model also ranks the items within sets, so its orders count too.
    judged = dataset.heads if isinstance(model, OrderNetwork) else [dataset.target]

    def steps(random: np.random.Generator) -> Iterator[list[list[OrdersExample]]]:
        size = _steps_per_epoch(dataset), config.parts, config.samples_per_part
        for batch in random.choice(len(fitting), size, p=row_weights):
            yield [[fitting[n] for n in rows] for rows in batch]

    def loss(model: nn.Module, rows: list[OrdersExample]) -> Tensor:
        labels, counted = (
            torch.from_numpy(a).to(device).float() for a in targets(rows, dataset.outputs)
        )
        logits = model(**dataset.inputs(rows, device)).float()
        total = nn.functional.binary_cross_entropy_with_logits(
            logits, labels, counted, reduction="sum"
        )
        return total / len(rows)

    def validation_loss(model: nn.Module) -> float:
        logits = logits_of(model, dataset, held)
        each = [by_patient(average_precision, held, outcomes[:, p], logits[:, p]) for p in judged]
        return -sum(float(np.nansum(own) / max(np.isfinite(own).sum(), 1)) for own in each)

    return fit(
        model, steps, loss, validation_loss if held else None, config.schedule, options, name
    )


def calibration_line(
    rows: Sequence[OrdersExample], labels: Labels, logits: NDArray[np.float32]
) -> tuple[float, float]:
    """Platt's slope and intercept. With too few outcomes to fit them, the logits stand."""
    cells = generator(0).permutation(labels.size)[:_MOST_CALIBRATION_CELLS]
    weights = patient_weights(rows)[cells // labels.shape[1]]
    return CALIBRATOR.platt(logits.flat[cells], labels.flat[cells], weights)


@dataclass(frozen=True)
class FittedEnsemble:
    """The fitted networks, their calibration, and their predictions for held-out patients."""

    members: list[OrderNetwork]
    slopes: NDArray[np.float32]
    intercepts: NDArray[np.float32]
    held_out: list[OrdersExample]
    labels: Labels
    probabilities: NDArray[np.float32]
    """Calibrated, each from the one member that was not fitted on the row's patient."""


def learn(
    dataset: OrdersDataset, pretrained: PretrainedOrders | None, options: Options
) -> FittedEnsemble:
    patients = dataset.patients
    shape = pretrained.shape if pretrained else OrdersShape.for_patients(patients)
    config = config_for(dataset, learning_rate=8e-3, weight_decay=1.0)
    if pretrained:
        config = config_for(dataset, learning_rate=4e-3, weight_decay=0.3)
    members, held_out, logits = [], [], []
    for part in range(ENSEMBLE if patients < 300 else 1):
        fitting, held = dataset.split(part, options.seed)
        with seeded(options.seed, part):
            member = OrderNetwork(
                len(dataset.vocabulary.tokens), dataset.orders, dataset.prior(fitting), shape,
                dropout=float(np.interp(np.log10(patients), [2, 4], [0.5, 0.1])),
            )  # fmt: skip
        if pretrained:
            pretrained.copy_into(member, part, dataset.vocabulary, dataset.set_ids)
        fit_model(member, dataset, part, config, options, f"Fitting network {part + 1}")
        members.append(member)
        held_out += held
        logits.append(logits_of(member, dataset, held))
    return _calibrated(members, dataset, held_out, np.concatenate(logits))


def _calibrated(
    members: list[OrderNetwork],
    dataset: OrdersDataset,
    rows: list[OrdersExample],
    logits: NDArray[np.float32],
) -> FittedEnsemble:
    labels = targets(rows, dataset.outputs)[0]
    slopes, intercepts = np.zeros((2, dataset.outputs), np.float32)
    for outputs in dataset.heads:
        slopes[outputs], intercepts[outputs] = calibration_line(
            rows, labels[:, outputs], logits[:, outputs]
        )
    return FittedEnsemble(
        members, slopes, intercepts, rows, labels, expit(logits * slopes + intercepts)
    )
