"""A large write gives way to predictions."""

import math

import pytest
from sqlalchemy import func, select

from app.serving import throttle
from app.storage.tables import resources
from tests.support.charts import Chart, bundle


@pytest.fixture(autouse=True)
def quiet(monkeypatch):
    """No prediction has been asked for, and one that is stays recent however slow the machine."""
    monkeypatch.setattr(throttle, "_last_request_at", -math.inf)
    monkeypatch.setattr(throttle, "_BUSY_WITHIN", 3600)


@pytest.mark.parametrize(
    ("kind", "predicting", "commits"),
    [("collection", False, 2), ("collection", True, 30), ("transaction", True, 1)],
)
def test_a_large_write_commits_in_small_pieces_only_beside_predictions(
    service, chart, kind, predicting, commits
):
    if predicting:
        service.feed(other := Chart())
        service.medications(other)
    for number in range(1198):
        chart.potassium(4.0, number / 100)
    service.post("/fhir", bundle(chart.resources, kind))
    revisions = select(func.count(resources.c.revision.distinct()), func.count())
    with service.service.database.connect() as connection:
        found = connection.execute(revisions.where(resources.c.owner == f"Patient/{chart.id}"))
        assert found.one() == (commits, 1200)


@pytest.mark.parametrize(
    ("steps", "predicting", "share"), [(50_000, True, 0.25), (50_000, False, 1), (1500, True, 1)]
)
def test_only_a_long_job_rests_and_it_takes_a_quarter_of_the_time(
    monkeypatch, steps, predicting, share
):
    now = 0.0

    def spend(seconds):
        nonlocal now
        now += seconds

    monkeypatch.setattr(throttle, "monotonic", lambda: now)
    monkeypatch.setattr(throttle, "sleep", spend)
    if predicting:
        throttle.note_request()
    pause = throttle.Throttle()
    for _ in range(steps):
        spend(1e-4)
        pause()
    assert steps * 1e-4 / now == pytest.approx(share, abs=0.02)
