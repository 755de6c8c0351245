"""The evaluations of the orders model and of the order-set model."""

from collections.abc import Sequence

import numpy as np

from app.order_sets import KINDS, OrderSet
from app.tasks.orders.features import CHANNELS
from app.tasks.orders.learned_sets import read_learned_sets
from app.tasks.orders.networks import ORDER_SETS, ORDERS, OrdersModel, OrdersModels
from app.tasks.orders.set_ranking import SetRanker
from app.tasks.orders.tokens import ROLES
from training.metrics.bootstrap import Bootstrap
from training.metrics.exhibits import SERVED, Cell, Table
from training.metrics.subgroups import group_row
from training.options import Options
from training.tasks.orders.measuring import (
    Labels,
    MatchedRecall,
    Scoreboard,
    Scores,
    average_precision,
)
from training.tasks.orders.scoring import Figures, NetworkEvaluation, Outcomes, membership
from training.tasks.orders.set_use import SetUse
from training.tasks.orders.sets import sets_to_learn
from training.tasks.trainer import Fold, NotEnoughData

WHOLE_SET = "whole_set"
_NEW, _REPEATED = "Not ordered in the last week", "Ordered in the last week"


class OrdersEvaluation(NetworkEvaluation):
    task, top = ORDERS, 10
    what = (
        "every named order of the next 24 hours was predicted; one that the model has never seen "
        "counts as a miss. `precision_in_use` is measured where an order set was used, at the "
        "recall of that set taken whole. Where use is inferred from those very orders, this "
        "favours the whole set."
    )

    def __init__(self, folds: Sequence[Fold], options: Options) -> None:
        super().__init__(folds, options)
        self._parts = Scoreboard(self._patients, options.seed)

    def _score_fold(self, fold: Fold) -> None:
        networks = OrdersModels(fold.bundle, fold.test.site)
        network = networks.by_task[ORDERS]
        use = self._set_use(fold, network)
        members = membership(use.sets if use else [], network)
        kinds = np.array([order.kind for order in network.vocabulary.orders])
        for outcomes in self._outcomes(fold, networks, use):
            self._enter_sets_in_use(outcomes, members, outcomes.scores)
            repeated = _ordered_lately(outcomes)
            parts = {_NEW: ~repeated, _REPEATED: repeated}
            parts |= {k.capitalize(): np.broadcast_to(kinds == k, repeated.shape) for k in KINDS}
            for model, scores in outcomes.scores.items():
                figures = {
                    name: average_precision(outcomes.labels[p], scores[p])
                    for name, p in parts.items()
                }
                self._parts.add(outcomes.patient, model, figures)

    def _set_use(self, fold: Fold, network: OrdersModel) -> SetUse | None:
        try:
            return SetUse(*sets_to_learn(fold.train, network.vocabulary.orders, self._options.seed))
        except NotEnoughData:
            return None

    def _against_whole_sets(self, bootstrap: Bootstrap) -> list[Figures]:
        return [self._in_use.figures(bootstrap, WHOLE_SET, "in_use")]

    def _tables(self, bootstrap: Bootstrap) -> list[Table]:
        caption = "Among the orders that the model knows, for patients who had one."
        return [_by_part("Average precision by kind of order", self._parts, bootstrap, caption)]


