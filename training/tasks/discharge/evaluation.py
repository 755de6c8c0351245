"""What both discharge models report, beyond what every forecast does."""

from collections import defaultdict

import numpy as np

from app.tasks.discharge.answers import HORIZONS
from app.tasks.discharge.counts import LEVEL, expected_count
from training.dataset.people import SMALLEST_GROUP
from training.dataset.stays import Ending
from training.metrics.report_items import SERVED, Cell, Evaluation, Table
from training.modeling.survival.examples import SurvivalOutcomes
from training.tasks.forecast.dataset import MORNING
from training.tasks.forecast.evaluation import HeldOutForecasts, auroc_row, evaluate_forecast

_NEAR = HORIZONS[:2]


def evaluate_discharge(tested: HeldOutForecasts, who: str) -> Evaluation:
    intervals = [] if tested.site.profile.data.dates_shifted else [_unit_intervals(tested)]
    evaluation = evaluate_forecast(tested, "Discharge alive", who, [_by_ending(tested), *intervals])
    evaluation.summary += " Discharge orders and planning are not among the inputs."
    return evaluation


def _by_ending(tested: HeldOutForecasts) -> Table:
    outcomes, rows = tested.outcomes, list[list[Cell]]()
    for ending, name in (
        (Ending.ORDINARY, "Home, rehabilitation, nursing home or not stated"),
        (Ending.TRANSFER, "Transfer to another hospital"),
        (Ending.HOSPICE, "Hospice"),
    ):
        own = outcomes.ending == ending
        compared = (
            tested.scored(SERVED, days, own | ~outcomes.within([days])[:, 0]) for days in _NEAR
        )
        rows.append(auroc_row(tested, name, own, list(compared)))
    for ending, name in ((Ending.DEATH, "Died"), (Ending.OPEN, "Still open, so censored")):
        rows.append([*auroc_row(tested, name, outcomes.ending == ending, []), None, None])
    return Table(
        "By how the stay ended",
        ["Ending", "Patients", *(f"auroc_{days}d" for days in _NEAR)],
        rows,
        f"Discharges of each kind against all the mornings without a discharge. Counts under "
        f"{SMALLEST_GROUP} are censored.",
    )


def interval_coverage(
    outcomes: SurvivalOutcomes, forecast: np.ndarray, days: int, groups: list[object]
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


def _unit_intervals(tested: HeldOutForecasts) -> Table:
    morning = tested.outcomes.hour == MORNING
    outcomes, forecasts = tested.outcomes[morning], tested.probabilities[SERVED][morning]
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
