"""Mixed load on every replica, and a ledger of what was acknowledged and answered."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from random import Random
from typing import Any

import httpx
import msgspec

from app.fhir.references import digest
from benchmarks.faults.feeds import Feed, progress_shown
from benchmarks.servers.wardcast import Replica

WRITERS = 2
READERS = 3
_LONGEST_RUN_SECONDS = 3600
# The question whose answer lists the active orders, and so shows which writes it has seen.
_WITNESS = "dose-risk"
QUESTIONS = (_WITNESS, "predict/medications", "predict/orders", "discharge-risk")


def ask(http: httpx.Client, question: str, patient_id: str, **options: Any) -> httpx.Response:
    if question.startswith("predict/"):
        return http.post(f"/{question}", json={"patient_id": patient_id, **options})
    return http.get(f"/patients/{patient_id}/{question}", params=options)


def answer_digest(answer: object) -> str:
    return digest(msgspec.json.encode(answer, order="sorted"))


@dataclass
class Ledger:
    feeds: list[Feed]
    answers: dict[str, str] = field(default_factory=dict)
    """The digest of each answer, by prediction id."""
    versions: set[str] = field(default_factory=set)
    checked_for_staleness: int = 0
    stale: list[str] = field(default_factory=list)
    outcomes: Counter[str] = field(default_factory=Counter)

    @classmethod
    def of(cls, patient_ids: Sequence[str]) -> "Ledger":
        feeds = [patient_id for patient_id in patient_ids for _ in range(WRITERS)]
        return cls([Feed(number, patient_id) for number, patient_id in enumerate(feeds)])

    @property
    def patient_ids(self) -> list[str]:
        return [feed.patient_id for feed in self.feeds[::WRITERS]]


class Load:
    def __init__(self, replicas: Sequence[Replica], ledger: Ledger, rest: float) -> None:
        """Each of the clients rests for `rest` seconds between requests."""
        self._replicas = replicas
        self._ledger = ledger
        self._rest = rest
        self._lock = threading.Lock()
        self._stopping = threading.Event()

    @contextmanager
    def running(self) -> Iterator[None]:
        feeds = self._ledger.feeds
        steps: list[Callable[[Random], None]] = [self._read_any] * READERS
        steps += [partial(self._write_any, feeds[n::WRITERS]) for n in range(WRITERS)]
        self._stopping.clear()
        with ThreadPoolExecutor(len(steps)) as pool:
            clients = pool.map(self._repeat, steps, map(Random, range(len(steps))))
            try:
                yield
            finally:
                self._stopping.set()
            list(clients)
        # A write that got no answer may or may not have been stored. Sending it again settles it.
        for feed in feeds:
            if feed.pending and not self.write(feed, Random(0)):
                raise RuntimeError("a write failed although every server is up")

    def write(self, feed: Feed, rng: Random) -> bool:
        post = partial(httpx.Client.post, url="/fhir", json=feed.next_write(rng))
        if stored := self._send(post, rng) is not None:
            feed.acknowledge()
        return stored

    def read(self, question: str, patient_id: str, rng: Random) -> None:
        ledger = self._ledger
        due = {f.number: f.acknowledged for f in ledger.feeds if f.patient_id == patient_id}
        response = self._send(lambda http: ask(http, question, patient_id), rng)
        if response is None:
            return
        answer = response.json()
        with self._lock:
            ledger.answers[answer["prediction_id"]] = answer_digest(answer)
            ledger.versions.add(answer["model"]["version"])
            if question == _WITNESS:
                ledger.checked_for_staleness += 1
                shown = progress_shown(response.text)
                if any(shown.get(feed, 0) < count for feed, count in due.items()):
                    ledger.stale.append(f"{patient_id} showed writes {shown}, not {due}")

    def _repeat(self, step: Callable[[Random], None], rng: Random) -> None:
        deadline = time.monotonic() + _LONGEST_RUN_SECONDS
        while not self._stopping.wait(self._rest) and time.monotonic() < deadline:
            step(rng)

    def _write_any(self, feeds: Sequence[Feed], rng: Random) -> None:
        feed = rng.choice(feeds)
        # Half the writes are read back at once; the rest leave state further behind.
        if self.write(feed, rng) and rng.random() < 0.5:
            self.read(_WITNESS, feed.patient_id, rng)
        self._stopping.wait(self._rest)

    def _read_any(self, rng: Random) -> None:
        question = rng.choice([_WITNESS, *QUESTIONS])
        self.read(question, rng.choice(self._ledger.patient_ids), rng)

    def _send(
        self, request: Callable[[httpx.Client], httpx.Response], rng: Random
    ) -> httpx.Response | None:
        try:
            response = request(rng.choice(self._replicas).http)
        except httpx.TransportError:
            self._count("no connection")
            return None
        advice = " with Retry-After" if "retry-after" in response.headers else ""
        self._count(f"{response.status_code}{advice}")
        return response if response.status_code == 200 else None

    def _count(self, outcome: str) -> None:
        with self._lock:
            self._ledger.outcomes[outcome] += 1
