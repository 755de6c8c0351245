"""Training rows: a patient's features at an order event, and what the next 24 hours held."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from app.progress import track
from app.site import Site
from app.tasks.orders.encoder import WindowedCounts
from app.tasks.orders.features import Featurizer, OrderFeatures
from app.tasks.orders.tokens import OrdersVocabulary, Tokenizer
from app.terminology.icd import with_ancestors
from app.timeline.chart import Chart
from app.timeline.events import Event
from app.timeline.replay import Cursor
from training.dataset.cohort import Cohort, Timeline
from training.modeling.hardware import generator
from training.tasks.orders.moments import OrderEvent, Ordering
from training.tasks.orders.set_use import SetUse

MOST_ROWS = 200_000
MOST_ROWS_A_PATIENT = 150
_SHARE_WITH_DRAFTS = 0.25


@dataclass(frozen=True, slots=True)
class Example:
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
class Moment:
    """The record as an order event opens, and what followed."""

    event: OrderEvent
    chart: Chart
    tally: bytes
    positives: list[int]
    unknown_orders: int
    """How many of the orders that followed are outside the vocabulary."""


def some_of(
    events: Sequence[OrderEvent], most: int, random: np.random.Generator
) -> list[OrderEvent]:
    return [events[n] for n in np.sort(random.permutation(len(events))[:most])]


class ExampleMaker:
    def __init__(self, vocabulary: OrdersVocabulary, site: Site, use: SetUse | None) -> None:
        self._numbers = {order.code: n for n, order in enumerate(vocabulary.orders)}
        self._featurizer = Featurizer(Tokenizer(vocabulary, site.lexicon), site.zone)
        self._use = use

    def for_training(self, cohort: Cohort, seed: int, with_drafts: bool = True) -> list[Example]:
        """`with_drafts` adds rows taken part way through an event, as order entry will ask."""
        cohort = cohort.at_most(MOST_ROWS, seed)
        quota = min(MOST_ROWS // max(len(cohort), 1), MOST_ROWS_A_PATIENT)
        examples = []
        for patient, timeline in enumerate(track(cohort, "Reading order events", len(cohort))):
            random, ordering = generator(seed, patient), Ordering(timeline.events)
            events = some_of(ordering.followed_events, quota, random)
            for moment in self.moments(timeline, ordering, events):
                ways = _ways_to_ask(moment.event, random) if with_drafts else [[]]
                examples += [self.example(patient, moment, drafts) for drafts in ways]
        return examples

    def moments(
        self, timeline: Timeline, ordering: Ordering, events: Sequence[OrderEvent]
    ) -> Iterator[Moment]:
        tally = WindowedCounts(self._featurizer.tokenizer)
        cursor = Cursor(timeline.events, [tally])
        sets = self._use.after(ordering, events) if self._use else [[] for _ in events]
        for event, used in zip(events, sets, strict=True):
            chart = cursor.advance_to(event.time).copy()
            following = ordering.orders_after(event.time)
            known = self.numbered(following)
            positives = known + [len(self._numbers) + n for n in used]
            yield Moment(event, chart, tally.save(), positives, len(following) - len(known))

    def example(self, patient: int, moment: Moment, drafts: Sequence[Event] = ()) -> Example:
        features = self._featurizer(moment.tally, moment.chart, moment.event.time, drafts)
        used = self._use.at(moment.event) if self._use else []
        return Example(
            patient,
            replace(features, values=features.values.astype(np.float16)),
            np.array(moment.positives, np.int16),
            np.array(self.numbered(draft.code for draft in drafts), np.int16),
            tuple(sorted({with_ancestors(reason.code)[-1] for reason in moment.event.reasons})),
            tuple(used),
        )

    def numbered(self, codes: Iterable[str]) -> list[int]:
        return sorted(self._numbers[code] for code in codes if code in self._numbers)


def _ways_to_ask(event: OrderEvent, random: np.random.Generator) -> Iterator[list[Event]]:
    yield []
    if event.orders and random.random() < _SHARE_WITH_DRAFTS:
        count = random.integers(1, len(event.orders) + 1)
        yield [event.orders[n] for n in random.permutation(len(event.orders))[:count]]


def targets(rows: Sequence[Example], outputs: int) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """The labels of each row and output, and which of them count."""
    labels = np.zeros((len(rows), outputs), np.bool_)
    counted = np.ones(labels.shape, np.bool_)
    for n, row in enumerate(rows):
        labels[n, row.positives], counted[n, row.drafted] = True, False
    return labels, counted


def patient_weights(rows: Sequence[Example]) -> NDArray[np.float64]:
    """Weights that sum to one, and give every patient the same share."""
    _, patient, sizes = np.unique(
        [r.patient for r in rows], return_inverse=True, return_counts=True
    )
    weights: NDArray[np.float64] = 1 / sizes[patient] / len(sizes)
    return weights
