"""How a model is doing in service, by week: from the audit log and the record that followed."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date, datetime, time, timedelta
from typing import Any

from sqlalchemy import ColumnElement, and_, func, select

from app.models import ModelBundle
from app.progress import track
from app.site import Site
from app.storage import audit, tables
from app.storage.cards import CONSOLE_USER, is_console
from app.storage.database import Database
from app.storage.identity import patient_id_of
from app.storage.reads import Snapshot
from app.timeline.events import Event
from training.dataset.extraction import dated_events
from training.dataset.inputs import InputCounts
from training.dataset.stays import stays_of
from training.monitoring.calls import LIVE_WITHIN, calls_in, monday_of
from training.monitoring.scores import LiveScores
from training.tasks.monitor import AuditedCall, OutcomeMonitor, ServicePeriod
from training.tasks.registry import monitors

_Calls = list[dict[str, AuditedCall[Any]]]
"""For each of a patient's audit rows, its answers by model."""


@dataclass
class Observations:
    """All that the monitor gathered, before it is turned into figures."""

    monitors: dict[str, OutcomeMonitor[Any]]
    weeks: defaultdict[ServicePeriod, LiveScores] = field(
        default_factory=lambda: defaultdict(LiveScores)
    )
    modes: defaultdict[str, LiveScores] = field(default_factory=lambda: defaultdict(LiveScores))
    """All the weeks of each mode together."""
    inputs: defaultdict[date, InputCounts] = field(default_factory=lambda: defaultdict(InputCounts))
    cards: defaultdict[tuple[date, str], Counter[str]] = field(
        default_factory=lambda: defaultdict(Counter)
    )
    """By week and kind of card, how many had each outcome."""
    other_versions: dict[str, int] = field(default_factory=dict)
    """Calls that other models answered, which are left out."""

    def scores_for(self, period: ServicePeriod) -> tuple[LiveScores, LiveScores]:
        return self.weeks[period], self.modes[period.mode]


@dataclass(frozen=True)
class Monitor:
    """Follows up one bundle's audited answers between two times, patient by patient."""

    database: Database
    bundle: ModelBundle
    site: Site
    now: float
    since: float = 0.0
    until: float = math.inf

    def observe(self) -> Observations:
        """Holds one patient's record and answers at a time."""
        found = Observations(monitors(), other_versions=self._other_versions())
        for patient, rows, events in self._patients(found):
            periods = [next(iter(row.values())).period for row in rows]
            for period in periods:
                for scores in found.scores_for(period):
                    scores.add_call(patient)
            # Whoever saw an answer may have been led by it, so modes never stand in for each other.
            for mode in {period.mode for period in periods}:
                self._judge(found, patient, mode, rows, events)
            stays = stays_of(events)
            for week in {period.week for period in periods}:
                found.inputs[week].add(events, stays, *self._span_of(week))
        self._count_cards(found)
        return found

    def _judge(
        self, found: Observations, patient: str, mode: str, rows: _Calls, events: list[Event]
    ) -> None:
        for model, monitor in found.monitors.items():
            calls = [row[model] for row in rows if model in row and row[model].period.mode == mode]
            calls.sort(key=lambda call: call.time)
            for judgement in (
                monitor.judge(calls, events, self.now, self.site.zone) if calls else ()
            ):
                for scores in found.scores_for(judgement.period):
                    scores.add(patient, model, judgement)

    def _patients(self, found: Observations) -> Iterator[tuple[str, _Calls, list[Event]]]:
        log, version = tables.audit.c, self.bundle.version
        query = select(log.patient_id).distinct()
        query = query.where(self._is_patient_call(), log.model_version == version)
        with self.database.connect() as connection:
            asked = sorted(connection.execute(query).scalars())
        done = set()
        for patient_id in track(asked, "Following up predictions", len(asked)):
            with self.database.snapshot() as connection:
                snapshot = Snapshot(connection)
                owners = snapshot.owners(patient_id)
                if owners[0] in done:
                    continue
                events = dated_events(snapshot, owners, self.site)
            done.add(owners[0])
            ids = list(map(patient_id_of, owners))
            read = (
                calls_in(row, found.monitors, self.site.zone)
                for _, row in audit.search(self.database, ids, self.since, self.until)
                if row.model_version == version and not is_console(row.user_id)
            )
            if answered := list(filter(None, read)):
                yield owners[0], answered, events

    def _span_of(self, week: date) -> tuple[float, float]:
        monday = datetime.combine(week, time(), self.site.zone)
        return monday.timestamp(), (monday + timedelta(days=7)).timestamp()

    def _is_patient_call(self) -> ColumnElement[bool]:
        log = tables.audit.c
        return and_(log.patient_id.is_not(None), log.time >= self.since, log.time < self.until)

    def _other_versions(self) -> dict[str, int]:
        log = tables.audit.c
        query = select(log.model_version, func.count()).group_by(log.model_version)
        query = query.where(self._is_patient_call(), log.model_version != self.bundle.version)
        with self.database.connect() as connection:
            return {row[0]: row[1] for row in connection.execute(query)}

    def _count_cards(self, found: Observations) -> None:
        """Those of the console and of replays were before no clinician."""
        card, log = tables.cards.c, tables.audit.c
        replays = select(log.prediction_id).where(
            self._is_patient_call(), func.abs(log.at - log.time) > LIVE_WITHIN
        )
        query = select(card.time, card.kind, card.outcome, card.prediction_id).where(
            card.time >= self.since, card.time < self.until, ~card.user_id.startswith(CONSOLE_USER)
        )
        with self.database.snapshot() as connection:
            replayed = set(connection.execute(replays).scalars())
            for served_at, kind, outcome, prediction_id in connection.execute(query):
                if prediction_id not in replayed:
                    week = monday_of(served_at, self.site.zone)
                    found.cards[week, kind][outcome or "unanswered"] += 1
