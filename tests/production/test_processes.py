"""`wardcast serve` as a process: its workers, signals and logs."""

import resource
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import httpx
import psycopg
import pytest

from benchmarks.servers.bundles import another_version
from benchmarks.servers.processes import environment, eventually, has_ended
from benchmarks.servers.wardcast import WARDCAST
from tests.production.calls import (
    add_creatinine,
    admit,
    assert_unavailable,
    creatinine_of,
    feed,
    is_ready,
    log_of,
    metric,
    risk,
)
from tests.support.charts import Chart

pytestmark = pytest.mark.slow


def workers_of(replica):
    return [p for p in replica.family() if "--multiprocessing-fork" in p.cmdline()]


@pytest.mark.parametrize("with_redis", [False, True])
def test_two_workers_agree_and_are_counted_together(
    serve, request, chart, postgres_url, with_redis
):
    redis_url = request.getfixturevalue("redis").url if with_redis else None
    replica = serve("--workers", 2, database_url=postgres_url, redis_url=redis_url)
    http = replica.http
    eventually(lambda: len(log_of(replica, "Application startup complete.")) == 2)
    http.headers["Connection"] = "close"
    stamp = {"lastUpdated": (datetime.now(UTC) - timedelta(minutes=2)).isoformat()}
    chart.order("metformin", mg=1000, frequency="BID", meta=stamp)
    chart.order("no such drug")
    admit(http, chart)
    for hour, resting in enumerate(workers_of(replica) * 2, start=2):
        # With one worker held still, the other takes every connection.
        resting.suspend()
        add_creatinine(http, chart, float(hour), hour)
        assert creatinine_of(http, chart) == hour
        resting.resume()
    draft = chart.draft("metformin", mg=1000, frequency="BID")
    card = http.post("/cds-services/order-sign", json=chart.hook("order-sign", [draft]))
    outcome = {"card": card.json()["cards"][0]["uuid"], "outcome": "overridden"}
    for _ in range(2):
        feedback = {"feedback": [outcome | {"outcomeTimestamp": chart.time(47)}]}
        http.post("/cds-services/order-sign/feedback", json=feedback).raise_for_status()

    route = "/patients/{patient_id}/dose-risk"
    assert metric(http, "wardcast_request_seconds_count", route=route, status="200") == 5
    assert metric(http, "wardcast_resources_stored_total") == len(chart.resources)
    assert metric(http, "wardcast_drug_orders_total", mapped="no") == 1
    assert metric(http, "wardcast_drug_orders_total", mapped="yes") == 1
    assert metric(http, "wardcast_feed_lag_seconds_bucket", le="60.0") == 0
    assert metric(http, "wardcast_feed_lag_seconds_bucket", le="300.0") == 1
    assert metric(http, "wardcast_cards_total", outcome="overridden") == 1
    assert metric(http, "wardcast_state_reads_total") >= 6
    assert metric(http, "wardcast_workers") == 2
    assert replica.stop() == 0


def test_signals_reach_every_worker(serve, tmp_path):
    versions = {name: another_version(tmp_path / name) for name in ("old", "new", "bad")}
    (tmp_path / "bad" / "edition.txt").write_text("changed")
    (link := tmp_path / "current").symlink_to("old")
    replica = serve("--workers", 2, model=link)
    http = replica.http
    http.headers["Connection"] = "close"

    def hang_up_with(name):
        link.unlink()
        link.symlink_to(name)
        replica.send(signal.SIGHUP)

    def both_serve(name):
        eventually(lambda: metric(http, "wardcast_workers", model_version=versions[name]) == 2)

    both_serve("old")
    hang_up_with("bad")
    eventually(lambda: log_of(replica, "model_refused"))
    both_serve("old")
    hang_up_with("new")
    both_serve("new")
    http.post("/admin/model/rollback").raise_for_status()
    both_serve("old")

    workers_of(replica)[0].kill()
    eventually(lambda: len(log_of(replica, "Application startup complete.")) == 3)
    both_serve("old")

    orphans = workers_of(replica)
    replica.send(signal.SIGKILL)
    try:
        eventually(lambda: all(map(has_ended, orphans)))
    finally:
        for orphan in orphans:
            if not has_ended(orphan):
                orphan.kill()


def test_sigterm_finishes_the_write_in_flight(serve, postgres, postgres_url, chart):
    replica = serve(database_url=postgres_url)
    with ThreadPoolExecutor(1) as pool:
        with psycopg.connect(postgres_url) as other:
            other.execute("UPDATE clock SET revision = revision")
            write = pool.submit(feed, replica.http, *chart.resources)
            eventually(lambda: postgres.run("SELECT 1 FROM pg_locks WHERE NOT granted"))
            replica.send(signal.SIGTERM)
            eventually(lambda: not replica.answers())
            assert replica.running
        assert write.result().status_code == 200
    assert replica.wait() == 0


def test_sigterm_ends_the_service_while_the_database_hangs(serve, postgres, postgres_url, chart):
    replica = serve(database_url=postgres_url)
    admit(replica.http, chart)
    with postgres.paused():
        assert_unavailable(risk(replica.http, chart))
        assert replica.stop() == 0
    assert {line["level"] for line in log_of(replica)} <= {"info", "warning"}


def test_kill_9_loses_no_write_and_no_audit_row(serve, redis, chart):
    """The last write is committed, and Redis still holds the state from before it."""
    replica = serve(redis_url=redis.url)
    admit(replica.http, chart)
    answered = []

    def ask_until_killed():
        with suppress(httpx.TransportError):
            for _ in range(10_000):
                answered.append(risk(replica.http, Chart("busy")).json()["prediction_id"])

    feed(replica.http, *Chart("busy").resources).raise_for_status()
    with ThreadPoolExecutor(4) as pool:
        askers = [pool.submit(ask_until_killed) for _ in range(4)]
        eventually(lambda: len(answered) > 30)
        add_creatinine(replica.http, chart, 2.0, hour=2)
        replica.kill()
    assert [asker.exception() for asker in askers] == [None] * 4
    replica.start()
    assert creatinine_of(replica.http, chart) == 2.0
    entries = replica.http.get("/admin/audit", params={"limit": 10_000}).json()["entries"]
    assert set(answered) <= {entry["prediction_id"] for entry in entries}


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="only Linux limits another process")
def test_full_disk_under_sqlite_and_the_log(serve, chart):
    replica = serve()
    admit(http := replica.http, chart)
    pid = replica.family()[0].pid
    limits = resource.prlimit(pid, resource.RLIMIT_FSIZE)
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (1, limits[1]))
    assert_unavailable(feed(http, chart.creatinine(3.0, hour=9)))
    assert_unavailable(risk(http, chart))
    assert_unavailable(http.get("/health/ready"))
    resource.prlimit(pid, resource.RLIMIT_FSIZE, limits)
    eventually(lambda: is_ready(http))
    assert creatinine_of(http, chart) == 1.0


@pytest.mark.parametrize("workers", ["1", "2"])
def test_start_that_must_fail_says_why_in_one_line(sqlite_url, tmp_path, workers):
    command = [WARDCAST, "serve", "--port", "0", "--workers", workers]
    env = environment(database_url=sqlite_url, model=tmp_path / "nothing")
    ended = subprocess.run(command, env=env, capture_output=True, text=True, timeout=120)
    assert ended.returncode == 1
    assert "not a model bundle" in ended.stderr.splitlines()[-1]
    assert "Traceback" not in ended.stderr
