"""The standard report on yes-or-no outcomes: figures with intervals, curves and subgroups."""

from collections.abc import Mapping, Sequence
from typing import Literal

from training.dataset.people import Person
from training.metrics.binary import Scored, discrimination, probability_measures
from training.metrics.bootstrap import Bootstrap, BootstrapSamples, margins_of, metrics_of
from training.metrics.curves import calibration_plot, decision_plot, precision_recall_plot, roc_plot
from training.metrics.report_items import SERVED, Evaluation, Plot, Table
from training.metrics.subgroups import subgroup_table

Curve = Literal["roc", "precision_recall", "calibration", "decision"]

_CURVES = {
    "roc": ("ROC curve", roc_plot),
    "precision_recall": ("Precision and recall", precision_recall_plot),
    "calibration": ("Calibration", calibration_plot),
    "decision": ("Decision curve", decision_plot),
}


def outcome_figures(
    bootstrap: Bootstrap, outcomes: Mapping[str, Scored], by_metric: bool = False
) -> dict[str, BootstrapSamples]:
    """One model's figures. An outcome's key ends their names, as "_1d" does in `auroc_1d`.

    They are listed outcome by outcome or, with `by_metric`, metric by metric.
    """
    measured = {key: probability_measures(bootstrap, rows) for key, rows in outcomes.items()}
    metrics = list(next(iter(measured.values())))
    pairs = [(metric, key) for key in measured for metric in metrics]
    if by_metric:
        pairs.sort(key=lambda pair: metrics.index(pair[0]))
    return {metric + key: measured[key][metric] for metric, key in pairs}


class BinaryReport:
    """Sets the served model against its baselines, on the same resamples of patients.

    `scored` is by model, then by outcome. `people` has one entry for each patient number.
    """

    def __init__(
        self,
        scored: Mapping[str, Mapping[str, Scored]],
        people: Sequence[Person],
        bootstrap: Bootstrap,
        by_metric: bool = False,
    ) -> None:
        self._scored, self._people, self._bootstrap = scored, people, bootstrap
        self.figures = {
            model: outcome_figures(bootstrap, outcomes, by_metric)
            for model, outcomes in scored.items()
        }

    def curves(self, outcome: str, title_ending: str, kinds: Sequence[Curve]) -> list[Plot]:
        models = {model: outcomes[outcome] for model, outcomes in self._scored.items()}
        return [plot(models, name + title_ending) for name, plot in (_CURVES[k] for k in kinds)]

    def subgroups(
        self, outcomes: Sequence[str], metrics: Sequence[Literal["auroc", "auprc"]]
    ) -> Table:
        """The served model's figures by sex, age and race."""

        def measure(group: Bootstrap) -> dict[str, BootstrapSamples]:
            found = {key: discrimination(group, self._scored[SERVED][key]) for key in outcomes}
            return {metric + key: found[key][metric] for key in outcomes for metric in metrics}

        return subgroup_table(self._bootstrap, self._people, measure)

    def evaluation(self, summary: str, report_items: Sequence[Table | Plot]) -> Evaluation:
        return Evaluation(
            summary, metrics_of(self.figures), margins_of(self.figures), list(report_items)
        )
