"""A feed that stops is noticed, said in every answer, and does not move the forecasts."""

import threading
import time
from datetime import UTC, datetime, timedelta
from random import Random

import pytest
from sqlalchemy import event, update

from app.site import Site
from app.site.profile import FeedSettings, SiteProfile
from app.storage.keys import create_key, revoke_key
from app.storage.scopes import Scope
from app.storage.tables import api_keys, feeds
from tests.production.calls import metric
from tests.support.charts import Chart, bundle
from tests.support.conformance import assert_valid_fhir

HOUR = 3600


class Sender:
    def __init__(self, running, name, scope=Scope.INGEST):
        self.running, self.name, self.database = running, name, running.service.database
        self.headers = {"Authorization": f"Bearer {create_key(self.database, name, [scope])}"}

    def send(self, *resources, kind="collection"):
        return self.running.http.post("/fhir", json=bundle(resources, kind), headers=self.headers)

    def last_wrote(self, when):
        with self.database.writing() as connection:
            connection.execute(update(api_keys).filter_by(name=self.name).values(created_at=0))
            connection.execute(update(feeds).filter_by(name=self.name).values(heard_at=when))
        self.running.service.feeds.refresh()

    def fall_silent(self, hours=30):
        self.last_wrote(time.time() - hours * HOUR)


def warning(running, chart):
    return running.get(f"/patients/{chart.id}/discharge-risk")["feed_warning"]


def forecasts(running, chart, **at):
    query = {"patient_id": chart.id, **at}
    drugs = running.post("/predict/medications", query)["medications"]
    within = running.get(f"/patients/{chart.id}/discharge-risk", **at)["within_days"]
    return within | {drug["code"]: drug["probability"] for drug in drugs}


@pytest.fixture
def running(start_service):
    return start_service()


@pytest.fixture
def lab(running, chart):
    """It delivered the whole chart, whose last entry was at hour 17 of 48."""
    chart.order("furosemide", 2, 40, "daily")
    chart.creatinine(1.1, 17)
    sender = Sender(running, "lab")
    sender.send(*chart.resources).raise_for_status()
    return sender


def test_every_answer_and_the_metrics_say_that_a_feed_is_silent(running, lab, chart):
    def warnings():
        query = {"patient_id": chart.id, "draft_orders": []}
        posted = ("medications", "orders", "order-sets", "dose-check")
        answers = [running.post(f"/predict/{route}", query) for route in posted]
        got = ("dose-risk", "discharge-risk", "timeline")
        answers += [running.get(f"/patients/{chart.id}/{route}") for route in got]
        return [answer["feed_warning"] for answer in (*answers, running.get("/census"))]

    lab.fall_silent(hours=1.9)
    assert warnings() == [None] * 8
    assert metric(running.http, "wardcast_feed_silent", feed="lab") == 0

    lab.fall_silent()
    (message,) = {each["message"] for each in warnings()}
    assert "silent for 30 hours" in message
    assert "results, medication orders" in message
    assert metric(running.http, "wardcast_feed_silent", feed="lab") == 1
    assert metric(running.http, "wardcast_feed_silence_seconds") >= 30 * HOUR
    as_fhir = {"Accept": "application/fhir+json"}
    assessment = running.http.get(f"/patients/{chart.id}/discharge-risk", headers=as_fhir).json()
    assert_valid_fhir(assessment)
    assert assessment["note"][0]["text"] == message
    assert running.http.get("/health/ready").status_code == 200

    lab.send(chart.creatinine(1.2, 47))
    assert warnings() == [None] * 8


@pytest.mark.parametrize("seed", range(4))
def test_forecasts_are_held_whatever_other_feeds_and_schedules_add(running, lab, chart, seed):
    rng, pharmacy = Random(seed), Sender(running, "pharmacy")
    ends = {"validityPeriod": {"end": chart.time(rng.uniform(20, 46))}}
    pharmacy.send(chart.order("vancomycin", 3, route="IV", dispenseRequest=ends))
    pharmacy.send(*(chart.order("ondansetron", rng.uniform(19, 47)) for _ in range(seed)))
    then, drifted = forecasts(running, chart, at=chart.time(18)), forecasts(running, chart)
    assert drifted != pytest.approx(then, abs=1e-3)

    lab.last_wrote(datetime.fromisoformat(chart.time(18)).timestamp())
    assert forecasts(running, chart) == pytest.approx(then, abs=1e-4)
    (row,) = running.get("/census")["units"][0]["patients"]
    assert row["within_days"].items() <= forecasts(running, chart).items()


