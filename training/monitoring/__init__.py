"""How a model is doing in service, by week: from the audit log and the record that followed."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime, time, timedelta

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
from training.dataset.inputs import InputTally
from training.dataset.stays import stays_of
from training.monitoring.predictions import (
    LIVE_WITHIN,
    Chance,
    Period,
    Prediction,
    judge_forecasts,
    judge_rankings,
    monday_of,
    prediction_in,
)
from training.monitoring.scores import HORIZONS, Scores


@dataclass
class Observations:
    weeks: defaultdict[Period, Scores] = field(default_factory=lambda: defaultdict(Scores))
    modes: defaultdict[str, Scores] = field(default_factory=lambda: defaultdict(Scores))
    """All the weeks of each mode together."""
    inputs: defaultdict[date, InputTally] = field(default_factory=lambda: defaultdict(InputTally))
    cards: defaultdict[tuple[date, str], Counter[str]] = field(
        default_factory=lambda: defaultdict(Counter)
    )
    """By week and kind of card, how many had each outcome."""
    other_versions: dict[str, int] = field(default_factory=dict)
    """Calls that other models answered, which are left out."""

    def scores_for(self, period: Period) -> tuple[Scores, Scores]:
        return self.weeks[period], self.modes[period.mode]


@dataclass(frozen=True)
class Monitor:
    database: Database
    bundle: ModelBundle
    site: Site
    now: float
    since: float = 0.0
    until: float = math.inf

    def observe(self) -> Observations:
        """Holds one patient's record and answers at a time."""
        found = Observations(other_versions=self._other_versions())
        for patient, predictions, events in self._patients():
            self._judge(found, patient, predictions, events)
            stays = stays_of(events)
            for week in {prediction.period.week for prediction in predictions}:
                found.inputs[week].add(events, stays, *self._span_of(week))
        self._count_cards(found)
        return found

    def _judge(
        self, found: Observations, patient: str, made: Sequence[Prediction], events: list[Event]
    ) -> None:
        for prediction in made:
            for scores in found.scores_for(prediction.period):
                scores.add_call(patient)
        # Whoever saw a ranking may have been led by it, so the modes never stand in for each other.
        for mode in {prediction.period.mode for prediction in made}:
            predictions = [p for p in made if p.period.mode == mode]
            orders, chances = judge_rankings(predictions, events)
            for order in orders:
                for scores in found.scores_for(order.prediction.period):
                    scores.add_order(patient, order)
            ranked = (("medications", chance) for chance in chances)
            for subject, chance in (*ranked, *self._forecasts(predictions, events)):
                for scores in found.scores_for(chance.prediction.period):
                    scores.add_chance(patient, subject, chance)

    def _forecasts(
        self, predictions: Sequence[Prediction], events: list[Event]
    ) -> Iterator[tuple[str, Chance]]:
        for days in HORIZONS:
            for chance in judge_forecasts(predictions, events, days, self.now, self.site.zone):
                yield f"{chance.prediction.forecast_task}_{days}d", chance

    def _patients(self) -> Iterator[tuple[str, list[Prediction], list[Event]]]:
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
                prediction_in(row, self.site.zone)
                for _, row in audit.search(self.database, ids, self.since, self.until)
                if row.model_version == version and not is_console(row.user_id)
            )
            made = [p for p in read if p.ranking is not None or p.within_days is not None]
            if made:
                yield owners[0], sorted(made, key=lambda p: p.time), events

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
