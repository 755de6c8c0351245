"""Taking FHIR into the store."""

import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from app.errors import InvalidInput, MalformedJson, Unavailable
from app.fhir.decoding import check_nesting, type_of
from app.fhir.entries import Entry
from app.fhir.envelopes import Bundle, BundleEntry, EntryRequest, RawEntry
from app.fhir.parsing import EntryParser, ParsedBatch
from app.fhir.payloads import take_body, without_byte_order_mark
from app.fhir.readers.medications import ordered_drug
from app.fhir.record import Record
from app.fhir.resources.medications import MedicationRequest
from app.serving import metrics, throttle
from app.site import Site
from app.storage.database import Database
from app.storage.reads import Snapshot, find_by_alias
from app.storage.writes import write

_PROBLEMS_NAMED = 10
_ENTRIES_PER_COMMIT = 1000
_ENTRIES_WHILE_BUSY = 40


@dataclass(frozen=True)
class Receipt:
    """What became of a write: what was parsed, and the keys that changed the store."""

    parsed: ParsedBatch
    changed: set[str]
    bundle: Bundle | None

    @property
    def resource_types(self) -> set[str]:
        return {entry.key.partition("/")[0] for entry in self.parsed.entries}

    @property
    def shows_life(self) -> bool:
        """Whether the feed works: this was a heartbeat, or some of it could be used."""
        usable = any(not entry.about_nobody for entry in self.parsed.entries)
        return usable or not (self.parsed.problems or self.parsed.entries)


class Ingest:
    """One write request: it parses the FHIR, stores it, and returns a receipt."""

    def __init__(self, database: Database, site: Site) -> None:
        self._database = database
        self._throttle = throttle.Throttle()
        self._parsed = ParsedBatch(site, partial(find_by_alias, database), pause=self._throttle)

    def post(self, body: bytes) -> Receipt:
        return self._store(take_body(body, self._parsed))

    def put(self, resource_type: str, resource_id: str, body: bytes) -> Receipt:
        body = without_byte_order_mark(body)
        if not body.strip():
            raise MalformedJson("body: it is empty")
        check_nesting(body, "")
        if type_of(body, "") != resource_type:
            raise InvalidInput("resourceType: it differs from the type in the URL")
        if resource_type == "Bundle":
            return self.post(body)
        key = f"{resource_type}/{resource_id}"
        entry = BundleEntry(request=EntryRequest(method="PUT", url=key))
        EntryParser(self._parsed).take([RawEntry(resource_type, 0, resource_type, body, entry)])
        if any(taken.key != key for taken in self._parsed.entries):
            raise InvalidInput(f"{resource_type}.id: it differs from the id in the URL")
        return self._store(None)

    def delete(self, resource_type: str, resource_id: str) -> Receipt:
        request = EntryRequest(method="DELETE", url=f"{resource_type}/{resource_id}")
        EntryParser(self._parsed).take([RawEntry("URL", 0, "", None, BundleEntry(request=request))])
        return self._store(None)

    def _store(self, bundle: Bundle | None) -> Receipt:
        """A batch stores its good entries. Anything else is refused whole for one bad one."""
        parsed = self._parsed
        if parsed.problems and not (bundle and bundle.type == "batch"):
            problems = sorted(parsed.problems, key=lambda problem: problem.position)
            more = len(problems) - _PROBLEMS_NAMED
            named = [problem.message for problem in problems[:_PROBLEMS_NAMED]]
            named += [f"and {more:,} more"] if more > 0 else []
            raise InvalidInput(f"{'; '.join(named)}. Nothing was stored.")
        changed: set[str] = set()
        for entries in _commits(
            parsed.entries, whole=bool(bundle and bundle.type == "transaction")
        ):
            stored = write(self._database, entries)
            changed |= stored
            # The write is done, and must not be reported as failed for want of a count.
            with suppress(Unavailable):
                self._count([entry for entry in entries if entry.key in stored])
            self._throttle()
        return Receipt(parsed, changed, bundle)

    def _count(self, stored: list[Entry]) -> None:
        metrics.resources_stored.inc(len(stored))
        if stamps := [e.version.last_updated for e in stored if e.version.last_updated]:
            metrics.feed_lag_seconds.observe(max(time.time() - max(stamps), 0.0))
        orders = [e.resource for e in stored if isinstance(e.resource, MedicationRequest)]
        context = []
        if referring := [order for order in orders if order.medication_reference]:
            with self._database.snapshot() as connection:
                context = Snapshot(connection).context(referring, ())
        record = Record(context, self._parsed.site)
        for order in orders:
            if not order.retracted:
                mapped = ordered_drug(order, record).resolved
                metrics.drug_orders.labels("yes" if mapped else "no").inc()


def _commits(entries: list[Entry], *, whole: bool) -> Iterator[list[Entry]]:
    """A large body goes in several commits, since SQLite's audit rows wait for each."""
    if whole or len(entries) <= _ENTRIES_PER_COMMIT:
        yield entries
        return
    start = 0
    while start < len(entries):
        size = _ENTRIES_WHILE_BUSY if throttle.is_busy() else _ENTRIES_PER_COMMIT
        yield entries[start : start + size]
        start += size
