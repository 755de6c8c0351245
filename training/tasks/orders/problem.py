"""The rows that a network or a baseline is fitted on, and their validation splits."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from app.tasks.orders.tokens import OrdersVocabulary
from training.dataset.cohort import Cohort
from training.modeling.hardware import generator
from training.tasks.orders.examples import Example, ExampleMaker, patient_weights
from training.tasks.orders.network import tensors_of
from training.tasks.orders.set_use import SetUse
from training.tasks.trainer import NotEnoughData

FEWEST_PATIENTS, FEWEST_EVENTS, FEWEST_ORDERS = 15, 100, 5
_PARTS = 6
_MOST_VALIDATION_ROWS = 6_000


@dataclass(frozen=True)
class Problem:
    vocabulary: OrdersVocabulary
    set_ids: Sequence[str]
    rows: Sequence[Example]

    @cached_property
    def patients(self) -> int:
        return len({row.patient for row in self.rows})

    @property
    def orders(self) -> int:
        return len(self.vocabulary.orders)

    @property
    def outputs(self) -> int:
        return self.orders + len(self.set_ids)

    @property
    def target(self) -> slice:
        """The outputs that the task is judged on: the sets, if there are any."""
        return self.heads[-1]

    @property
    def heads(self) -> list[slice]:
        return [slice(self.orders), *([slice(self.orders, None)] if self.set_ids else [])]

    def inputs(
        self, rows: Sequence[Example], device: torch.device | str = "cpu"
    ) -> dict[str, Tensor]:
        tensors = tensors_of([row.features for row in rows], self.vocabulary)
        return {name: tensor.to(device) for name, tensor in tensors.items()}

    def rates(self, rows: Sequence[Example]) -> NDArray[np.float64]:
        """How often each output follows, with patients counted equally."""
        rates = np.zeros(self.outputs)
        for row, weight in zip(rows, patient_weights(rows), strict=True):
            rates[row.positives] += weight
        return rates

    def prior(self, rows: Sequence[Example]) -> Tensor:
        return torch.logit(torch.tensor(self.rates(rows), dtype=torch.float32), 1e-4)

    def split(self, part: int, seed: int) -> tuple[list[Example], list[Example]]:
        """Rows to fit on, and those of other patients to validate on. Parts do not overlap."""
        random = generator(seed)
        patients = random.permutation(sorted({row.patient for row in self.rows}))
        most = min(len(patients) // _PARTS, _MOST_VALIDATION_ROWS * len(patients) // len(self.rows))
        held = set(patients[part * most : (part + 1) * most].tolist())
        fitting = [row for row in self.rows if row.patient not in held]
        return fitting, [row for row in self.rows if row.patient in held and not len(row.drafted)]


def problem_of(
    cohort: Cohort,
    vocabulary: OrdersVocabulary,
    use: SetUse | None,
    seed: int,
    with_drafts: bool = True,
) -> Problem:
    rows = ExampleMaker(vocabulary, cohort.site, use).for_training(cohort, seed, with_drafts)
    problem = Problem(vocabulary, [found.id for found in use.sets] if use else [], rows)
    events = sum(not len(row.drafted) for row in rows)
    if (
        problem.patients < FEWEST_PATIENTS
        or events < FEWEST_EVENTS
        or problem.orders < FEWEST_ORDERS
    ):
        raise NotEnoughData(
            f"it needs {FEWEST_PATIENTS} patients with orders in hospital, {FEWEST_EVENTS} order "
            f"events and {FEWEST_ORDERS} common orders; the data has {problem.patients}, {events} "
            f"and {problem.orders}"
        )
    return problem
