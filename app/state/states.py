"""A patient's state at a moment: from the cache when its revision is current, else from SQL."""

import zlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from enum import StrEnum
from typing import TypeVar

import msgspec

from app.errors import NotFound
from app.fhir.entries import Entry
from app.fhir.readers import read_events
from app.fhir.record import Record
from app.site import Site
from app.state.amendments import amendment_for
from app.state.caches import StateCache
from app.state.encoded import CurrentState, EncodedState, ReplayLog, move_checkpoint, state_at
from app.state.overlay import Overlay
from app.storage.database import Database
from app.storage.erasure import patient_digest
from app.storage.reads import Change, Revision, Snapshot, read_revisions
from app.storage.refusals import latest_refusals
from app.tasks.task import PatientView, Task
from app.timeline.as_of import AsOf
from app.timeline.clock import DAY
from app.timeline.events import Event

NO_SUCH_PATIENT = "There is no record of this patient"

S = TypeVar("S", CurrentState, ReplayLog)
_STATES = msgspec.msgpack.Decoder(CurrentState)
_REPLAY_LOGS = msgspec.msgpack.Decoder(ReplayLog)


class CacheOutcome(StrEnum):
    """What it took to get a patient's state."""

    HIT = "hit"
    CAUGHT_UP = "caught_up"
    REBUILT = "rebuilt"


def cache_keys(namespace: str, digest: str) -> tuple[str, str]:
    # The braces keep a patient's two keys in one slot of a cluster.
    stem = f"wardcast:{namespace}:{{{digest}}}"
    return f"{stem}:state", f"{stem}:log"


def view_of(
    patient_id: str, state: CurrentState, as_of: AsOf, drafts: Sequence[Event]
) -> PatientView:
    chart = state.encoded.chart
    safety_chart = (
        state.safety_chart if state.safety_chart is not None and as_of.at is None else chart
    )
    time = max(as_of.time, chart.latest_known_at)
    abandoned = time > state.abandoned_at
    return PatientView(
        patient_id, time, chart, safety_chart, state.encoded.encoder_state, drafts, abandoned
    )


