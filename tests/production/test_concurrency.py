import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor, as_completed
from itertools import islice
from string import ascii_lowercase

import pytest

from app.errors import Unavailable
from app.serving import batching
from app.serving.workers import WorkerPool
from app.storage import audit
from tests.production.calls import admit, assert_unavailable, creatinine_of, feed, risk


def test_concurrent_writers_to_one_patient_lose_nothing(start_service, database_url, chart):
    replicas = [start_service(database_url=database_url) for _ in range(2)]
    replicas[0].feed(chart)
    orders = [chart.order(f"trial{ascii_lowercase[n]}ine", hour=1 + n * 7 % 40) for n in range(26)]

    def write_then_read_elsewhere(number):
        feed(replicas[number % 2].http, orders[number]).raise_for_status()
        answer = risk(replicas[1 - number % 2].http, chart).raise_for_status()
        assert f'"MedicationRequest/{orders[number]["id"]}"' in answer.text

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(write_then_read_elsewhere, range(len(orders))))
    for replica in replicas:
        assert len(risk(replica.http, chart).json()["not_checked"]) == len(orders)


def test_racing_versions_of_one_result_end_on_the_newest(start_service, database_url, chart):
    replicas = [start_service(database_url=database_url).http for _ in range(2)]
    admit(replicas[0], chart)

    def correct(version):
        value = {"valueQuantity": {"value": version / 10, "unit": "mg/dL"}}
        corrected = chart.resources[-1] | value | {"meta": {"versionId": str(version)}}
        feed(replicas[version % 2], corrected).raise_for_status()
        assert creatinine_of(replicas[1 - version % 2], chart) >= version / 10

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(correct, [10 + n * 7 % 20 for n in range(20)]))
    assert [creatinine_of(http, chart) for http in replicas] == [2.9, 2.9]


def test_questions_past_the_queue_are_shed_at_once(start_service, chart, monkeypatch):
    admit(http := start_service().http, chart)
    slow_disk, record = threading.Event(), audit.record
    monkeypatch.setattr(batching, "MOST_WAITING", 4)
    monkeypatch.setattr(audit, "record", lambda *given: slow_disk.wait(30) and record(*given))
    with ThreadPoolExecutor(20) as pool:
        calls = [pool.submit(risk, http, chart) for _ in range(20)]
        try:
            shed = [call.result() for call in islice(as_completed(calls), 5)]
        finally:
            slow_disk.set()
    for response in shed:
        assert_unavailable(response)
        assert "overloaded" in response.text
    assert creatinine_of(http, chart) == 1.0


def test_pool_sheds_past_its_backlog_and_drops_work_that_is_too_late(cleanup):
    pool, gate, ran = cleanup(WorkerPool("test", 1, 2, check=lambda: None)), threading.Event(), []
    pool.submit(lambda: gate.wait(30))
    with pytest.raises(Unavailable, match="in time"):
        asyncio.run(pool.run(lambda: ran.append("late"), seconds=0.01))
    waiting = [pool.submit(lambda: ran.append("waited")) for _ in range(2)]
    with pytest.raises(Unavailable, match="overloaded"):
        pool.submit(lambda: ran.append("shed"))
    gate.set()
    waiting[-1].result()
    assert ran == ["waited", "waited"]
