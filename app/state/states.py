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
from app.state.amendments import amendment_for
from app.state.caches import StateCache
from app.state.encoded import Folded, Head, Journal, head_at, move_checkpoint
from app.state.overlay import Overlay
from app.storage.database import Database
from app.storage.erasure import patient_digest
from app.storage.reads import Change, Revision, Snapshot, read_revisions
from app.tasks.task import PatientView, Task
from app.terminology.site import Site
from app.timeline.clock import DAY
from app.timeline.events import Event
from app.timeline.moment import Moment

NO_SUCH_PATIENT = "There is no record of this patient"

S = TypeVar("S", Head, Journal)
_HEADS = msgspec.msgpack.Decoder(Head)
_JOURNALS = msgspec.msgpack.Decoder(Journal)


class Work(StrEnum):
    """What it took to get a patient's state."""

    HIT = "hit"
    CAUGHT_UP = "caught_up"
    REBUILT = "rebuilt"


def cache_keys(namespace: str, digest: str) -> tuple[str, str]:
    # The braces keep a patient's two keys in one slot of a cluster.
    stem = f"wardcast:{namespace}:{{{digest}}}"
    return f"{stem}:head", f"{stem}:journal"


def view_of(patient_id: str, head: Head, moment: Moment, drafts: Sequence[Event]) -> PatientView:
    chart = head.folded.chart
    on_hand = head.on_hand if head.on_hand is not None and moment.at is None else chart
    time = max(moment.time, chart.latest_known_at)
    abandoned = time > head.abandoned_at
    return PatientView(patient_id, time, chart, on_hand, head.folded.memory, drafts, abandoned)


class States:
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

    def current(self, patient_ids: Iterable[str]) -> dict[str, Head | None]:
        """Each stored patient's cached head, or None where it is not at the SQL revision."""
        revisions = read_revisions(self._database, set(patient_ids))
        cached = self._cache.get([self.keys(patient_id)[0] for patient_id in revisions])
        heads = (_decode(_HEADS, content) for content in cached)
        return {
            patient_id: head if head and head.revision == revision else None
            for (patient_id, revision), head in zip(revisions.items(), heads, strict=True)
        }

    def refresh(
        self, patient_id: str, moment: Moment, supplied: Sequence[Entry] = ()
    ) -> tuple[Head, Work]:
        """The head for `moment`, with `supplied` resources counted for this call alone."""
        if supplied and self.current([patient_id]) == {patient_id: None}:
            # Or an EHR that always prefetches would never leave any state to start from.
            with suppress(NotFound):
                self._work_out(patient_id, moment, ())
        return self._work_out(patient_id, moment, supplied)

    def _work_out(
        self, patient_id: str, moment: Moment, supplied: Sequence[Entry]
    ) -> tuple[Head, Work]:
        head_key, journal_key = keys = self.keys(patient_id)
        cached_head, cached_journal = self._cache.get(keys)
        head = _decode(_HEADS, cached_head)
        journal = _decode(_JOURNALS, cached_journal, zipped=True)
        resume = head.folded if head and journal and head.revision == journal.revision else None
        with self._database.snapshot() as connection:
            snapshot = Snapshot(connection)
            revision = snapshot.revision(patient_id)
            overlay = Overlay.of(supplied, patient_id, snapshot)
            if revision is None or overlay.structural:
                journal = None
            elif journal is not None:
                journal, resume = self._catch_up(journal, resume, revision, overlay, snapshot)
            work = Work.CAUGHT_UP
            if journal is None or moment.cutoff < journal.checkpoint.before:
                owners = snapshot.owners(patient_id)
                resources = snapshot.record(owners, overlay.resources)
                work = Work.REBUILT
        if work is Work.REBUILT:
            if not any(resource.owner for resource in resources):
                raise NotFound(NO_SUCH_PATIENT)
            events = read_events(Record(resources, self._site))
            journal = Journal(revision.current if revision else 0, owners, Folded(), events)
            resume = None
        assert journal is not None
        if overlay.resources or _is_past(moment, journal):
            return self._head(journal, moment, resume), work
        short = move_checkpoint(journal, moment.cutoff, self._tasks)
        head = self._head(short or journal, moment, resume)
        packed = zlib.compress(msgspec.msgpack.encode(short), 1) if short else b""
        self._cache.put({head_key: msgspec.msgpack.encode(head), journal_key: packed})
        return head, work

    def _head(self, journal: Journal, moment: Moment, resume: Folded | None) -> Head:
        head = head_at(journal, moment.cutoff, self._tasks, resume)
        days, stay = self._site.profile.encounters.abandoned_after_days, head.folded.chart.stay
        if days is not None and stay is not None:
            head.abandoned_at = stay.last_activity_at + days * DAY
        return head

    def _catch_up(
        self,
        journal: Journal,
        resume: Folded | None,
        revision: Revision,
        overlay: Overlay,
        snapshot: Snapshot,
    ) -> tuple[Journal | None, Folded | None]:
        stored: list[Change] | None = []
        if journal.revision != revision.current:
            followed = revision.descends_from(journal.revision)
            stored = snapshot.changed_since(journal.owners, journal.revision) if followed else None
        if stored is None:
            return None, None
        amendment = amendment_for(overlay.after(stored), journal.owners, snapshot, self._site)
        if amendment.earliest < journal.checkpoint.before:
            return None, None
        events = amendment.applied_to(journal.events)
        still_holds = resume is not None and amendment.earliest >= resume.before
        amended = Journal(revision.current, journal.owners, journal.checkpoint, events)
        return amended, resume if still_holds else None

    def keys(self, patient_id: str) -> tuple[str, str]:
        return cache_keys(self._namespace, patient_digest(patient_id))


def _is_past(moment: Moment, journal: Journal) -> bool:
    """Whether something has become known between `at` and now."""
    at = moment.at
    return at is not None and any(at <= event.known_at < moment.now for event in journal.events)


def _decode(
    decoder: msgspec.msgpack.Decoder[S], content: bytes | None, *, zipped: bool = False
) -> S | None:
    if not content:
        return None
    try:
        return decoder.decode(zlib.decompress(content) if zipped else content)
    except (msgspec.DecodeError, zlib.error, UnicodeDecodeError):
        return None
