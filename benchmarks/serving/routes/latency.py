"""The tail of the latency at half of peak load, also while a large Bundle comes in."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np

from benchmarks.serving import calls
from benchmarks.serving.deployment import Connection, Setup, deploy
from benchmarks.serving.fixed_rate import Latencies, at_fixed_rate
from benchmarks.serving.histories import LONG, many_stays
from benchmarks.serving.peak import Traffic
from benchmarks.tables import Target, cell, print_table

_CONNECTIONS = 16
_LONGEST_INGEST_SECONDS = 60
_TAIL = Target(3)
_HEADER = ["Load", "Calls/s", "p50 ms", "p99 ms", f"p99 / p50: {_TAIL}", "Failed", "Note"]


def report_latency(setup: Setup, *, postgres: bool) -> None:
    title = f"Medication predictions under load, on {'PostgreSQL' if postgres else 'SQLite'}"
    print_table(title, _HEADER, _rows(setup, postgres))


def _rows(setup: Setup, postgres: bool) -> Iterator[Sequence[object]]:
    ward = setup.ward
    large = calls.feed(*many_stays("newcomer", LONG, ward.now, ward.seed))
    with deploy(setup, postgres=postgres) as deployment:
        service, asks = deployment.service, [calls.medications(each) for each in ward.adults]
        traffic = Traffic(service, service.port, service.key, asks, '"probability"')
        peak = traffic.peak(setup.seconds, _CONNECTIONS)
        note = f"{cell(peak.cpu_ms)} CPU ms a call"
        yield f"peak, {_CONNECTIONS} connections", peak.rate, peak.p50_ms, peak.p99_ms, "", 0, note
        rate = peak.rate / 2
        yield _row("half of peak", rate, at_fixed_rate(traffic, rate, 2 * setup.seconds))
        with (
            closing(Connection(service.port, service.key)) as feed,
            ThreadPoolExecutor() as pool,
        ):
            # Read as JSON only afterwards, which would otherwise hold up the generator.
            ingest = pool.submit(feed.send, large)
            during = at_fixed_rate(traffic, rate, _LONGEST_INGEST_SECONDS, ingest.done)
            status, content, seconds = ingest.result()
        large.check(status, content)
        load = f"the same, in the {cell(seconds)} s that a Bundle of {LONG:,} resources took"
        yield _row(load, rate, during)


def _row(load: str, rate: float, latencies: Latencies) -> Sequence[object]:
    p50, p99 = 1000 * np.percentile(latencies.seconds, [50, 99])
    lag = 1000 * np.percentile(latencies.lags, 99)
    verdict = "**missed**: calls failed" if latencies.failed else _TAIL.judge(p99 / p50)
    note = f"{len(latencies.seconds):,} calls; 99% were sent within {cell(lag)} ms of falling due"
    return load, rate, p50, p99, verdict, latencies.failed, note
