"""Scoring each fold's test patients with a served order network and with its baselines."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from app.order_sets import OrderSet
from app.progress import track
from app.tasks.ages import age_group
from app.tasks.orders.networks import ORDER_SETS, ORDERS, OrdersModel, OrdersModels
from app.tasks.task import PatientView
from app.timeline.replay import Cursor
from training.dataset.cohort import Timeline
from training.dataset.people import Person
from training.metrics.binary import brier, calibration_error
from training.metrics.bootstrap import Bootstrap, BootstrapSamples, margins_of, metrics_of
from training.metrics.curves import (
    calibration_plot,
    decision_plot,
    precision_recall_plot,
    roc_plot,
)
from training.metrics.exhibits import SERVED, Evaluation, Plot, Table
from training.metrics.subgroups import subgroup_table
from training.modeling.hardware import generator
from training.options import Options
from training.tasks.orders.baselines import Baselines
from training.tasks.orders.examples import Example, ExampleMaker, Moment, some_of, targets
from training.tasks.orders.measuring import (
    Labels,
    MatchedRecall,
    Scoreboard,
    Scores,
    at_top,
    auroc,
    average_precision,
)
from training.tasks.orders.moments import Ordering
from training.tasks.orders.problem import problem_of
from training.tasks.orders.set_use import SetUse
from training.tasks.trainer import Fold, NotEnoughData, fitting_baselines

# Of one patient, to bound the memory that scoring takes.
_MOST_EVENTS = 2_000
_BATCH = 64
_SAMPLED = "An equal number of predictions is drawn from each patient."

Figures = dict[str, dict[str, BootstrapSamples]]


@dataclass(frozen=True)
class Outcomes:
    """One test patient's order events."""

    patient: int
    rows: Sequence[Example]
    labels: Labels
    scores: dict[str, Scores]
    unknown_orders: NDArray[np.int64]


