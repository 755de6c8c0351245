"""Training the three tasks. None reads another's folder, so each can be asked for alone."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import msgspec
import torch

from app.models.manifest import Estimate
from app.tasks.orders.associations.counts import FEWEST_PATIENTS, ITEMS_FILE, PAIRS_FILE
from app.tasks.orders.associations.counts import TASK as ASSOCIATIONS
from app.tasks.orders.learned_sets import SETS_FILE
from app.tasks.orders.networks import ORDER_SETS, ORDERS
from app.tasks.orders.tokens import OrdersVocabulary
from training.dataset.cohort import Cohort
from training.metrics.bootstrap import Bootstrap, estimates
from training.metrics.exhibits import Evaluation
from training.options import Options
from training.tasks.orders.association_evaluation import evaluate_associations
from training.tasks.orders.associations import count_associations
from training.tasks.orders.evaluation import OrdersEvaluation, SetsEvaluation
from training.tasks.orders.learning import Learned, by_patient, learn
from training.tasks.orders.measuring import auroc, average_precision
from training.tasks.orders.problem import Problem, problem_of
from training.tasks.orders.set_use import SetUse
from training.tasks.orders.sets import describe_sets, sets_to_learn
from training.tasks.orders.vocabulary import build_vocabulary
from training.tasks.orders.weights import Ensemble, Pretrained, write_network
from training.tasks.trainer import Fold, Trained, folds_with_model

_METHOD = (
    "ClinicNet: a feed-forward network over windowed counts, with a second path for each order's "
    "own history. Calibrated on held-out patients."
)


class OrdersTrainer:
    def train(self, cohort: Cohort, folder: Path, options: Options) -> Trained:
        pretrained = Pretrained.read(options.start_from, ORDERS)
        vocabulary = _vocabulary(cohort, pretrained, options)
        problem = problem_of(cohort, vocabulary, None, options.seed)
        learned = learn(problem, pretrained, options)
        _write_network(problem, learned, folder)
        return _trained(problem, learned, pretrained, options.seed)

    def evaluate(self, folds: Sequence[Fold], options: Options) -> Evaluation:
        return OrdersEvaluation(folds_with_model(folds, ORDERS), options).run()


class OrderSetsTrainer:
    def train(self, cohort: Cohort, folder: Path, options: Options) -> Trained:
        pretrained = Pretrained.read(options.start_from, ORDER_SETS)
        vocabulary = _vocabulary(cohort, pretrained, options)
        sets, way = sets_to_learn(cohort, vocabulary.orders, options.seed)
        problem = problem_of(cohort, vocabulary, SetUse(sets, way), options.seed)
        learned = learn(problem, pretrained, options)
        _write_network(problem, learned, folder)
        (folder / SETS_FILE).write_bytes(
            msgspec.json.encode(describe_sets(sets, way, problem, learned))
        )
        trained, origin = _trained(problem, learned, pretrained, options.seed), sets[0].origin
        source = "the site's catalogue" if origin == "catalogue" else "discovery"
        return replace(
            trained,
            method=f"{trained.method} The sets come from {source}, and their use is {way}.",
            details={"sets": len(sets), "origin": origin, "use": way, **trained.details},
        )

    def evaluate(self, folds: Sequence[Fold], options: Options) -> Evaluation:
        return SetsEvaluation(folds_with_model(folds, ORDER_SETS), options).run()


class AssociationsTrainer:
    def train(self, cohort: Cohort, folder: Path, options: Options) -> Trained:
        index, pairs = count_associations(cohort)
        (folder / ITEMS_FILE).write_bytes(msgspec.json.encode(index))
        (folder / PAIRS_FILE).write_bytes(pairs.to_bytes())
        return Trained(
            patients=index.patients,
            population="Patients with at least one order.",
            method="Counts, by patient, of the orders that follow each diagnosis, order and "
            f"result. No count below {FEWEST_PATIENTS} is kept.",
            details={
                "items": len(index.facts),
                "orders": len(index.orders),
                "pairs": len(pairs.orders),
            },
        )

    def evaluate(self, folds: Sequence[Fold], options: Options) -> Evaluation:
        return evaluate_associations(folds_with_model(folds, ASSOCIATIONS), options)


def _vocabulary(
    cohort: Cohort, pretrained: Pretrained | None, options: Options
) -> OrdersVocabulary:
    return build_vocabulary(cohort, options.seed, pretrained.vocabulary if pretrained else None)


def _write_network(problem: Problem, learned: Learned, folder: Path) -> None:
    ensemble = Ensemble(
        learned.members, torch.tensor(learned.slopes), torch.tensor(learned.intercepts)
    )
    write_network(
        ensemble, problem.vocabulary, [row.features for row in problem.rows[:100]], folder
    )


def _trained(
    problem: Problem, learned: Learned, pretrained: Pretrained | None, seed: int
) -> Trained:
    return Trained(
        patients=problem.patients,
        population=f"{' and '.join(problem.vocabulary.age_groups).capitalize()} in hospital, "
        "the emergency department included.",
        method=_METHOD,
        metrics=_validation_figures(problem, learned, seed),
        details={
            "orders": problem.orders,
            "tokens": len(problem.vocabulary.tokens),
            "rows": len(problem.rows),
            "networks": len(learned.members),
        },
        parent=pretrained.task if pretrained else None,
    )


def _validation_figures(problem: Problem, learned: Learned, seed: int) -> dict[str, Estimate]:
    labels, chances = learned.labels[:, problem.target], learned.chances[:, problem.target]
    figures = {
        measure.__name__: by_patient(measure, learned.held_out, labels, chances)
        for measure in (average_precision, auroc)
    }
    bootstrap = Bootstrap(len(figures["auroc"]), seed)
    return estimates({name: bootstrap.mean(values) for name, values in figures.items()})
