"""The order sets to learn, and what their uses say about their items."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from app.order_sets import Orderable, OrderSet, read_catalogue
from app.tasks.orders.learned_sets import LearnedSet, LearnedSets, Way, aligned, blend_inputs
from training.dataset.cohort import Cohort
from training.modeling.vocabulary import PrivacyFloor
from training.tasks.orders.discovery import discover_sets
from training.tasks.orders.examples import Example, patient_weights
from training.tasks.orders.learning import Learned, logistic_weights
from training.tasks.orders.moments import Ordering
from training.tasks.orders.problem import Problem
from training.tasks.orders.set_use import SetUse
from training.tasks.trainer import NotEnoughData

_MOST_PATIENTS_READ = 20_000
# With too few uses to fit it, an item's own chance and its share of the set count equally.
_EVEN_BLEND = [0.5, 0.5, 0.0, 0.0]


def sets_to_learn(
    cohort: Cohort, orders: Sequence[Orderable], seed: int
) -> tuple[list[OrderSet], Way]:
    """The catalogue's sets that enough patients used or, with no catalogue, discovered ones."""
    catalogue = aligned(read_catalogue(cohort.site), orders)
    sets = catalogue or discover_sets(cohort, orders, seed)
    ways: list[Way] = ["recorded", "inferred"] if catalogue else ["inferred"]
    for way in ways:
        use, patients = SetUse(sets, way), Counter[int]()
        for timeline in cohort.at_most(_MOST_PATIENTS_READ, seed):
            patients.update(
                {n for event in Ordering(timeline.events).events for n in use.at(event)}
            )
        if used := [found for n, found in enumerate(sets) if patients[n] >= PrivacyFloor.ORDER_SET]:
            return used, way
    what = (
        f"none of the catalogue's {len(sets)} sets was used"
        if catalogue
        else "no group of orders was placed together"
    )
    raise NotEnoughData(
        f"{what} for {PrivacyFloor.ORDER_SET} or more of the {len(cohort)} patients"
    )


def describe_sets(
    sets: Sequence[OrderSet], way: Way, problem: Problem, learned: Learned
) -> LearnedSets:
    numbers = {order.code: n for n, order in enumerate(problem.vocabulary.orders)}
    uses: list[list[Example]] = [[] for _ in sets]
    for row in problem.rows:
        for number in row.sets_in_use if not len(row.drafted) else ():
            uses[number].append(row)
    described = []
    for found, rows in zip(sets, uses, strict=True):
        patients = len({row.patient for row in rows})
        rates = problem.rates(rows) if patients >= PrivacyFloor.ORDER_SET else None
        shares = {
            code: round(float(rates[numbers[code]]), 2)
            for code in sorted(found.codes)
            if rates is not None and code in numbers
        }
        # The rows are a sample, and the set was kept for having this many patients in all.
        described.append(LearnedSet(found, max(patients, PrivacyFloor.ORDER_SET), shares))
    return LearnedSets(described, way, _blend(described, numbers, learned))


def _blend(sets: Sequence[LearnedSet], numbers: dict[str, int], learned: Learned) -> list[float]:
    if not (cases := list(_cases(sets, numbers, learned))):
        return _EVEN_BLEND
    inputs, labels, weights = map(np.concatenate, zip(*cases, strict=True))
    return logistic_weights(inputs[:, :-1], labels, weights) or _EVEN_BLEND


def _cases(
    sets: Sequence[LearnedSet], numbers: dict[str, int], learned: Learned
) -> Iterator[tuple[NDArray[np.float64], NDArray[np.bool_], NDArray[np.float64]]]:
    """For each use of a set by a held-out patient, its items' inputs, outcomes and weights."""
    weights = patient_weights(learned.held_out)
    for n, row in enumerate(learned.held_out):
        for number in row.sets_in_use:
            items = [numbers[code] for code in sets[number].shares]
            shares = np.array(list(sets[number].shares.values()), np.float32)
            chances = learned.chances[n]
            inputs = blend_inputs(chances[items], shares, chances[len(numbers) + number])
            yield inputs, learned.labels[n, items], np.full(len(items), weights[n])
