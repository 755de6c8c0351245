"""The 26 features of table 1 in Temple et al.

Amounts cover the last 24 elapsed hours. Counters count local calendar dates.
"""

import math
from collections.abc import Callable
from datetime import tzinfo
from typing import NamedTuple

from app.tasks.forecast.nicu.encoder import (
    DAILY,
    DAYS_KEPT,
    FRESH_FOR,
    Series,
    local_day,
    read_infant,
)
from app.tasks.forecast.nicu.subpopulations import SUBPOPULATIONS
from app.timeline.chart import Chart
from app.timeline.clock import ALWAYS, DAY

UNKNOWN = math.nan
_NOTHING = Series()
_WEIGHT_HOLDS_FOR = 14 * DAY


class NicuFeatures(NamedTuple):
    weight: float
    birth_weight: float
    apnea_bradycardia_events: float
    oral_feeds: float
    tube_feeds: float
    oral_percent: float
    gestational_age: float
    gestational_age_at_birth: float
    day_of_life: float
    oxygen_flow: float
    on_infusion: float
    on_caffeine: float
    on_ventilator: float
    days_since_apnea_bradycardia: float
    days_off_infusion: float
    days_off_caffeine: float
    days_off_ventilator: float
    days_off_oxygen: float
    days_oral_above_90: float
    total_feeds: float
    weight_to_birth_weight: float
    oral_feeds_per_kg: float
    premature: float
    cardiac: float
    gi_surgery: float
    neurosurgery: float


def nicu_features(saved: bytes, chart: Chart, time: float, zone: tzinfo) -> NicuFeatures:
    """NaN for what the record does not give. The chart must have a date of birth."""
    record = _Reading(saved, chart, time, zone)
    weight = record.latest("weight", _WEIGHT_HOLDS_FOR)
    birth_weight = record.latest("birth_weight")
    at_birth = record.latest("gestational_age_at_birth")
    oral, tube = record.feeds(record.last_24_hours)
    events, days_since_event = record.apnea()
    oxygen, days_off_oxygen = record.oxygen()
    on_infusion, days_off_infusion = record.therapy("on_infusion")
    on_caffeine, days_off_caffeine = record.therapy("on_caffeine")
    on_ventilator, days_off_ventilator = record.therapy("ventilator")
    return NicuFeatures(
        weight=weight,
        birth_weight=birth_weight,
        apnea_bradycardia_events=events,
        oral_feeds=oral,
        tube_feeds=tube,
        oral_percent=_oral_percent(oral, tube),
        gestational_age=at_birth + record.day_of_life / 7,
        gestational_age_at_birth=at_birth,
        day_of_life=record.day_of_life,
        oxygen_flow=oxygen,
        on_infusion=on_infusion,
        on_caffeine=on_caffeine,
        on_ventilator=on_ventilator,
        days_since_apnea_bradycardia=days_since_event,
        days_off_infusion=days_off_infusion,
        days_off_caffeine=days_off_caffeine,
        days_off_ventilator=days_off_ventilator,
        days_off_oxygen=days_off_oxygen,
        days_oral_above_90=record.days_oral_above_90(),
        total_feeds=oral + tube,
        weight_to_birth_weight=weight / birth_weight,
        oral_feeds_per_kg=oral / weight,
        **{name: float(name in record.infant.subpopulations) for name in SUBPOPULATIONS},
    )


def _oral_percent(oral: float, tube: float) -> float:
    return 100 * oral / (oral + tube) if oral + tube else 0.0


