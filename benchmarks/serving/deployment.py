"""`wardcast serve` on a core of its own, with a key, its own Redis, and a copy of the ward."""

import argparse
import re
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from app.models import STARTER, ModelBundle, locate
from app.storage import audit
from app.storage.schema import open_database
from benchmarks.servers.processes import LOOPBACK, Server, eventually
from benchmarks.servers.stores import Postgres, Redis
from benchmarks.servers.wardcast import Replica
from benchmarks.serving import calls
from benchmarks.serving.calls import Call
from benchmarks.serving.machine import LOAD_CORE, SERVER_CORE, CpuClock, describe_machine, pinned
from benchmarks.serving.ward import Ward

_STATE_READS = re.compile(r'^wardcast_state_reads_total\{work="(\w+)"\} (\S+)', re.MULTILINE)
# The limiter still runs, but one key may send all the load.
_RATE_LIMIT = 1_000_000


class Connection:
    """One call at a time. It adds far less to the wall time than httpx would."""

    def __init__(self, port: int, key: str) -> None:
        self._http = HTTPConnection(LOOPBACK, port, timeout=300)
        self._headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}

    def send(self, call: Call) -> tuple[int, bytes, float]:
        """The status, the content, and the seconds until its last byte."""
        body = call.filled() or None
        started = time.perf_counter()
        self._http.request(call.method, call.path, body, self._headers)
        response = self._http.getresponse()
        return response.status, response.read(), time.perf_counter() - started

    def ask(self, call: Call) -> Any:
        return call.check(*self.send(call)[:2])

    def close(self) -> None:
        self._http.close()


@dataclass(frozen=True)
class Setup:
    ward: Ward
    model: str
    seconds: float
    """How long each measurement goes on."""


class Elapsed(NamedTuple):
    """Since the service was launched."""

    seconds: float
    cpu_seconds: float


@dataclass(frozen=True)
class Deployment:
    folder: Path
    database_url: str
    settings: dict[str, Any]
    redis: Redis
    service: Replica
    connection: Connection
    ready: Elapsed
    warm: Elapsed

    def state_reads(self) -> Counter[str]:
        text = self.connection.send(calls.get("/metrics"))[1].decode()
        return Counter({work: int(float(count)) for work, count in _STATE_READS.findall(text)})

    def last_audit_entry(self) -> int:
        with closing(open_database(self.database_url)) as database:
            return audit.last_number(database)


@contextmanager
def deploy(setup: Setup, *, postgres: bool = False) -> Iterator[Deployment]:
    ward = setup.ward
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory(prefix="run-", dir=ward.folder)))
        if postgres:
            server = stack.enter_context(closing(Postgres()))
            ward.load_into(url := server.url())
            server.run("ANALYZE")
        else:
            url = ward.copy_of_store(folder)
        redis = stack.enter_context(closing(Redis(folder)))
        settings: dict[str, Any] = {
            "database_url": url,
            "redis_url": redis.url,
            "site": ward.site,
            "model": setup.model,
            "rate_limit": _RATE_LIMIT,
        }
        service = stack.enter_context(closing(Replica(folder, **settings)))
        started = time.perf_counter()
        with pinned(SERVER_CORE):
            service.launch()
        service.wait_until_up()
        clock = CpuClock([service])
        ready = Elapsed(time.perf_counter() - started, clock())
        wait_until_warm(service)
        warm = Elapsed(time.perf_counter() - started, clock())
        connection = stack.enter_context(closing(Connection(service.port, service.key)))
        yield Deployment(folder, url, settings, redis, service, connection, ready, warm)


def wait_until_warm(service: Server) -> None:
    """A new worker builds every inpatient's state in the background, which would count as load."""
    eventually(lambda: "warmed" in service.log.read_text(), 900)


def parser_for(tool: str, about: str | None, patients: int) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(f"python -m benchmarks.serving.{tool}", description=about)
    parser.add_argument("--folder", type=Path, help="keep the ward here, for later runs")
    parser.add_argument("--patients", type=int, default=patients)
    parser.add_argument("--seed", type=int, default=1, help="another seed gives other patients")
    parser.add_argument("--model", default=STARTER, help="a bundle, or `starter`")
    parser.add_argument("--seconds", type=float, default=3, help="the length of a timed run")
    return parser


@contextmanager
def set_up(options: argparse.Namespace) -> Iterator[Setup]:
    print(describe_machine(), flush=True)
    with TemporaryDirectory(prefix="wardcast-serving-") as temporary, pinned(LOAD_CORE):
        ward = Ward.prepare(options.folder or Path(temporary), options.patients, options.seed)
        print(f"\n{ward.patients:,} simulated inpatients, seed {ward.seed}. Auth and audit are on.")
        tasks = ", ".join(sorted(ModelBundle(locate(options.model)).manifest.tasks))
        print(f"The bundle has models for: {tasks}.", flush=True)
        yield Setup(ward, options.model, options.seconds)
