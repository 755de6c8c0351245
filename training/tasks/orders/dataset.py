"""Training rows, each a patient's features at an order event, and their validation splits."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from app.progress import track
from app.site import Site
from app.tasks.orders.encoder import WindowedCounts
from app.tasks.orders.features import Featurizer, OrderFeatures
from app.tasks.orders.tokens import OrdersVocabulary, Tokenizer
from app.terminology.icd import icd_category, is_icd_diagnosis
from app.timeline.chart import Chart
from app.timeline.events import Event
from app.timeline.replay import Cursor
from training.dataset.cohort import Cohort, Timeline
from training.modeling.hardware import generator
from training.tasks.orders.labels import OrderEvent, OrderHistory, SetUse
from training.tasks.orders.model import tensors_of
from training.tasks.trainer import NotEnoughData

MOST_ROWS = 200_000
MOST_ROWS_A_PATIENT = 150
_SHARE_WITH_DRAFTS = 0.25

FEWEST_PATIENTS, FEWEST_EVENTS, FEWEST_ORDERS = 15, 100, 5
_VALIDATION_PARTS = 6
_MOST_VALIDATION_ROWS = 6_000


@dataclass(frozen=True, slots=True)
class OrdersExample:
    """One training row: a patient's features at an order event, and the next day's labels."""

    patient: int
    features: OrderFeatures
    positives: NDArray[np.int16]
    """Outputs are numbered orders first, then sets."""
    drafted: NDArray[np.int16]
    """Orders that were given as drafts, and so are not predicted."""
    reasons: tuple[str, ...]
    """The admission diagnoses, by their three-character categories."""
    sets_in_use: tuple[int, ...]
    """At the event itself, numbered from zero."""


@dataclass(frozen=True, slots=True)
class LabelledOrderEvent:
    """An order event, with the patient's state as it opened and the outputs that followed."""

    event: OrderEvent
    chart: Chart
    counts: bytes
    positives: list[int]
    unknown_orders: int
    """How many of the orders that followed are outside the vocabulary."""


def sample_events(
    events: Sequence[OrderEvent], most: int, random: np.random.Generator
) -> list[OrderEvent]:
    """Up to `most` of the events, drawn at random and kept in time order."""
    return [events[n] for n in np.sort(random.permutation(len(events))[:most])]