class SetsEvaluation(NetworkEvaluation):
    task, top = ORDER_SETS, 3

    def __init__(self, folds: Sequence[Fold], options: Options) -> None:
        super().__init__(folds, options)
        self._offered = MatchedRecall(self._patients)
        self._by_set = Scoreboard(self._patients, options.seed)
        first = read_learned_sets(folds[0].bundle)
        self._same_sets = first.sets[0].definition.origin == "catalogue" or all(
            fold.bundle.version == folds[0].bundle.version for fold in folds
        )
        self.what = (
            f"the {first.sets[0].definition.origin} order sets used in the next 24 hours were "
            f"predicted; use is {first.use}. Personalised sets are compared with whole ones at the "
            "same recall of the next day's orders: `precision_offered` against the top-ranked set "
            "at every event, and `precision_in_use` against the set that was used, which an "
            "inferred use favours."
        )

    def _score_fold(self, fold: Fold) -> None:
        site, learned = fold.test.site, read_learned_sets(fold.bundle)
        networks = OrdersModels(fold.bundle, site)
        network, sets = networks.by_task[ORDER_SETS], [found.definition for found in learned.sets]
        ranker = SetRanker(network, learned, [s for s in sets if s.origin == "catalogue"], site)
        members = membership(sets, network)
        orders = members.shape[1]
        for outcomes in self._outcomes(fold, networks, SetUse(sets, learned.use)):
            self._enter_sets_in_use(
                outcomes, members, {SERVED: _knowing_use(outcomes, ranker, orders)}
            )
            self._enter_offer(outcomes, members)
            self._enter_each_set(outcomes, sets, orders)

    def _enter_offer(self, outcomes: Outcomes, members: Labels) -> None:
        """The top-ranked set taken whole, against the likeliest items of the same sets."""
        items, sets = np.hsplit(outcomes.scores[SERVED], [members.shape[1]])
        self._offered.add(
            outcomes.patient,
            outcomes.labels[:, : members.shape[1]],
            members[sets.argmax(axis=1)],
            {SERVED: items * members.any(axis=0)},
            int(outcomes.unknown_orders.sum()),
        )

    def _enter_each_set(self, outcomes: Outcomes, sets: Sequence[OrderSet], orders: int) -> None:
        for model, scores in outcomes.scores.items():
            used = np.flatnonzero(outcomes.labels[:, orders:].any(axis=0)).tolist()
            figures = {
                sets[n].title: average_precision(
                    outcomes.labels[:, orders + n], scores[:, orders + n]
                )
                for n in used
            }
            self._by_set.add(outcomes.patient, model, figures)

    def _against_whole_sets(self, bootstrap: Bootstrap) -> list[Figures]:
        return [
            self._offered.figures(bootstrap, WHOLE_SET, "offered"),
            self._in_use.figures(bootstrap, WHOLE_SET, "in_use"),
        ]

    def _tables(self, bootstrap: Bootstrap) -> list[Table]:
        if not self._same_sets:
            return []
        caption = "How well each set's moments are picked out, among the patients who used it."
        return [_by_part("Average precision by order set", self._by_set, bootstrap, caption)]


def _ordered_lately(outcomes: Outcomes) -> Labels:
    lately = np.zeros(outcomes.labels.shape, np.bool_)
    for marks, row in zip(lately, outcomes.rows, strict=True):
        seen = row.features.tokens[row.features.values[:, CHANNELS.index("week")] > 0]
        orders, roles = np.divmod(seen, len(ROLES))
        marks[orders[(orders < len(marks)) & (roles == ROLES.index("ordered"))]] = True
    return lately


def _knowing_use(outcomes: Outcomes, ranker: SetRanker, orders: int) -> Scores:
    """Each order's chance, with the items of the sets in use as the service personalises them."""
    served = outcomes.scores[SERVED].astype(np.float32)
    chances = served[:, :orders].copy()
    offers = {offer.output - orders: offer for offer in ranker.offers}
    for n, row in enumerate(outcomes.rows):
        for offer in map(offers.__getitem__, row.sets_in_use):
            known = offer.item_outputs >= 0
            chances[n, offer.item_outputs[known]] = ranker.item_chances(offer, served[n])[known]
    return chances


def _by_part(title: str, board: Scoreboard, bootstrap: Bootstrap, caption: str) -> Table:
    figures = board.means(bootstrap)
    rows: list[list[Cell]] = []
    for part, patients in board.patients_measured(SERVED).items():
        if patients:
            found = [own[part].estimate() if part in own else None for own in figures.values()]
            rows.append(group_row(part, patients, found))
    return Table(title, ["", "Patients", *figures], rows, caption)
