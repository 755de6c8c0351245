"""Fitting the order networks: an ensemble whose members validate on different patients."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from torch import Tensor, nn

from training.modeling import FitResult, Schedule, fit, seeded, torch_device
from training.modeling.hardware import generator
from training.options import Options
from training.tasks.orders.examples import Example, patient_weights, targets
from training.tasks.orders.measuring import Labels, Scores, average_precision
from training.tasks.orders.network import OrderNetwork, Shape
from training.tasks.orders.problem import Problem
from training.tasks.orders.weights import Pretrained

MOST_EPOCHS = 12
ENSEMBLE = 3
"""How many networks are averaged when patients are few."""
_MOST_CALIBRATION_CELLS = 400_000
_FEWEST_OUTCOMES = 20
_CHUNK = 128
# Between counting every row and counting every patient equally, which wastes the long stays.
_BALANCE = 0.7


@dataclass(frozen=True)
class Pace:
    schedule: Schedule
    batch: int
    steps: int


def pace_for(
    problem: Problem, learning_rate: float, weight_decay: float, epochs: int = MOST_EPOCHS
) -> Pace:
    """The rates are those for a few thousand rows; more data needs less of both."""
    patients, rows = problem.patients, len(problem.rows)
    batch = 64 if patients < 2_000 else 256
    steps = max(min(rows, max(2_560, 12 * patients)) // batch, 8)
    scale = min(8_000 / rows, 1.0)
    schedule = Schedule(
        epochs=min(epochs, MOST_EPOCHS),
        learning_rate=learning_rate * max(scale, 0.4),
        weight_decay=weight_decay * scale,
        averaging=0.98 if steps < 200 else 0.995,
        max_gradient_norm=50,
        threads=1 if patients < 2_000 else None,
    )
    return Pace(schedule, batch, steps)


def logits_of(model: nn.Module, problem: Problem, rows: Sequence[Example]) -> NDArray[np.float32]:
    device = next(model.parameters()).device
    chunks = (rows[at : at + _CHUNK] for at in range(0, len(rows), _CHUNK))
    with torch.no_grad():
        return torch.cat([model(**problem.inputs(chunk, device)) for chunk in chunks]).cpu().numpy()


def by_patient(
    measure: Callable[[Labels, Scores], float],
    rows: Sequence[Example],
    labels: Labels,
    scores: Scores,
) -> NDArray[np.float64]:
    starts = np.flatnonzero(np.diff([row.patient for row in rows])) + 1
    return np.array(list(map(measure, np.split(labels, starts), np.split(scores, starts))))


def fit_model(
    model: nn.Module, problem: Problem, part: int | None, pace: Pace, options: Options, name: str
) -> FitResult:
    """Validates on `part` of the patients, if given. The loss reported is minus the precision."""
    fitting, held = (list(problem.rows), []) if part is None else problem.split(part, options.seed)
    chances = patient_weights(fitting) ** _BALANCE
    chances /= chances.sum()
    device, outcomes = torch_device(options.device), targets(held, problem.outputs)[0]

    # A set model also ranks the items within sets, so its orders count too.
    judged = problem.heads if isinstance(model, OrderNetwork) else [problem.target]

    def steps(random: np.random.Generator) -> Iterator[list[list[Example]]]:
        for batch in random.choice(len(fitting), (pace.steps, pace.batch), p=chances):
            yield [[fitting[n] for n in rows] for rows in batch.reshape(-1, 64)]

    def loss(model: nn.Module, rows: list[Example]) -> Tensor:
        labels, counted = (
            torch.from_numpy(a).to(device).float() for a in targets(rows, problem.outputs)
        )
        logits = model(**problem.inputs(rows, device)).float()
        total = nn.functional.binary_cross_entropy_with_logits(
            logits, labels, counted, reduction="sum"
        )
        return total / len(rows)

    def validation_loss(model: nn.Module) -> float:
        logits = logits_of(model, problem, held)
        each = [by_patient(average_precision, held, outcomes[:, p], logits[:, p]) for p in judged]
        return -sum(float(np.nansum(own) / max(np.isfinite(own).sum(), 1)) for own in each)

    return fit(model, steps, loss, validation_loss if held else None, pace.schedule, options, name)


def calibration_line(
    rows: Sequence[Example], labels: Labels, logits: NDArray[np.float32]
) -> tuple[float, float]:
    """Platt's slope and intercept. With too few outcomes to fit them, the logits stand."""
    cells = generator(0).permutation(labels.size)[:_MOST_CALIBRATION_CELLS]
    weights = patient_weights(rows)[cells // labels.shape[1]]
    line = logistic_weights(logits.flat[cells][:, None], labels.flat[cells], weights)
    return (line[0], line[1]) if line and line[0] > 0 else (1.0, 0.0)


def logistic_weights(
    inputs: NDArray[np.floating[Any]], labels: Labels, weights: NDArray[np.float64]
) -> list[float] | None:
    """A weight for each input, then the intercept. None with too few of either outcome."""
    if min(labels.sum(), (~labels).sum()) < _FEWEST_OUTCOMES:
        return None
    model = LogisticRegression(C=10, max_iter=500).fit(
        inputs.astype(float), labels, weights / weights.mean()
    )
    return [*model.coef_[0].tolist(), float(model.intercept_[0])]


@dataclass(frozen=True)
class Learned:
    members: list[OrderNetwork]
    slopes: NDArray[np.float32]
    intercepts: NDArray[np.float32]
    held_out: list[Example]
    labels: Labels
    chances: NDArray[np.float32]
    """Calibrated, each from the one member that was not fitted on the row's patient."""


def learn(problem: Problem, pretrained: Pretrained | None, options: Options) -> Learned:
    patients = problem.patients
    shape = pretrained.shape if pretrained else Shape.for_patients(patients)
    pace = pace_for(problem, learning_rate=8e-3, weight_decay=1.0)
    if pretrained:
        pace = pace_for(problem, learning_rate=4e-3, weight_decay=0.3)
    members, held_out, logits = [], [], []
    for part in range(ENSEMBLE if patients < 300 else 1):
        fitting, held = problem.split(part, options.seed)
        with seeded(options.seed, part):
            member = OrderNetwork(
                len(problem.vocabulary.tokens), problem.orders, problem.prior(fitting), shape,
                dropout=float(np.interp(np.log10(patients), [2, 4], [0.5, 0.1])),
            )  # fmt: skip
        if pretrained:
            pretrained.copy_into(member, part, problem.vocabulary, problem.set_ids)
        fit_model(member, problem, part, pace, options, f"Fitting network {part + 1}")
        members.append(member)
        held_out += held
        logits.append(logits_of(member, problem, held))
    return _calibrated(members, problem, held_out, np.concatenate(logits))


def _calibrated(
    members: list[OrderNetwork], problem: Problem, rows: list[Example], logits: NDArray[np.float32]
) -> Learned:
    labels = targets(rows, problem.outputs)[0]
    slopes, intercepts = np.zeros((2, problem.outputs), np.float32)
    for outputs in problem.heads:
        slopes[outputs], intercepts[outputs] = calibration_line(
            rows, labels[:, outputs], logits[:, outputs]
        )
    return Learned(members, slopes, intercepts, rows, labels, expit(logits * slopes + intercepts))