class ExampleBuilder:
    """Makes training rows from timelines, with the same features that the service computes."""

    def __init__(self, vocabulary: OrdersVocabulary, site: Site, use: SetUse | None) -> None:
        self._numbers = {order.code: n for n, order in enumerate(vocabulary.orders)}
        self._featurizer = Featurizer(Tokenizer(vocabulary, site.lexicon), site.zone)
        self._use = use

    def for_training(
        self, cohort: Cohort, seed: int, with_drafts: bool = True
    ) -> list[OrdersExample]:
        """`with_drafts` adds rows taken part way through an event, as order entry will ask."""
        cohort = cohort.at_most(MOST_ROWS, seed)
        quota = min(MOST_ROWS // max(len(cohort), 1), MOST_ROWS_A_PATIENT)
        examples = []
        for patient, timeline in enumerate(track(cohort, "Reading order events", len(cohort))):
            random, history = generator(seed, patient), OrderHistory(timeline.events)
            events = sample_events(history.followed_events, quota, random)
            for labelled in self.label_events(timeline, history, events):
                ways = _draft_choices(labelled.event, random) if with_drafts else [[]]
                examples += [self.example(patient, labelled, drafts) for drafts in ways]
        return examples

    def label_events(
        self, timeline: Timeline, history: OrderHistory, events: Sequence[OrderEvent]
    ) -> Iterator[LabelledOrderEvent]:
        counts = WindowedCounts(self._featurizer.tokenizer)
        cursor = Cursor(timeline.events, [counts])
        sets = self._use.after(history, events) if self._use else [[] for _ in events]
        for event, used in zip(events, sets, strict=True):
            chart = cursor.advance_to(event.time).copy()
            following = history.orders_after(event.time)
            known = self.numbered(following)
            positives = known + [len(self._numbers) + n for n in used]
            yield LabelledOrderEvent(
                event, chart, counts.save(), positives, len(following) - len(known)
            )

    def example(
        self, patient: int, labelled: LabelledOrderEvent, drafts: Sequence[Event] = ()
    ) -> OrdersExample:
        features = self._featurizer(labelled.counts, labelled.chart, labelled.event.time, drafts)
        used = self._use.at(labelled.event) if self._use else []
        return OrdersExample(
            patient,
            replace(features, values=features.values.astype(np.float16)),
            np.array(labelled.positives, np.int16),
            np.array(self.numbered(draft.code for draft in drafts), np.int16),
            tuple(sorted({_category(reason.code) for reason in labelled.event.reasons})),
            tuple(used),
        )

    def numbered(self, codes: Iterable[str]) -> list[int]:
        return sorted(self._numbers[code] for code in codes if code in self._numbers)


def _category(code: str) -> str:
    return icd_category(code) if is_icd_diagnosis(code) else code


def _draft_choices(event: OrderEvent, random: np.random.Generator) -> Iterator[list[Event]]:
    """The drafts of each row for an event: none and, sometimes, a few of its own orders."""
    yield []
    if event.orders and random.random() < _SHARE_WITH_DRAFTS:
        count = random.integers(1, len(event.orders) + 1)
        yield [event.orders[n] for n in random.permutation(len(event.orders))[:count]]


def targets(
    rows: Sequence[OrdersExample], outputs: int
) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """The labels by row and output, and a mask that is false for orders already drafted."""
    labels = np.zeros((len(rows), outputs), np.bool_)
    counted = np.ones(labels.shape, np.bool_)
    for n, row in enumerate(rows):
        labels[n, row.positives], counted[n, row.drafted] = True, False
    return labels, counted


def patient_weights(rows: Sequence[OrdersExample]) -> NDArray[np.float64]:
    """Weights that sum to one, and give every patient the same share."""
    _, patient, sizes = np.unique(
        [r.patient for r in rows], return_inverse=True, return_counts=True
    )
    weights: NDArray[np.float64] = 1 / sizes[patient] / len(sizes)
    return weights


@dataclass(frozen=True)
class OrdersDataset:
    """The rows that a network or a baseline is fitted on, and the outputs that they label."""

    vocabulary: OrdersVocabulary
    set_ids: Sequence[str]
    rows: Sequence[OrdersExample]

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
        self, rows: Sequence[OrdersExample], device: torch.device | str = "cpu"
    ) -> dict[str, Tensor]:
        tensors = tensors_of([row.features for row in rows], self.vocabulary)
        return {name: tensor.to(device) for name, tensor in tensors.items()}

    def rates(self, rows: Sequence[OrdersExample]) -> NDArray[np.float64]:
        """How often each output follows, with patients counted equally."""
        rates = np.zeros(self.outputs)
        for row, weight in zip(rows, patient_weights(rows), strict=True):
            rates[row.positives] += weight
        return rates

    def prior(self, rows: Sequence[OrdersExample]) -> Tensor:
        return torch.logit(torch.tensor(self.rates(rows), dtype=torch.float32), 1e-4)

    def split(self, part: int, seed: int) -> tuple[list[OrdersExample], list[OrdersExample]]:
        """Rows to fit on, and those of other patients to validate on. Parts do not overlap."""
        random = generator(seed)
        patients = random.permutation(sorted({row.patient for row in self.rows}))
        most = min(
            len(patients) // _VALIDATION_PARTS,
            _MOST_VALIDATION_ROWS * len(patients) // len(self.rows),
        )
        held = set(patients[part * most : (part + 1) * most].tolist())
        fitting = [row for row in self.rows if row.patient not in held]
        return fitting, [row for row in self.rows if row.patient in held and not len(row.drafted)]


def build_dataset(
    cohort: Cohort,
    vocabulary: OrdersVocabulary,
    use: SetUse | None,
    seed: int,
    with_drafts: bool = True,
) -> OrdersDataset:
    rows = ExampleBuilder(vocabulary, cohort.site, use).for_training(cohort, seed, with_drafts)
    dataset = OrdersDataset(vocabulary, [found.id for found in use.sets] if use else [], rows)
    events = sum(not len(row.drafted) for row in rows)
    if (
        dataset.patients < FEWEST_PATIENTS
        or events < FEWEST_EVENTS
        or dataset.orders < FEWEST_ORDERS
    ):
        raise NotEnoughData(
            f"it needs {FEWEST_PATIENTS} patients with orders in hospital, {FEWEST_EVENTS} order "
            f"events and {FEWEST_ORDERS} common orders; the data has {dataset.patients}, {events} "
            f"and {dataset.orders}"
        )
    return dataset