def test_safety_checks_go_on_using_now(running, lab, chart):
    lab.fall_silent()
    pharmacy, ended = Sender(running, "pharmacy"), {"validityPeriod": {"end": chart.time(40)}}
    pharmacy.send(
        chart.creatinine(4.0, 46),
        chart.order("gabapentin", 3, 1200, "TID", dispenseRequest=ended),
        metformin := chart.order("metformin", 45, 1000, "BID"),
    )
    risk = running.get(f"/patients/{chart.id}/dose-risk")
    assert {flag["order"] for flag in risk["flags"]} == {f"MedicationRequest/{metformin['id']}"}


def test_a_card_dates_the_latest_entry_from_now(running, lab, chart):
    lab.fall_silent()
    cards = running.cards(chart.hook("order-sign", [chart.draft("senna", 8.6, "daily")]))
    assert all("Latest entry 1 day ago" in card["detail"] for card in cards)
    assert any("silent for 30 hours" in card["detail"] for card in cards)


def test_a_patient_admitted_since_is_still_forecast(running, lab):
    lab.fall_silent()
    newcomer = Chart(admitted_at=datetime.now(UTC) - timedelta(hours=9))
    Sender(running, "admissions").send(*newcomer.resources)
    risk = running.get(f"/patients/{newcomer.id}/discharge-risk")
    assert risk["within_days"]
    assert risk["feed_warning"]


def test_a_replay_is_neither_warned_nor_held(running, lab, chart):
    before = forecasts(running, chart, at=chart.time(40))
    lab.fall_silent()
    assert forecasts(running, chart, at=chart.time(40)) == before
    assert running.get("/census", at=chart.time(40))["feed_warning"] is None


def test_a_heartbeat_is_a_sign_of_life_and_a_refused_write_is_not(running, lab, chart):
    lab.fall_silent()
    bad = chart.creatinine(1.0, status="done")
    assert lab.send(bad).status_code == 422
    assert lab.send(bad, kind="batch").status_code == 200
    assert warning(running, chart)
    lab.send()
    assert warning(running, chart) is None


def test_every_replica_knows_and_a_retired_feed_stops_alarming(start_service, database_url, chart):
    first = start_service(database_url=database_url)
    senders = [Sender(first, name) for name in ("old", "backfill", "new")]
    for sender in senders:
        sender.send(*chart.resources).raise_for_status()
    senders[0].fall_silent()
    senders[1].fall_silent(hours=5)
    senders[2].send().raise_for_status()
    second = start_service(database_url=database_url)
    assert "30 hours" in warning(second, chart)["message"]

    revoke_key(first.service.database, "old")
    create_key(first.service.database, "old", [Scope.INGEST])
    second.service.feeds.refresh()
    assert "5 hours" in warning(second, chart)["message"]
    assert second.http.delete("/admin/feeds/backfill").status_code == 204
    assert second.http.delete("/admin/feeds/backfill").status_code == 404
    assert warning(second, chart) is None


def test_an_admin_key_is_a_feed_only_where_there_is_no_other(running, chart):
    admin = Sender(running, "ops", Scope.ADMIN)
    admin.send(*chart.resources)
    admin.fall_silent()
    assert warning(running, chart)
    Sender(running, "lab").send(chart.creatinine(1.0))
    assert warning(running, chart) is None


def test_a_type_is_covered_when_it_is_declared_and_all_its_feeds_are_alive(running, lab, chart):
    site = Site(SiteProfile(feed=FeedSettings(carries=("AllergyIntolerance", "Observation"))))
    assert site.fingerprint == Site().fingerprint

    def covered():
        types = ("AllergyIntolerance", "Observation", "MedicationRequest")
        return [each for each in types if running.service.feeds.covers(each, site)]

    assert covered() == ["Observation"]
    Sender(running, "nursing").send(chart.allergy("penicillin"), chart.weight(70))
    assert covered() == ["AllergyIntolerance", "Observation"]
    lab.fall_silent()
    assert covered() == ["AllergyIntolerance"]


def test_an_answer_does_not_query_the_feeds(running, lab, chart):
    asked = []

    @event.listens_for(running.service.database.engine, "before_cursor_execute")
    def listen(connection, cursor, statement, *others):
        if not threading.current_thread().name.startswith("Thread-"):
            asked.append(statement)

    running.medications(chart)
    assert asked
    assert not [statement for statement in asked if "feeds" in statement]
