"""What must hold once the load has stopped."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import islice, product
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

from sqlalchemy import select

from app.queries.audit import audit_entries
from app.storage.database import Database
from app.storage.tables import resources
from benchmarks.faults.hospital import Hospital, post_all
from benchmarks.faults.load import QUESTIONS, Ledger, answer_digest, ask
from benchmarks.servers.wardcast import Replica

_PER_CALL = ("prediction_id", "version")


@dataclass(frozen=True)
class Check:
    claim: str
    examined: int
    breaches: list[str]

    @property
    def passed(self) -> bool:
        return self.examined > 0 and not self.breaches

    def __str__(self) -> str:
        counts = f"{len(self.breaches):,} breaches in {self.examined:,}"
        headline = f"{'pass' if self.passed else 'FAIL'}  {self.claim}: {counts}"
        return "\n      ".join([headline, *self.breaches[:5]])


def invariants(hospital: Hospital) -> list[Check]:
    return [
        writes_kept(hospital),
        answers_fresh(hospital.ledger),
        answers_audited(hospital),
        equal_to_rebuild(hospital),
    ]


def writes_kept(hospital: Hospital) -> Check:
    live = select(resources.c.key, resources.c.version_id).where(resources.c.body.is_not(None))
    with closing(Database(hospital.postgres.url())) as database, database.connect() as connection:
        stored = {tuple(row) for row in connection.execute(live) if "/feed" in row.key}
    feeds = hospital.ledger.feeds
    due = {(key, r["meta"]["versionId"]) for feed in feeds for key, r in feed.held.items()}
    lost = sorted(f"{key} version {version}" for key, version in stored ^ due)
    return Check("no acknowledged write lost", sum(feed.acknowledged for feed in feeds), lost)


def answers_fresh(ledger: Ledger) -> Check:
    claim = "no answer missing an acknowledged write"
    return Check(claim, ledger.checked_for_staleness, ledger.stale)


def answers_audited(hospital: Hospital) -> Check:
    with closing(Database(hospital.postgres.url())) as database:
        entries = audit_entries(database, None, None, None)
        audited = {entry.prediction_id: answer_digest(entry.answer) for entry in entries}
    answers = hospital.ledger.answers
    missing = [name for name, digest in answers.items() if audited.get(name) != digest]
    return Check("no answer without its audit row", len(answers), missing)


def equal_to_rebuild(hospital: Hospital) -> Check:
    """Against a new service that shares nothing with the replicas, fed from the ledger."""
    ledger, at = hospital.ledger, datetime.now(UTC).isoformat()
    folder = Path(mkdtemp(dir=hospital.folder))
    cases = list(product(ledger.patient_ids, QUESTIONS))
    different: list[str] = []
    with Replica(folder, f"sqlite:///{folder}/clean.db").started() as clean:
        post_all(clean.http, hospital.ward + [r for f in ledger.feeds for r in f.held.values()])
        for patient_id, question in cases:
            expected, *answers = (
                ask(replica.http, question, patient_id, at=at).raise_for_status().json()
                for replica in (clean, *hospital.replicas)
            )
            for answer in answers:
                different += islice(differences(answer, expected, f"{patient_id} {question}"), 1)
    examined = len(cases) * len(hospital.replicas)
    return Check("every answer equals a clean rebuild's", examined, different)


def outcomes_among(ledger: Ledger, claim: str, *allowed: str) -> Check:
    others = [
        f"{n:,} of {outcome}" for outcome, n in ledger.outcomes.items() if outcome not in allowed
    ]
    return Check(claim, ledger.outcomes.total(), others)


def differences(one: Any, other: Any, place: str) -> Iterator[str]:
    if isinstance(one, dict) and isinstance(other, dict) and one.keys() == other.keys():
        for name in sorted(one.keys() - _PER_CALL):
            yield from differences(one[name], other[name], f"{place}.{name}")
    elif isinstance(one, list) and isinstance(other, list) and len(one) == len(other):
        for position, pair in enumerate(zip(one, other, strict=True)):
            yield from differences(pair[0], pair[1], f"{place}[{position}]")
    elif one != other and not _within_float_tolerance(one, other):
        yield f"{place}: {one!r:.80}, not {other!r:.80}"


def _within_float_tolerance(one: Any, other: Any) -> bool:
    return isinstance(one, float) and isinstance(other, float) and abs(one - other) <= 1e-5
