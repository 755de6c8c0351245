"""What each kind of request costs in CPU time, and what a simulated hospital takes in space."""

import argparse
from collections.abc import Callable, Sequence
from functools import partial
from random import Random

from benchmarks.faults.hospital import Hospital, open_hospital
from benchmarks.faults.load import QUESTIONS, Load, ask
from benchmarks.servers.processes import Server

_SAMPLE = 200


def cpu_seconds(server: Server) -> float:
    """With that of children who have ended, as PostgreSQL's do."""
    return float(sum(sum(process.cpu_times()[:4]) for process in server.family()))


def report_cost(hospital: Hospital, what: str, calls: Sequence[Callable[[], object]]) -> None:
    servers = (*hospital.replicas, hospital.postgres, *hospital.redis)
    before = list(map(cpu_seconds, servers))
    for call in calls:
        call()
    costs = ((cpu_seconds(s) - b) / len(calls) for s, b in zip(servers, before, strict=True))
    print(f"{what:<40}", *(f"{1000 * cost:>8.1f}" for cost in costs))


def report_costs(hospital: Hospital) -> None:
    ledger, http = hospital.ledger, hospital.replicas[0].http
    load, sample = Load(hospital.replicas, ledger, rest=0), ledger.patient_ids[:_SAMPLE]

    def answer(question: str, patient_id: str) -> None:
        ask(http, question, patient_id).raise_for_status()

    def asking(question: str, patient_ids: list[str]) -> list[Callable[[], object]]:
        return [partial(answer, question, patient_id) for patient_id in patient_ids]

    print(f"{'CPU ms a request, one at a time':<40}  service postgres    redis")
    hospital.redis[0].client.flushall()
    report_cost(hospital, "medications, rebuilt", asking("predict/medications", ledger.patient_ids))
    for question in QUESTIONS:
        report_cost(hospital, f"{question}, cached", asking(question, sample))
    feeds = {feed.patient_id: feed for feed in ledger.feeds}
    writes = [partial(load.write, feeds[name], Random(name)) for name in sample]
    report_cost(hospital, "a write of an order and a result", writes)
    report_cost(hospital, "medications, after a write", asking("predict/medications", sample))
    assert set(ledger.outcomes) == {"200"}, ledger.outcomes


def report_space(hospital: Hospital) -> None:
    def size_of(table: str) -> str:
        query = f"SELECT pg_total_relation_size('{table}'), count(*) FROM {table}"
        ((size, rows),) = hospital.postgres.run(query)
        return f"{rows:,} rows, {size / 2**20:.0f} MiB, {size / rows:,.0f} bytes each"

    print("resources:", size_of("resources"))
    print("audit:", size_of("audit"))
    print("Redis:", hospital.redis[0].client.info("memory")["used_memory_human"])
    print(f"One worker: {hospital.replicas[0].resident_bytes() / 2**20:.0f} MiB")


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.faults.sizing", description=__doc__)
    parser.add_argument("--patients", type=int, default=1000)
    with open_hospital(parser.parse_args().patients, replicas=1) as hospital:
        # As autovacuum soon would after a bulk load.
        hospital.postgres.run("ANALYZE")
        report_costs(hospital)
        report_space(hospital)


if __name__ == "__main__":
    main()
