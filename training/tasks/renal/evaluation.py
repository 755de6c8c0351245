"""The evidence on the rule pack and, where there is one, on the risk model."""

from collections.abc import Sequence

import numpy as np

from app.progress import track
from app.safety import Safety
from app.tasks.renal.features import POPULATION
from app.tasks.renal.risk import TASK, THRESHOLDS, RiskModel
from training.metrics.binary import Scored, discrimination
from training.metrics.bootstrap import Bootstrap, estimates, margins_of, metrics_of
from training.metrics.curves import (
    calibration_plot,
    decision_plot,
    precision_recall_plot,
    roc_plot,
)
from training.metrics.exhibits import SERVED, Cell, Evaluation, Plot, Table
from training.metrics.subgroups import subgroup_table
from training.tasks.renal.admissions import Admission, admissions_of
from training.tasks.renal.burden import Burden
from training.tasks.renal.explanation import shap_plot
from training.tasks.renal.logistic import Logistic
from training.tasks.renal.scores import by_threshold, figures_of, require_enough
from training.tasks.trainer import Fold, NotEnoughData, folds_with_model

RULES = "rules"
_TITLES = {"any": "any inappropriate dose", "1_per_day": "one or more a day"}


def evaluate(folds: Sequence[Fold], seed: int) -> Evaluation:
    safety, burden = Safety(folds[0].test.site), Burden()
    for fold in folds:
        burden.add(track(fold.test, "Checking past orders", len(fold.test)), safety)
    try:
        evaluation = _risk_evaluation(folds_with_model(folds, TASK), seed)
    except NotEnoughData as shortage:
        evaluation = Evaluation(f"{shortage}".rstrip(".") + ".", {})
    bootstrap = Bootstrap(burden.patients, seed)
    evaluation.summary = f"{burden.summary} {evaluation.summary}"
    evaluation.metrics[RULES] = estimates(burden.figures(bootstrap))
    evaluation.exhibits[:0] = burden.tables(bootstrap, [rule.name for rule in safety.renal.rules])
    return evaluation


def _risk_evaluation(folds: Sequence[Fold], seed: int) -> Evaluation:
    tests = [(fold, found) for fold in folds if (found := admissions_of(fold.test))]
    if not tests:
        raise NotEnoughData("No test admission is in the risk model's cohort")
    admissions = [admission for _, found in tests for admission in found]
    models = [RiskModel(fold.bundle) for fold, _ in tests]
    inputs = [
        m.inputs.matrix([a.features for a in t[1]]) for m, t in zip(models, tests, strict=True)
    ]
    scores = {SERVED: [m.probabilities(x) for m, x in zip(models, inputs, strict=True)]}
    remark = ""
    try:
        scores["logistic"] = [
            _baseline(fold, seed)(found).astype(np.float32) for fold, found in tests
        ]
    except NotEnoughData as shortage:
        remark = f" The logistic baseline was not fitted: {shortage}."
    scored = {name: by_threshold(admissions, np.vstack(parts)) for name, parts in scores.items()}
    people = {admission.patient_id: admission.person for admission in reversed(admissions)}
    bootstrap = Bootstrap(len(people), seed)
    figures = {name: figures_of(bootstrap, rows) for name, rows in scored.items()}
    groups = subgroup_table(
        bootstrap,
        [people[patient_id] for patient_id in sorted(people)],
        lambda part: discrimination(part, scored[SERVED]["any"]),
    )
    exhibits: list[Table | Plot] = [_outcome_table(admissions, scored[SERVED]), *_plots(scored)]
    exhibits += [shap_plot(models[0], inputs[0], seed), groups]
    summary = (
        f"The risk model was tested on {len(admissions):,} admissions of {len(people):,} patients. "
        f"{POPULATION} are scored at 24 hours; only later doses count as outcomes.{remark}"
    )
    return Evaluation(summary, metrics_of(figures), margins_of(figures), exhibits)


def _baseline(fold: Fold, seed: int) -> Logistic:
    admissions = admissions_of(fold.train)
    require_enough(admissions)
    return Logistic.tuned(admissions, seed)


def _outcome_table(admissions: Sequence[Admission], served: dict[str, Scored]) -> Table:
    rows: list[list[Cell]] = [
        [name, int(rows.labels.sum()), float(rows.labels.mean()), float(rows.scores.mean())]
        for name, rows in served.items()
    ]
    days = np.median([admission.outcome.days_at_risk for admission in admissions])
    header = ["Inappropriate doses", "Admissions", "Observed share", "Mean prediction"]
    return Table("Outcomes", header, rows, f"The median time at risk was {days:.1f} days.")


def _plots(scored: dict[str, dict[str, Scored]]) -> list[Plot]:
    plots = []
    for threshold in THRESHOLDS:
        models = {name: rows[threshold] for name, rows in scored.items()}
        if not 0 < models[SERVED].labels.sum() < len(models[SERVED].labels):
            continue
        about = _TITLES.get(threshold, f"{THRESHOLDS[threshold]} or more a day")
        if threshold == "any":
            plots.append(roc_plot(models, f"ROC curve: {about}"))
            plots.append(precision_recall_plot(models, f"Precision and recall: {about}"))
        plots.append(calibration_plot(models, f"Calibration: {about}"))
        plots.append(decision_plot(models, f"Decision curve: {about}"))
    return plots
