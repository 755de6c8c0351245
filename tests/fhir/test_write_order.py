"""Wrong clocks, histories, replayed deletes, notifications and conditional writes."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.fhir.feeding import (
    entry,
    envelope,
    key,
    ndjson,
    put,
    refusal,
    said,
    send,
    values,
    without,
)


def stamp(**offset):
    return (datetime.now(UTC) + timedelta(**offset)).isoformat()


def copy(result, value, **meta):
    return result | {"valueQuantity": {"value": value, "unit": "mg/dL"}, "meta": meta}


@pytest.fixture
def result(store, chart):
    store.feed(chart)
    return chart.creatinine(0)


@pytest.mark.parametrize(
    ("ahead", "correction"), [(1, -1), (20, -30), (400_000, -1), (400_000, 0.5)]
)
def test_a_stamp_in_the_future_does_not_freeze_a_result(store, chart, result, ahead, correction):
    put(store, copy(result, 0.7, lastUpdated=stamp(hours=ahead)))
    put(store, copy(result, 4.5, lastUpdated=stamp(hours=correction)))
    assert values(store, chart) == [4.5]


@pytest.mark.parametrize("ids", [("0a1f", "f3b2"), ("f3b2", "0a1f")])
def test_a_history_breaks_a_tie_between_opaque_ids(store, chart, result, ids):
    when = stamp(hours=-1)
    new, old = (
        copy(result, v, versionId=i, lastUpdated=when) for v, i in zip((2, 1), ids, strict=True)
    )
    put(store, old)
    for _ in range(2):
        send(store, envelope("history", entry(new), entry(old)))
        assert values(store, chart) == [2]


def test_a_history_with_a_delete_in_its_past_may_be_sent_again(store, chart, result):
    old, new = (copy(result, n, lastUpdated=stamp(hours=n - 5)) for n in (1, 3))
    for _ in range(2):
        send(store, envelope("history", entry(new), entry(None, "DELETE", key(result)), entry(old)))
        assert values(store, chart) == [3]


def deleted_file(result, **fields):
    removal = envelope("transaction", entry(None, "DELETE", key(result))) | fields
    return ndjson([removal, envelope("transaction")])


@pytest.mark.parametrize("dated", [False, True])
@pytest.mark.parametrize("numbered", [False, True])
def test_replaying_a_deleted_file_leaves_a_newer_version(store, chart, result, dated, numbered):
    def version(n):
        meta = {"versionId": str(n)} if numbered else {"lastUpdated": stamp(hours=n - 5)}
        return copy(result, n, **meta)

    file = deleted_file(result, **{"meta": {"lastUpdated": stamp(hours=-3)}} if dated else {})
    put(store, first := version(1))
    send(store, file)
    put(store, first)
    assert values(store, chart) == []
    put(store, version(3))
    send(store, file)
    assert values(store, chart) == [3]
    send(store, deleted_file(result, id="next-export"))
    assert values(store, chart) == []


@pytest.mark.parametrize("delete_first", [False, True])
def test_a_dated_delete_spares_what_was_written_since(store, chart, result, delete_first):
    steps = [copy(result, 3, lastUpdated=stamp(hours=-1))]
    steps.insert(not delete_first, deleted_file(result, timestamp=stamp(hours=-2)))
    for step in steps:
        send(store, step)
    assert values(store, chart) == [3]


def test_an_unstamped_export_and_its_deletes_may_be_loaded_again(store, chart, result):
    for _ in range(2):
        put(store, result)
        send(store, deleted_file(result))
        assert values(store, chart) == []


def status(kind="event-notification", focus=None, r4=False):
    event = {"focus": {"reference": focus}} if focus else {}
    if not r4:
        return {"resourceType": "SubscriptionStatus", "type": kind, "notificationEvent": [event]}
    parts = [{"name": name, "valueReference": target} for name, target in event.items()]
    parameters = [
        {"name": "type", "valueCode": kind},
        {"name": "notification-event", "part": parts},
    ]
    return {"resourceType": "Parameters", "parameter": parameters}


@pytest.mark.parametrize("r4", [False, True])
def test_a_notification_without_its_resource_is_an_error(service, r4):
    def notification(first, *others):
        return envelope("history", {"resource": first}, *others)

    url = "https://ehr.example/fhir/AllergyIntolerance/7"
    for body in (
        notification(status(focus=url, r4=r4), {"fullUrl": url}),
        notification(status(focus=url, r4=r4), entry(None, "POST", "AllergyIntolerance", url)),
        notification(status(focus=url, r4=r4)),
        notification(status(r4=r4)),
        envelope("transaction", entry(None, "PUT", "AllergyIntolerance/7")),
    ):
        assert "full-resource" in refusal(service, body)
    for body in (
        notification(status("heartbeat", r4=r4)),
        notification(status("handshake", r4=r4)),
        notification(status(focus="Claim/7", r4=r4)),
        notification(status(focus=url, r4=r4), entry(None, "DELETE", url)),
    ):
        send(service, body)


def test_conditional_create_update_and_delete_over_http(store, chart):
    store.feed(chart)
    query = f"identifier=http://lab.example%7C{chart.id}"
    first, second = (without(chart.creatinine(value), "id") for value in (1.0, 2.0))
    condition = {"If-None-Exist": query}
    replies = [
        store.http.post("/fhir/Observation", json=each, headers=condition)
        for each in (first, second)
    ]
    assert values(store, chart) == [1.0]
    assert "conditional create of a stored" in said(replies[1].json())
    (location,) = {reply.headers["content-location"] for reply in replies}

    send(store, second, "PUT", f"/fhir/Observation?{query}")
    assert [(e["source"], e["value"]) for e in store.events(chart, "result")] == [(location, 2.0)]
    send(store, None, "DELETE", f"/fhir/Observation?{query}")
    assert values(store, chart) == []
    for path in ("/fhir/Observation", "/fhir/Observation?code=1", "/fhir/Observation?identifier="):
        assert "identifier" in refusal(store, first, method="PUT", path=path)
        assert "identifier" in refusal(store, None, method="DELETE", path=path)
