"""The served model against its baselines."""

from collections.abc import Mapping, Sequence

from training.metrics.binary import Scored, calibration_error, discrimination
from training.metrics.bootstrap import Bootstrap, margins_of, metrics_of
from training.metrics.curves import (
    calibration_plot,
    decision_plot,
    precision_recall_plot,
    roc_plot,
)
from training.metrics.exhibits import SERVED, Evaluation, Plot, Table
from training.metrics.subgroups import subgroup_table
from training.options import Options
from training.tasks.medications import exhibits
from training.tasks.medications.baselines import ABLATION
from training.tasks.medications.results import UNSCREENED, Results
from training.tasks.medications.scoring import Marks
from training.tasks.trainer import Fold, NotEnoughData

_HEADLINES = {"Recall at 10": "recall_at_10", "New drugs": "new_recall_at_10"}
_SHOWN_FROM = 0.01


def evaluate(folds: Sequence[Fold], options: Options) -> Evaluation:
    results = Results(folds, options)
    if not results.people:
        raise NotEnoughData("no test patient in the model's population has an order event")
    bootstrap = Bootstrap(len(results.people), options.seed)
    marks, scored = results.marks(), results.scored()
    models = {model: marks[model] for model in scored}
    figures = {
        m: models[m].figures(bootstrap) | discrimination(bootstrap, scored[m]) for m in models
    }
    figures[SERVED]["calibration_error"] = calibration_error(bootstrap, scored[SERVED])
    subgroups = subgroup_table(
        bootstrap,
        results.people,
        lambda group: {name: models[SERVED].recall(group, name) for name in _HEADLINES.values()},
    )
    shown: list[Table | Plot] = [
        exhibits.new_and_repeated(models, bootstrap),
        exhibits.by_service(models, results.services, bootstrap),
        _variants(marks, bootstrap),
        *exhibits.precision_over_a_day(models[SERVED]),
        *_curves(scored),
        subgroups,
    ]
    return Evaluation(_summary(results), metrics_of(figures), margins_of(figures), shown)


def _variants(marks: Mapping[str, Marks], bootstrap: Bootstrap) -> Table:
    variants = {
        "As served": marks[SERVED],
        "Before the safety screen": marks[UNSCREENED],
        "Without medication inputs": marks[ABLATION],
    }
    caption = (
        "The last is trained without any drug's orders, doses, stops or home use; it still knows "
        "when order events opened. Like the baselines, it is not screened."
    )
    title = "The safety screen, and no medication inputs"
    return exhibits.recall_table(title, variants, _HEADLINES, bootstrap, caption)


def _curves(scored: Mapping[str, Scored]) -> list[Plot]:
    pooled = "Pooled over every order event and drug."
    # The own-history score is a sum, not a probability.
    chances = {model: rows for model, rows in scored.items() if model != "own_history"}
    likely = {model: rows.where(rows.scores >= _SHOWN_FROM) for model, rows in chances.items()}
    return [
        roc_plot(scored, caption=pooled),
        precision_recall_plot(scored, caption=pooled),
        calibration_plot(likely, caption=f"Drugs given a chance of {_SHOWN_FROM:.0%} or more."),
        decision_plot(chances, caption=pooled),
    ]


def _summary(results: Results) -> str:
    summary = (
        f"The drugs ordered in the next 10 minutes, predicted as each of {len(results.services):,} "
        f"order events of {len(results.people):,} patients opened. Recall is pooled over all "
        "ordered drugs; one that the model does not know, or that the safety screen withheld, "
        "counts as missed."
    )
    if results.outside_population:
        summary += (
            f" {results.outside_population:,} events outside the trained population are left out."
        )
    if results.sampled_one_in > 1:
        summary += f" Areas and curves rest on one event in {results.sampled_one_in}."
    return summary