class NetworkEvaluation(ABC):
    task: str
    what: str
    top: int

    def __init__(self, folds: Sequence[Fold], options: Options) -> None:
        self._folds, self._options = folds, options
        self._patients = sum(len(fold.test) for fold in folds)
        self._board = Scoreboard(self._patients, options.seed)
        self._in_use = MatchedRecall(self._patients)
        self._people: list[Person] = []
        self._events = 0

    def run(self) -> Evaluation:
        for fold in self._folds:
            self._score_fold(fold)
        if not self._people:
            raise NotEnoughData(f"none of the {self._patients} test patients has an order event")
        bootstrap = Bootstrap(len(self._people), self._options.seed)
        figures, samples = self._board.means(bootstrap), self._board.samples()
        for model, rows in samples.items():
            figures[model] |= {
                "brier": brier(bootstrap, rows),
                "calibration_error": calibration_error(bootstrap, rows),
            }
        for lists in self._against_whole_sets(bootstrap):
            for model, own in lists.items():
                figures.setdefault(model, {}).update(own)
        exhibits: list[Table | Plot] = [
            *self._tables(bootstrap),
            *(
                plot(samples, caption=_SAMPLED)
                for plot in (precision_recall_plot, roc_plot, calibration_plot, decision_plot)
            ),
            subgroup_table(bootstrap, self._people, lambda part: self._board.means(part)[SERVED]),
        ]
        summary = (
            f"At each of {self._events:,} order events of {len(self._people):,} patients, "
            f"{self.what} Figures are averaged by patient."
        )
        return Evaluation(summary, metrics_of(figures), margins_of(figures), exhibits)

    @abstractmethod
    def _score_fold(self, fold: Fold) -> None: ...

    @abstractmethod
    def _against_whole_sets(self, bootstrap: Bootstrap) -> list[Figures]: ...

    @abstractmethod
    def _tables(self, bootstrap: Bootstrap) -> list[Table]: ...

    def _outcomes(
        self, fold: Fold, networks: OrdersModels, use: SetUse | None
    ) -> Iterator[Outcomes]:
        """Fits the baselines, then scores each test patient and enters the common figures."""
        network, seed = networks.by_task[self.task], self._options.seed
        predicted = use if self.task == ORDER_SETS else None
        with fitting_baselines():
            problem = problem_of(fold.train, network.vocabulary, predicted, seed, with_drafts=False)
        baselines = Baselines(problem, self._options)
        maker = ExampleMaker(network.vocabulary, fold.test.site, use)
        outputs = problem.orders + len(use.sets if use else ())
        for timeline in track(fold.test, f"Scoring {self.task}", len(fold.test)):
            patient, ordering = len(self._people), Ordering(timeline.events)
            events = some_of(ordering.followed_events, _MOST_EVENTS, generator(seed, patient))
            moments = [m for m in maker.moments(timeline, ordering, events) if _applies(network, m)]
            if not moments:
                continue
            rows = [maker.example(patient, moment) for moment in moments]
            served = served_chances(networks, self.task, timeline, [m.event.time for m in moments])
            labels = targets(rows, outputs)[0][:, : problem.outputs]
            unknown = np.array([moment.unknown_orders for moment in moments])
            scores = {SERVED: served, **baselines.chances(rows)}
            outcomes = Outcomes(patient, rows, labels, scores, unknown)
            self._people.append(Person.of(moments[0].chart, moments[0].event.time))
            self._events += len(rows)
            self._enter(outcomes, problem.target, 0 if predicted else int(unknown.sum()))
            yield outcomes

    def _enter(self, outcomes: Outcomes, target: slice, unranked: int) -> None:
        labels = outcomes.labels[:, target]
        scores = {model: own[:, target] for model, own in outcomes.scores.items()}
        for model, own in scores.items():
            figures = {
                "average_precision": average_precision(labels, own, unranked),
                "auroc": auroc(labels, own),
            }
            self._board.add(
                outcomes.patient, model, figures | at_top(labels, own, self.top, unranked)
            )
        self._board.sample(outcomes.patient, labels, scores)

    def _enter_sets_in_use(
        self, outcomes: Outcomes, members: Labels, scores: dict[str, Scores]
    ) -> None:
        """The paper's comparison, on the events at which a set was used."""
        if rows := [n for n, row in enumerate(outcomes.rows) if row.sets_in_use]:
            listed = np.stack(
                [members[list(outcomes.rows[n].sets_in_use)].any(axis=0) for n in rows]
            )
            self._in_use.add(
                outcomes.patient,
                outcomes.labels[rows, : members.shape[1]],
                listed,
                {model: own[rows] for model, own in scores.items()},
                int(outcomes.unknown_orders[rows].sum()),
            )


def served_chances(
    networks: OrdersModels, task: str, timeline: Timeline, times: Sequence[float]
) -> Scores:
    """Through the encoder and the graph that the service runs."""
    encoder = networks.encoder(None)
    assert encoder is not None
    cursor, views = Cursor(timeline.events, [encoder]), []
    for time in times:
        chart = cursor.advance_to(time).copy()
        views.append(PatientView(timeline.patient_id, time, chart, chart, {ORDERS: encoder.save()}))
    batches = (views[at : at + _BATCH] for at in range(0, len(views), _BATCH))
    return np.concatenate(list(map(networks.by_task[task].probabilities, batches)))


def _applies(network: OrdersModel, moment: Moment) -> bool:
    age = moment.chart.age_years(moment.event.time)
    return age is None or age_group(age) in network.vocabulary.age_groups


def membership(sets: Sequence[OrderSet], network: OrdersModel) -> Labels:
    """For each set, which of the network's orders it holds."""
    members = np.zeros((len(sets), len(network.numbers)), np.bool_)
    for row, found in zip(members, sets, strict=True):
        row[[network.numbers[code] for code in found.codes if code in network.numbers]] = True
    return members
