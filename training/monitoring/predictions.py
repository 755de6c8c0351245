"""What the audit log says was predicted, and what happened afterwards."""

import json
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, timedelta, tzinfo
from typing import Any, NamedTuple

from app.storage.audit import AuditRow
from app.tasks.discharge.population import Population
from app.timeline.clock import DAY, MINUTE, to_datetime
from app.timeline.events import Event
from training.tasks.discharge.stays import Ending, admissions
from training.tasks.medications.labels import order_events

# A ranking answers for the orders that follow within this time.
RANKING_HOLDS = 30 * MINUTE
# A call about a moment further than this from its own is a replay.
LIVE_WITHIN = 10 * MINUTE


class Period(NamedTuple):
    mode: str
    week: date
    """Its Monday."""


@dataclass(frozen=True, slots=True)
class Prediction:
    time: float
    period: Period
    drafts: frozenset[str]
    ranking: dict[str, float] | None
    """Each drug's probability, the likeliest first."""
    within_days: dict[str, float] | None
    forecast_task: str
    """The model behind `within_days`: `discharge` or `nicu`."""


@dataclass(frozen=True, slots=True)
class Order:
    """A drug that was ordered, and the ranking that had its chance to name it."""

    prediction: Prediction
    rank: int | None


@dataclass(frozen=True, slots=True)
class Chance:
    """A probability that was given, and how things turned out."""

    prediction: Prediction
    probability: float
    came_true: bool


def monday_of(time: float, zone: tzinfo) -> date:
    day = to_datetime(time).astimezone(zone).date()
    return day - timedelta(days=day.weekday())


def prediction_in(row: AuditRow, zone: tzinfo) -> Prediction:
    time = row.time if row.at is None else row.at
    mode = "displayed" if row.shown else "silent"
    if abs(time - row.time) > LIVE_WITHIN:
        mode += " (replayed)"
    answer = json.loads(row.answer or "null")
    drugs = _find(answer, "medications")
    return Prediction(
        time,
        Period(mode, monday_of(time, zone)),
        frozenset(json.loads(row.drafts or "[]")),
        None if drugs is None else {drug["code"]: drug["probability"] for drug in drugs},
        _find(answer, "within_days"),
        Population(_find(answer, "population") or Population.ADULT).task,
    )


def _find(answer: object, field: str) -> Any:
    """A REST answer has the field at its top; a hook's has it among its `answers`."""
    if isinstance(answer, dict):
        if field in answer:
            return answer[field]
        answer = list(answer.values())
    parts = answer if isinstance(answer, list) else ()
    return next((found for part in parts if (found := _find(part, field)) is not None), None)


def judge_rankings(
    predictions: Sequence[Prediction], events: Sequence[Event]
) -> tuple[list[Order], list[Chance]]:
    """Each order event is judged once, by the last ranking before it, however many were asked for.

    A drug that was a draft in that request goes back to the last one in which it was not.
    """
    rankings = [p for p in predictions if p.ranking is not None]
    times = [p.time for p in rankings]
    orders, chances = [], []
    for event in order_events(events) if rankings else ():
        opened, drugs = event.opened_at, event.drugs
        recent = rankings[bisect_left(times, opened - RANKING_HOLDS) : bisect_right(times, opened)]
        for drug in sorted(drugs):
            if blind := next((p for p in reversed(recent) if drug not in p.drafts), None):
                listed = list(blind.ranking or ())
                orders.append(Order(blind, listed.index(drug) + 1 if drug in listed else None))
        if last := next((p for p in reversed(recent) if not p.drafts), None):
            chances += [Chance(last, p, drug in drugs) for drug, p in (last.ranking or {}).items()]
    return orders, chances


def judge_forecasts(
    predictions: Sequence[Prediction], events: Sequence[Event], days: int, now: float, zone: tzinfo
) -> Iterator[Chance]:
    """A patient's first discharge forecast of each day, once its horizon has passed."""
    forecasts = [p for p in predictions if p.within_days and str(days) in p.within_days]
    stays = admissions(events) if forecasts else []
    judged = set()
    for forecast in forecasts:
        time, due = forecast.time, forecast.time + days * DAY
        day = to_datetime(time).astimezone(zone).date()
        stay = next((stay for stay in stays if stay.admitted_at <= time < stay.until), None)
        # Judging early would count those who left, and not yet those who stayed.
        if stay is None or day in judged or time <= now < due:
            continue
        judged.add(day)
        if stay.ending is not Ending.OPEN or stay.until >= due:
            left = stay.until <= due and stay.ending not in (Ending.OPEN, Ending.DEATH)
            yield Chance(forecast, (forecast.within_days or {})[str(days)], left)