class StateStore:
    """Gives each patient's current state, for one model and site profile.

    Cached state is used only at the patient's SQL revision. Older state is caught up from its
    replay log where that is possible, and is otherwise rebuilt from the stored record.
    """

    def __init__(
        self,
        database: Database,
        cache: StateCache,
        namespace: str,
        site: Site,
        tasks: Sequence[Task],
    ) -> None:
        self._database = database
        self._cache = cache
        self._namespace = namespace
        self._site = site
        self._tasks = tasks

    def current(self, patient_ids: Iterable[str]) -> dict[str, CurrentState | None]:
        """Each stored patient's cached state, or None where it is not at the SQL revision."""
        revisions = read_revisions(self._database, set(patient_ids))
        cached = self._cache.get([self.keys(patient_id)[0] for patient_id in revisions])
        states = (_decode(_STATES, content) for content in cached)
        return {
            patient_id: state if state and state.revision == revision else None
            for (patient_id, revision), state in zip(revisions.items(), states, strict=True)
        }

    def refresh(
        self, patient_id: str, as_of: AsOf, supplied: Sequence[Entry] = ()
    ) -> tuple[CurrentState, CacheOutcome]:
        """The state for `as_of`, with `supplied` resources counted for this call alone."""
        if supplied and self.current([patient_id]) == {patient_id: None}:
            # Or an EHR that always prefetches would never leave any state to start from.
            with suppress(NotFound):
                self._work_out(patient_id, as_of, ())
        return self._work_out(patient_id, as_of, supplied)

    def _work_out(
        self, patient_id: str, as_of: AsOf, supplied: Sequence[Entry]
    ) -> tuple[CurrentState, CacheOutcome]:
        state_key, replay_log_key = keys = self.keys(patient_id)
        cached_state, cached_replay_log = self._cache.get(keys)
        state = _decode(_STATES, cached_state)
        replay_log = _decode(_REPLAY_LOGS, cached_replay_log, zipped=True)
        resume = (
            state.encoded
            if state and replay_log and state.revision == replay_log.revision
            else None
        )
        with self._database.snapshot() as connection:
            snapshot = Snapshot(connection)
            revision = snapshot.revision(patient_id)
            overlay = Overlay.of(supplied, patient_id, snapshot)
            if revision is None or overlay.structural:
                replay_log = None
            elif replay_log is not None:
                replay_log, resume = self._catch_up(replay_log, resume, revision, overlay, snapshot)
            outcome = CacheOutcome.CAUGHT_UP
            if replay_log is None or as_of.cutoff < replay_log.checkpoint.before:
                owners = overlay.owners or snapshot.owners(patient_id)
                resources = snapshot.record(owners, overlay.resources)
                refused = latest_refusals(connection, owners)
                outcome = CacheOutcome.REBUILT
        if outcome is CacheOutcome.REBUILT:
            if not any(resource.owner for resource in resources):
                raise NotFound(NO_SUCH_PATIENT)
            events = read_events(Record(resources, self._site))
            replay_log = ReplayLog(
                revision.current if revision else 0, owners, EncodedState(), events, refused
            )
            resume = None
        assert replay_log is not None
        if overlay.resources or _is_past(as_of, replay_log):
            return self._state(replay_log, as_of, resume), outcome
        short = move_checkpoint(replay_log, as_of.cutoff, self._tasks)
        state = self._state(short or replay_log, as_of, resume)
        packed = zlib.compress(msgspec.msgpack.encode(short), 1) if short else b""
        self._cache.put({state_key: msgspec.msgpack.encode(state), replay_log_key: packed})
        return state, outcome

    def _state(
        self, replay_log: ReplayLog, as_of: AsOf, resume: EncodedState | None
    ) -> CurrentState:
        state = state_at(replay_log, as_of.cutoff, self._tasks, resume)
        days, stay = self._site.profile.encounters.abandoned_after_days, state.encoded.chart.stay
        if days is not None and stay is not None:
            state.abandoned_at = stay.last_activity_at + days * DAY
        return state

    def _catch_up(
        self,
        replay_log: ReplayLog,
        resume: EncodedState | None,
        revision: Revision,
        overlay: Overlay,
        snapshot: Snapshot,
    ) -> tuple[ReplayLog | None, EncodedState | None]:
        stored: list[Change] | None = []
        if replay_log.revision != revision.current:
            followed = revision.descends_from(replay_log.revision)
            stored = (
                snapshot.changed_since(replay_log.owners, replay_log.revision) if followed else None
            )
        if stored is None:
            return None, None
        changes, owners = overlay.after(stored), replay_log.owners
        amendment = amendment_for(changes, owners, replay_log.born_at, snapshot, self._site)
        if amendment.earliest < replay_log.checkpoint.before:
            return None, None
        events = amendment.applied_to(replay_log.events)
        still_holds = resume is not None and amendment.earliest >= resume.before
        amended = msgspec.structs.replace(replay_log, revision=revision.current, events=events)
        return amended, resume if still_holds else None

    def keys(self, patient_id: str) -> tuple[str, str]:
        return cache_keys(self._namespace, patient_digest(patient_id))


def _is_past(as_of: AsOf, replay_log: ReplayLog) -> bool:
    """Whether something has become known between `at` and now."""
    at = as_of.at
    return at is not None and any(at <= event.known_at < as_of.now for event in replay_log.events)


def _decode(
    decoder: msgspec.msgpack.Decoder[S], content: bytes | None, *, zipped: bool = False
) -> S | None:
    if not content:
        return None
    try:
        return decoder.decode(zlib.decompress(content) if zipped else content)
    except (msgspec.DecodeError, zlib.error, UnicodeDecodeError):
        return None
