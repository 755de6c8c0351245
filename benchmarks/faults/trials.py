"""Faults, model swaps and a soak, each under mixed load."""

import time
from collections import Counter
from itertools import cycle, islice, product
from random import Random
from statistics import median

from app.progress import track
from benchmarks.faults import checks
from benchmarks.faults.checks import Check
from benchmarks.faults.hospital import Hospital
from benchmarks.faults.load import Load
from benchmarks.servers.bundles import another_version
from benchmarks.servers.processes import Server, eventually
from benchmarks.servers.stores import Redis
from benchmarks.servers.wardcast import Replica

# On both sides of each timeout: Redis's, the mark of a hung database, a request's, and a lock's.
PAUSE_SECONDS = (0.5, 3.0, 1.0, 6.0, 0.1, 13.0)
FLAT_WITHIN = 0.05


def faults(hospital: Hospital, count: int, rest: float) -> list[Check]:
    rng, done = Random(0), Counter[str]()
    groups = (hospital.replicas, hospital.redis, [hospital.postgres])
    turns = cycle(product(("killed", "paused", "restarted"), groups))
    with Load(hospital.replicas, hospital.ledger, rest).running():
        for fault, group in track(islice(turns, count), "Faults", count):
            _let_load_run(hospital)
            server: Server = rng.choice(group)
            if fault == "restarted" and isinstance(server, Redis):
                # It comes back with this snapshot, now and each time that it is killed.
                server.client.save()
                _let_load_run(hospital)
            name = f"{server.name} {fault}"
            _inflict(server, fault, PAUSE_SECONDS[done[name] % len(PAUSE_SECONDS)])
            done[name] += 1
        _let_load_run(hospital)
    print(", ".join(f"{name} {times}" for name, times in sorted(done.items())))
    claim = "every refusal is 503 with Retry-After"
    allowed = "200", "503 with Retry-After", "no connection"
    refusals = checks.outcomes_among(hospital.ledger, claim, *allowed)
    return [*checks.invariants(hospital), refusals]


def swaps(hospital: Hospital, count: int, rest: float) -> list[Check]:
    versions = []
    with Load(hospital.replicas, hospital.ledger, rest).running():
        for number in track(range(count), "Swaps", count):
            folder = hospital.folder / f"bundle-{number}"
            versions.append(another_version(folder))
            asked = hospital.replicas[number % len(hospital.replicas)]
            asked.http.post("/admin/model", json={"bundle": str(folder)}).raise_for_status()
            eventually(lambda: {_version(r) for r in hospital.replicas} == {versions[-1]})
            _let_load_run(hospital)
    unused = [version for version in versions if version not in hospital.ledger.versions]
    return [
        Check("every model answered", count, unused),
        checks.outcomes_among(hospital.ledger, "no failed request", "200"),
        *checks.invariants(hospital),
    ]


def soak(hospital: Hospital, seconds: int, rest: float) -> list[Check]:
    samples = []
    with Load(hospital.replicas, hospital.ledger, rest).running():
        for _ in track(range(seconds), "Soaking", seconds):
            time.sleep(1)
            samples.append([replica.resident_bytes() / 2**20 for replica in hospital.replicas])
    return [
        flat_memory(list(zip(*samples, strict=True))),
        checks.outcomes_among(hospital.ledger, "no failed request", "200"),
        *checks.invariants(hospital),
    ]


def flat_memory(replicas: list[tuple[float, ...]]) -> Check:
    """The last fifth of the run against the second, since the first fills pools and caches."""
    grown = []
    for samples in replicas:
        size = len(samples) // 5
        fifths = [median(samples[n * size : (n + 1) * size]) for n in range(5)]
        print("Resident MiB in each fifth of the run:", *(f"{each:.1f}" for each in fifths))
        if fifths[-1] > fifths[1] * (1 + FLAT_WITHIN):
            grown.append(f"from {fifths[1]:.0f} to {fifths[-1]:.0f} MiB")
    return Check(f"memory flat within {FLAT_WITHIN:.0%}", len(replicas), grown)


def _inflict(server: Server, fault: str, pause: float) -> None:
    if fault == "paused":
        with server.paused():
            time.sleep(pause)
    else:
        (server.kill if fault == "killed" else server.stop)()
        server.start()


def _let_load_run(hospital: Hospital) -> None:
    """Until the replicas are back on Redis and answering, so the next fault has work to hit."""
    eventually(lambda: all(_readiness(r).get("cache") == "redis" for r in hospital.replicas))
    answered = len(hospital.ledger.answers)
    eventually(lambda: len(hospital.ledger.answers) >= answered + 20)


def _readiness(replica: Replica) -> dict[str, str]:
    return dict(replica.http.get("/health/ready").json())


def _version(replica: Replica) -> str | None:
    return _readiness(replica).get("model_version")
