"""Two replicas on one PostgreSQL and one Redis or Redis Cluster, with a simulated ward."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import msgspec

from benchmarks.faults.load import Ledger
from benchmarks.servers.stores import ClusterNode, Postgres, Redis, form_cluster
from benchmarks.servers.wardcast import Replica
from training.sources.fhir import Resource
from training.sources.simulator import current_ward

_LINES_PER_POST = 2000


@dataclass(frozen=True)
class Hospital:
    folder: Path
    postgres: Postgres
    redis: Sequence[Redis]
    replicas: Sequence[Replica]
    ward: list[Resource]
    ledger: Ledger


@contextmanager
def open_hospital(patients: int, *, cluster: bool = False, replicas: int = 2) -> Iterator[Hospital]:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory(prefix="wardcast-faults-")))
        postgres = stack.enter_context(closing(Postgres()))
        caches: Sequence[Redis]
        if cluster:
            caches = [stack.enter_context(closing(ClusterNode(folder))) for _ in range(3)]
            form_cluster(caches)
        else:
            caches = [stack.enter_context(closing(Redis(folder)))]
        services = [
            Replica(folder, postgres.url(), redis_url=caches[0].url) for _ in range(replicas)
        ]
        for replica in services:
            stack.enter_context(closing(replica)).launch()
        ward = list(current_ward(datetime.now(UTC), patients, seed=1))
        for replica in services:
            replica.wait_until_up()
        post_all(services[0].http, ward)
        ledger = Ledger.of([r["id"] for r in ward if r["resourceType"] == "Patient"])
        yield Hospital(folder, postgres, caches, services, ward, ledger)


def post_all(http: httpx.Client, resources: Sequence[Resource]) -> None:
    for start in range(0, len(resources), _LINES_PER_POST):
        lines = msgspec.json.Encoder().encode_lines(resources[start : start + _LINES_PER_POST])
        http.post("/fhir", content=lines).raise_for_status()
