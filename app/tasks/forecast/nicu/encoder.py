"""What is remembered of an infant. Structured data and notes are kept apart until read."""

from collections.abc import Sequence
from datetime import datetime, tzinfo

import msgspec

from app.fhir.readers.notes import NOTE_PREFIX
from app.fhir.readers.observation import TOTAL_SUFFIX
from app.site import Site
from app.tasks.forecast.nicu.subpopulations import subpopulations_of
from app.timeline.chart import Chart
from app.timeline.clock import ALWAYS, HOUR
from app.timeline.events import Event, Kind

FRESH_FOR = 36 * HOUR
"""How long a daily report holds: a day, and time for the next one to be late."""
DAYS_KEPT = 30
SINGLE, DAILY = 0, 24
"""Spans of an amount, in hours. Shift totals lie between."""

_AMOUNTS = ("oral_intake", "tube_intake", "apnea_bradycardia")
_THERAPIES = ("ventilator", "on_caffeine", "on_infusion")
# Values outside these are slips of entry, or the mother's.
_PLAUSIBLE = {
    "weight": (0.2, 20),
    "birth_weight": (0.2, 8),
    "gestational_age_at_birth": (20, 46),
    "oxygen_flow": (0, 30),
    **dict.fromkeys(_AMOUNTS, (0, 3000)),
    **dict.fromkeys(_THERAPIES, (0, 1)),
}
_ANSWERS = {"yes": 1.0, "present": 1.0, "no": 0.0, "absent": 0.0, "none": 0.0}
_NOT_MEDICATION = frozenset({"fluid", "nutrition", "line care"})
_MOST_RUNNING = 16
_SHORTEST_DAY_HOURS = 20


class Series(msgspec.Struct, array_like=True):
    """One input from one kind of source."""

    value: float = 0.0
    at: float = ALWAYS
    last_positive_at: float = ALWAYS
    running: dict[str, float] = {}
    """For a therapy: the orders and procedures that keep it on, with their starts."""
    recent: list[tuple[int, float, float]] = []
    """For an amount: the span, time and size of each recent entry."""
    by_day: dict[int, dict[int, float]] = {}
    """For an amount: the total of each local date, by span."""

    def report(self, value: float, at: float) -> None:
        if at >= self.at:
            self.value, self.at = value, at
        if value > 0:
            self.last_positive_at = max(self.last_positive_at, at)

    def start(self, source: str, at: float) -> None:
        self.running = dict(list((self.running | {source: at}).items())[-_MOST_RUNNING:])
        self.report(1, at)

    def stop(self, source: str, at: float) -> None:
        if self.running.pop(source, None) is not None:
            self.report(1, at)
            self.report(0, at)


class InfantState(msgspec.Struct, array_like=True):
    charted: dict[str, Series] = {}
    noted: dict[str, Series] = {}
    subpopulations: list[str] = []


_decode = msgspec.msgpack.Decoder(InfantState).decode


def read_infant(saved: bytes) -> InfantState:
    return _decode(saved) if saved else InfantState()


def local_day(time: float, zone: tzinfo) -> int:
    return datetime.fromtimestamp(time, zone).toordinal()


class InfantEncoder:
    def __init__(self, site: Site, saved: bytes) -> None:
        self._site = site
        self._infant = read_infant(saved)
        self._latest = ALWAYS

    def observe(self, time: float, events: Sequence[Event], chart: Chart) -> None:
        self._latest = time
        for event in events:
            if event.kind is Kind.RESULT:
                self._result(event)
            elif event.kind is Kind.CONDITION:
                known = self._infant.subpopulations
                known[:] = sorted(subpopulations_of(event.code).union(known))
            else:
                self._treatment(event)

    def save(self) -> bytes:
        if self._latest > ALWAYS:
            first_day = local_day(self._latest, self._site.zone) - DAYS_KEPT
            for series in (*self._infant.charted.values(), *self._infant.noted.values()):
                if series.by_day:
                    series.recent = [e for e in series.recent if e[1] > self._latest - FRESH_FOR]
                    series.by_day = {d: t for d, t in series.by_day.items() if d >= first_day}
        return msgspec.msgpack.encode(self._infant)

    def _charted(self, name: str) -> Series:
        return self._infant.charted.setdefault(name, Series())

    def _result(self, event: Event) -> None:
        from_note = event.code.startswith(NOTE_PREFIX)
        concept = event.code.removeprefix(NOTE_PREFIX) if from_note else event.concept
        name = concept.removesuffix("_24h")
        value = _ANSWERS.get(event.category) if event.value is None else event.value
        if name not in _PLAUSIBLE or value is None:
            return
        if not _PLAUSIBLE[name][0] <= value <= _PLAUSIBLE[name][1]:
            return
        series = self._infant.noted.setdefault(name, Series()) if from_note else self._charted(name)
        if name not in _AMOUNTS:
            series.report(value, event.clinical_time)
            return
        span = DAILY if from_note or name != concept else _span(event.category)
        if span is not None:
            self._add(series, span, event, value)

    def _add(self, series: Series, span: int, event: Event, value: float) -> None:
        # A total belongs to the date that holds most of its period. One dated only to a day is
        # that day's own.
        end = event.known_at if event.vague and span == DAILY else event.clinical_time
        middle = end - span * HOUR / 2
        series.report(value, middle)
        series.recent.append((span, end, value))
        totals = series.by_day.setdefault(local_day(middle, self._site.zone), {})
        totals[span] = value if span == DAILY else totals.get(span, 0.0) + value

    def _treatment(self, event: Event) -> None:
        kind, at = event.kind, event.clinical_time
        is_caffeine = event.code.startswith("caffeine|")
        if kind is Kind.PROCEDURE and event.concept == "ventilator":
            self._charted("ventilator").start(event.source, at)
        elif kind is Kind.MEDICATION_ORDER and is_caffeine:
            self._charted("on_caffeine").start(event.source, at)
        elif kind is Kind.ADMINISTRATION and is_caffeine:
            self._charted("on_caffeine").report(1, at)
        elif kind is Kind.ADMINISTRATION and event.category == "infusion":
            if self._site.lexicon.describe(event.code).classes.isdisjoint(_NOT_MEDICATION):
                self._charted("on_infusion").start(event.part_of, at)
        elif kind in (Kind.MEDICATION_STOP, Kind.PROCEDURE_END):
            for series in self._infant.charted.values():
                series.stop(event.source, at)


def _span(category: str) -> int | None:
    """None for a total of more than a day, which says nothing of any one day."""
    hours = category.removesuffix(TOTAL_SUFFIX)
    if hours == category or not hours.isdecimal():
        return SINGLE
    if int(hours) < _SHORTEST_DAY_HOURS:
        return int(hours)
    return DAILY if int(hours) <= DAILY + 1 else None