class _Reading:
    """An infant's state at one moment. Structured data is asked first, then notes."""

    def __init__(self, saved: bytes, chart: Chart, time: float, zone: tzinfo) -> None:
        assert chart.born_at is not None
        self.infant = read_infant(saved)
        self._chart, self._time, self._zone = chart, time, zone
        self._today = local_day(time, zone)
        self.day_of_life = max(self._today - local_day(chart.born_at, zone), 0)

    def _sources(self, name: str) -> tuple[Series, Series]:
        return self.infant.charted.get(name, _NOTHING), self.infant.noted.get(name, _NOTHING)

    def _days_since(self, time: float) -> int:
        """What has never happened has not happened since birth."""
        return self.day_of_life if time == ALWAYS else self._today - local_day(time, self._zone)

    def latest(self, name: str, holds_for: float = math.inf) -> float:
        """A note is used once the structured value is missing or more than a report older."""
        charted, noted = self._sources(name)
        overtaken = holds_for < math.inf and noted.at > charted.at + FRESH_FOR
        series = noted if overtaken or charted is _NOTHING else charted
        return series.value if self._time - series.at < holds_for else UNKNOWN

    def last_24_hours(self, series: Series) -> float | None:
        """From the finest entries that there are, so a total is never added to its parts."""
        sums: dict[int, float] = {}
        for span, at, value in sorted(series.recent, key=lambda entry: entry[:2]):
            if span == DAILY and self._time - at < FRESH_FOR:
                sums[span] = value
            elif self._time - at <= DAY:
                sums[span] = sums.get(span, 0.0) + value
        return _finest(sums)

    def feeds(self, amount: Callable[[Series], float | None]) -> tuple[float, float]:
        """By mouth and by tube. Where only one of them is recorded, the other is none."""
        routes = self._sources("oral_intake"), self._sources("tube_intake")
        amounts = [amount(charted) for charted, _ in routes]
        is_charted = amounts != [None, None]
        for at, (charted, noted) in enumerate(routes):
            if amounts[at] is None and (charted is _NOTHING or not is_charted):
                amounts[at] = amount(noted)
        oral, tube = amounts
        return (UNKNOWN, UNKNOWN) if oral is None and tube is None else (oral or 0.0, tube or 0.0)

    def days_oral_above_90(self) -> float:
        """The run of whole dates up to yesterday. A date with no record does not break it."""
        run: int | None = None
        for day in range(self._today - 1, self._today - 1 - DAYS_KEPT, -1):
            percent = self._oral_percent_on(day)
            if percent <= 90:
                return run or 0
            if not math.isnan(percent):
                run = (run or 0) + 1
        return run or (UNKNOWN if self.day_of_life else 0)

    def _oral_percent_on(self, day: int) -> float:
        return _oral_percent(*self.feeds(lambda series: _finest(series.by_day.get(day, {}))))

    def apnea(self) -> tuple[float, float]:
        """Events in the last 24 hours, and days since the last. Some units chart only events."""
        charted, noted = self._sources("apnea_bradycardia")
        if (count := self.last_24_hours(charted)) is not None:
            return count, self._days_since(charted.last_positive_at)
        if (count := self.last_24_hours(noted)) is None and charted is _NOTHING:
            return UNKNOWN, UNKNOWN
        return count or 0.0, self._days_since(max(charted.last_positive_at, noted.last_positive_at))

    def oxygen(self) -> tuple[float, float]:
        """The flow, and days off it."""
        charted, noted = self._sources("oxygen_flow")
        last_on = charted.last_positive_at
        if self._time - charted.at < FRESH_FOR:
            flow = charted.value
        elif self._time - noted.at < FRESH_FOR:
            flow, last_on = noted.value, max(last_on, noted.last_positive_at)
        else:
            return UNKNOWN, UNKNOWN
        return flow, 0 if flow else self._days_since(last_on)

    def therapy(self, name: str) -> tuple[float, float]:
        """Whether it is on, and days off it. One that was never recorded was never given."""
        charted, noted = self._sources(name)
        series = noted if charted is _NOTHING else charted
        is_on = self._is_running(series) or (series.value and self._time - series.at < FRESH_FOR)
        return (1.0, 0) if is_on else (0.0, self._days_since(series.last_positive_at))

    def _is_running(self, series: Series) -> bool:
        if not series.running or (stay := self._chart.stay) is None:
            return False
        # A procedure left open in an earlier stay is over; one begun in transport is not.
        since = stay.started_at - DAY
        return any(order.source in series.running for order in self._chart.active_orders()) or any(
            source.startswith("Procedure/") and at >= since for source, at in series.running.items()
        )


def _finest(by_span: dict[int, float]) -> float | None:
    return by_span[min(by_span)] if by_span else None
