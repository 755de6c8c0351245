"""Live figures beside the training ones, as tables, `monitor.json` and `monitor.html`."""

from collections.abc import Iterator, Mapping
from datetime import date
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from app.models import ModelBundle
from app.models.manifest import Estimate, InputProfile, credits_of
from training.dataset.people import SMALLEST_GROUP
from training.evaluation.pages import render
from training.evaluation.report import model_labels
from training.metrics.curves import calibration_plot
from training.metrics.report_items import Cell, Plot, Table
from training.monitoring import Observations
from training.tasks.monitor import OutcomeMonitor
from training.tasks.registry import monitors

Metrics = dict[str, dict[str, Estimate]]

LARGE_SHIFT = 0.25


class PeriodFigures(BaseModel):
    mode: str
    week: date | None
    """None for all the weeks together."""
    counts: dict[str, int]
    judged_patients: dict[str, int]
    """By model, how many patients its figures rest on."""
    metrics: Metrics


class WeeklyCards(BaseModel):
    week: date
    kind: str
    shown: int
    accepted: int
    overridden: int
    unanswered: int


class WeeklyInputs(BaseModel):
    week: date
    patient_days: float
    events_per_day: dict[str, float]
    shifts: dict[str, float]
    """Population stability indices against the training data, largest first."""


class MonitorReport(BaseModel):
    """The contents of `monitor.json`."""

    version: str
    training: Metrics
    training_events_per_day: dict[str, float]
    periods: list[PeriodFigures]
    cards: list[WeeklyCards]
    inputs: list[WeeklyInputs]
    other_versions: dict[str, int]


def review(found: Observations, bundle: ModelBundle) -> MonitorReport:
    tasks = bundle.manifest.tasks
    trained = next((tasks[name].inputs for name in found.monitors if name in tasks), InputProfile())
    periods = []
    for mode, whole in sorted(found.modes.items()):
        weeks = {p.week: found.weeks[p] for p in sorted(found.weeks) if p.mode == mode}
        periods += [
            PeriodFigures(
                mode=mode,
                week=week,
                counts=scores.counts(found.monitors),
                judged_patients=scores.judged_patients(found.monitors),
                metrics=scores.metrics(found.monitors),
            )
            for week, scores in [*weeks.items(), (None, whole)]
        ]
    return MonitorReport(
        version=bundle.version,
        training={name: task.metrics for name, task in tasks.items()},
        training_events_per_day=trained.events_per_day,
        periods=periods,
        cards=[
            WeeklyCards(
                week=week,
                kind=kind,
                shown=outcomes.total(),
                **{name: outcomes[name] for name in ("accepted", "overridden", "unanswered")},
            )
            for (week, kind), outcomes in sorted(found.cards.items())
        ],
        inputs=[
            WeeklyInputs(
                week=week,
                patient_days=round(counts.days, 1),
                events_per_day=counts.events_per_day(),
                shifts={shift.name: shift.index for shift in counts.shifts_from(trained)},
            )
            for week, counts in sorted(found.inputs.items())
        ],
        other_versions=found.other_versions,
    )


def tables_of(result: MonitorReport) -> list[Table]:
    tables = [
        *(
            table
            for name, monitor in monitors().items()
            for table in _task_tables(result, name, monitor)
        ),
        _card_table(result),
        _input_table(result),
    ]
    return [table for table in tables if table.rows]


def write_review(
    result: MonitorReport, found: Observations, bundle: ModelBundle, out: Path
) -> None:
    tasks = bundle.manifest.tasks
    page = render(
        "monitor.html",
        review=result,
        items=[*tables_of(result), *_plots(found)],
        labels=list(model_labels(tasks)),
        credits=credits_of(tasks.values()),
    )
    out.mkdir(parents=True, exist_ok=True)
    (out / "monitor.json").write_text(result.model_dump_json(indent=2), "utf-8")
    (out / "monitor.html").write_text(page, "utf-8")


def _task_tables(result: MonitorReport, task: str, monitor: OutcomeMonitor[Any]) -> Iterator[Table]:
    count, names = next(iter(monitor.counts)), monitor.columns

    def row(period: PeriodFigures) -> list[Cell]:
        patients = period.judged_patients[task]
        figures = map(period.metrics[task].get, names)
        # Resampling so few patients gives an interval that is far too narrow.
        shown = (f.value if f and patients < SMALLEST_GROUP else f for f in figures)
        return [str(period.week or "All weeks"), patients, period.counts[count], *shown]

    trained: list[Cell] = [
        "In training",
        None,
        None,
        *map(result.training.get(task, {}).get, names),
    ]
    for mode in dict.fromkeys(period.mode for period in result.periods):
        if live := [row(p) for p in result.periods if p.mode == mode and p.counts[count]]:
            header = ["Week of", "patients", count, *names]
            yield Table(f"{task}, {mode}", header, [*live, trained])


def _card_table(result: MonitorReport) -> Table:
    header = ["Week of", "Kind", "Shown", "Accepted", "Overridden", "No feedback", "Acceptance"]
    rows = [[str(c.week), *c.model_dump(exclude={"week"}).values()] for c in result.cards]
    for row, cards in zip(rows, result.cards, strict=True):
        row.append(f"{cards.accepted / cards.shown:.1%}")
    return Table("Cards", header, rows, "Acceptance is out of all the cards shown.")


def _input_table(result: MonitorReport) -> Table:
    kinds = list(result.training_events_per_day)

    def rates(per_day: Mapping[str, float]) -> list[Cell]:
        return [f"{per_day[kind]:.1f}" if kind in per_day else None for kind in kinds]

    rows: list[list[Cell]] = [
        [str(week.week), round(week.patient_days), *rates(week.events_per_day), _shifts(week)]
        for week in result.inputs
    ]
    if rows:
        rows.append(["In training", None, *rates(result.training_events_per_day), None])
    header = [
        "Week of",
        "Patient days",
        *(kind.replace("_", " ") + "s" for kind in kinds),
        "Shifts",
    ]
    caption = (
        "Events per patient day. A shift is a population stability index above "
        f"{LARGE_SHIFT} against the training data; a few patients can cause one by chance."
    )
    return Table("Inputs", header, rows, caption)


def _shifts(week: WeeklyInputs) -> str:
    large = [f"{name} {index:.2f}" for name, index in week.shifts.items() if index > LARGE_SHIFT]
    listed = ", ".join(large[:3]) + (f" and {len(large) - 3} more" if len(large) > 3 else "")
    return listed or ("none" if week.shifts else "too few events")


def _plots(found: Observations) -> Iterator[Plot]:
    for model, monitor in found.monitors.items():
        by_mode = {mode: scores.series(model) for mode, scores in sorted(found.modes.items())}
        for name, title in monitor.plots.items():
            if scored := {mode: series[name] for mode, series in by_mode.items() if name in series}:
                yield calibration_plot(scored, f"Calibration: {title}")
