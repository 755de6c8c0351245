"""The figures, tables and plots that both discharge models report."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from app.tasks.discharge.counts import LEVEL, expected_count
from app.tasks.discharge.model import HORIZONS
from app.timeline.clock import HOUR
from training.dataset.people import SMALLEST_GROUP
from training.metrics.binary import Scored, calibration_error, discrimination, probability_measures
from training.metrics.bootstrap import Bootstrap, BootstrapSamples, margins_of, metrics_of
from training.metrics.curves import (
    calibration_plot,
    decision_plot,
    precision_recall_plot,
    roc_plot,
)
from training.metrics.exhibits import SERVED, Cell, Evaluation, Plot, Table
from training.metrics.subgroups import group_row, subgroup_table
from training.tasks.discharge.examples import MORNING, Flags, Outcomes
from training.tasks.discharge.stays import Ending
from training.tasks.discharge.trial import HOURS, Trial

_NEAR = HORIZONS[:2]
_LAST_HOURS = 4


def evaluate(trial: Trial, who: str) -> Evaluation:
    figures = {model: _figures(trial, model) for model in trial.forecasts}
    for hour in HOURS[1:]:
        for days in _NEAR:
            rows = trial.scored(SERVED, days, hour=hour)
            name = f"calibration_error_{days}d_at_{hour}"
            figures[SERVED][name] = calibration_error(trial.bootstrap, rows)
    outcomes = trial.outcomes
    return Evaluation(
        f"Discharge alive within 1, 2, 4, 7 and 10 days, forecast at 07:00 on "
        f"{np.count_nonzero(outcomes.hour == MORNING):,} hospital days of "
        f"{len(trial.people):,} {who}. Discharge orders and planning are not among the inputs.",
        metrics_of(figures),
        margins_of(figures),
        [
            *_curves(trial),
            _by_hour(trial),
            _by_ending(trial),
            *([] if trial.site.profile.data.dates_shifted else [_unit_intervals(trial)]),
            subgroup_table(trial.bootstrap, trial.people, lambda group: _aurocs(trial, group)),
            trial.shapley,
        ],
    )


def _figures(trial: Trial, model: str) -> dict[str, BootstrapSamples]:
    measured = {d: probability_measures(trial.bootstrap, trial.scored(model, d)) for d in HORIZONS}
    return {f"{name}_{d}d": measured[d][name] for name in measured[1] for d in HORIZONS}


def _aurocs(trial: Trial, bootstrap: Bootstrap) -> dict[str, BootstrapSamples]:
    return {
        f"auroc_{days}d": discrimination(bootstrap, trial.scored(SERVED, days))["auroc"]
        for days in _NEAR
    }


def _curves(trial: Trial) -> Iterator[Plot]:
    models = {model: trial.scored(model, 1) for model in trial.forecasts}
    yield roc_plot(models, "ROC curve, discharge within 1 day")
    yield precision_recall_plot(models, "Precision and recall, within 1 day")
    yield decision_plot(models, "Decision curve, within 1 day")
    by_hour = {f"{hour:02}:00": trial.scored(SERVED, 1, hour=hour) for hour in HOURS}
    yield calibration_plot(by_hour, "Calibration within 1 day, by time of day")
    by_horizon = {f"within {days} d": trial.scored(SERVED, days) for days in HORIZONS}
    yield calibration_plot(by_horizon, "Calibration at 07:00, by horizon")


def _by_hour(trial: Trial) -> Table:
    outcomes = trial.outcomes
    not_leaving_yet = outcomes.until - outcomes.time > _LAST_HOURS * HOUR
    rows: list[list[Cell]] = []
    for hour in HOURS:
        for days in _NEAR:
            scored = trial.scored(SERVED, days, hour=hour)
            figures = probability_measures(trial.bootstrap, scored)
            early = discrimination(
                trial.bootstrap, trial.scored(SERVED, days, not_leaving_yet, hour)
            )
            draws = (figures["auroc"], early["auroc"], figures["calibration_error"])
            rows.append([f"{hour:02}:00", days, len(scored.labels), *(d.estimate() for d in draws)])
    return Table(
        "By time of day",
        ["Time", "Days", "Rows", "AUROC", f"Without the last {_LAST_HOURS} h", "Calibration error"],
        rows,
        f"Leaving out each stay's last {_LAST_HOURS} hours shows how much of the AUROC comes from "
        "patients who are already on their way out, when a forecast is of least use.",
    )


def _by_ending(trial: Trial) -> Table:
    outcomes, rows = trial.outcomes, list[list[Cell]]()
    for ending, name in (
        (Ending.ORDINARY, "Home, rehabilitation, nursing home or not stated"),
        (Ending.TRANSFER, "Transfer to another hospital"),
        (Ending.HOSPICE, "Hospice"),
    ):
        own = outcomes.ending == ending
        compared = (
            trial.scored(SERVED, days, own | ~outcomes.within([days])[:, 0]) for days in _NEAR
        )
        rows.append(auroc_row(trial, name, own, list(compared)))
    for ending, name in ((Ending.DEATH, "Died"), (Ending.OPEN, "Still open, so censored")):
        rows.append([*auroc_row(trial, name, outcomes.ending == ending, []), None, None])
    return Table(
        "By how the stay ended",
        ["Ending", "Patients", *(f"auroc_{days}d" for days in _NEAR)],
        rows,
        f"Discharges of each kind against all the mornings without a discharge. Counts under "
        f"{SMALLEST_GROUP} are censored.",
    )


def auroc_row(trial: Trial, name: str, rows: Flags, scored: list[Scored]) -> list[Cell]:
    aurocs = [discrimination(trial.bootstrap, each)["auroc"].estimate() for each in scored]
    return group_row(name, len(np.unique(trial.outcomes.patient[rows])), aurocs)


def interval_coverage(
    outcomes: Outcomes, forecast: np.ndarray, days: int, groups: list[object]
) -> tuple[int, float, float]:
    """The number of groups, how often their intervals claim to hold the count, and how often do."""
    members = defaultdict(list)
    for row, group in enumerate(groups):
        members[group].append(row)
    left, known = outcomes.within([days])[:, 0], outcomes.known([days])[:, 0]
    claims, hits = [], []
    for rows in members.values():
        if known[rows].all():
            count = expected_count(forecast[rows].tolist())
            claims.append(count.probability)
            hits.append(count.low <= left[rows].sum() <= count.high)
    return len(hits), sum(claims) / max(len(hits), 1), sum(hits) / max(len(hits), 1)


def _unit_intervals(trial: Trial) -> Table:
    morning = trial.outcomes.hour == MORNING
    outcomes, forecasts = trial.outcomes[morning], trial.forecasts[SERVED][morning]
    unit_days: list[object] = list(zip(outcomes.unit, outcomes.time, strict=True))
    return Table(
        "Intervals for a unit's discharges",
        ["Days", "Unit mornings", "Claimed coverage", "Observed coverage"],
        [
            [days, *interval_coverage(outcomes, forecasts[:, at], days, unit_days)]
            for at, days in enumerate(_NEAR)
        ],
        f"As the census gives them, counting test patients only. Each claims {LEVEL:.0%} or more.",
    )
