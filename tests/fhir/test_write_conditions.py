"""Writes that expect a version, reuse an id, name an identifier, or lose to what is stored."""

from datetime import UTC, datetime, timedelta
from itertools import permutations

import pytest

from tests.fhir.feeding import (
    delete,
    drugs,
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
from tests.support.charts import Chart

RESOLVED = {"clinicalStatus": {"coding": [{"code": "resolved"}]}}


def ago(hours):
    return (datetime.now(UTC) - timedelta(hours=hours)).isoformat()


def version(result, number, hours_ago=None, value=None):
    meta = {"versionId": str(number)} | (
        {} if hours_ago is None else {"lastUpdated": ago(hours_ago)}
    )
    return result | {"meta": meta, "valueQuantity": {"value": value or number, "unit": "mg/dL"}}


def removal(result, number, hours_ago):
    response = {"status": "204", "etag": f'W/"{number}"', "lastModified": ago(hours_ago)}
    return entry(None, "DELETE", key(result)) | {"response": response}


def allergies(service, chart):
    return sorted({event["source"] for event in service.events(chart, "allergy")})


def responses(service, *entries):
    return [each["response"] for each in send(service, envelope("batch", *entries))["entry"]]


@pytest.fixture
def result(store, chart):
    store.feed(chart)
    return chart.creatinine(0)


@pytest.mark.parametrize("method", ["PUT", "DELETE"])
def test_a_write_that_expects_another_version_is_refused(store, chart, result, method):
    put(store, version(result, 3))
    body, path = version(result, 4) if method == "PUT" else None, f"/fhir/{key(result)}"
    for stale in ('W/"1"', 'W/"7"'):
        assert "If-Match" in refusal(
            store, body, 412, method=method, path=path, **{"If-Match": stale}
        )
    write = entry(body, method, key(result), ifMatch='W/"1"')
    other = entry(chart.creatinine(9, hour=5))
    refusal(store, envelope("transaction", other, write), 412)
    assert values(store, chart) == [3]
    assert [r["status"][:3] for r in responses(store, other, write)] == ["200", "412"]
    refusal(store, body, 422, method=method, path=path, **{"If-Match": "one, two"})

    send(store, body, method, path, **{"If-Match": 'W/"3"'})
    assert values(store, chart) == ([4, 9] if body else [9])


def test_a_store_that_missed_a_version_takes_the_next(store, chart, result):
    for number in (2, 5):
        update = entry(version(result, number), "PUT", key(result), ifMatch=f'W/"{number - 1}"')
        send(store, envelope("transaction", update))
        assert values(store, chart) == [number]


def test_if_match_in_a_file_only_says_which_version_was_deleted(wardcast, tmp_path, chart):
    result = chart.creatinine(0)
    stale = envelope("transaction", entry(None, "DELETE", key(result), ifMatch='W/"1"'))
    (tmp_path / "export.ndjson").write_bytes(ndjson([version(result, 3), stale]))
    loaded = wardcast("load", tmp_path / "export.ndjson")
    assert loaded.exit_code == 0
    assert "1 not deleted, because a later version is stored" in loaded.output


def test_a_resource_created_again_counts_from_one(store, chart, result):
    first, second = version(result, 1, 10), version(result, 2, 9)
    again = version(result, 1, 0, value=7)
    put(store, second)
    delete(store, result)
    assert "because it was deleted" in said(put(store, first))
    for step in (again, second, first):
        put(store, step)
        assert values(store, chart) == [7]
    delete(store, result)
    for step in (second, again):
        put(store, step)
        assert values(store, chart) == []


def test_what_came_before_a_dated_delete_never_outranks_what_came_after(store):
    for order in permutations(range(4)):
        # Until the delete is known, nothing says that the numbers started again.
        if order.index(0) < order.index(1):
            continue
        store.feed(chart := Chart())
        result = chart.creatinine(0)
        later = [version(result, 1, 4, value=7), version(result, 2, 3, value=8)]
        steps = [entry(version(result, 5, 9)), removal(result, 6, 5), *map(entry, later)]
        for index in order:
            send(store, envelope("history", steps[index]))
        assert values(store, chart) == [8], order


def test_a_history_shows_that_the_numbers_started_again(store, chart, result):
    old, new = entry(version(result, 2, 9)), entry(version(result, 1, 4, value=7))
    for _ in range(2):
        send(store, envelope("history", new, entry(None, "DELETE", key(result)), old))
        assert values(store, chart) == [7]


def test_the_reply_says_when_a_write_lost(store, chart, result):
    delete(store, result)
    (_, warning) = put(store, version(result, 1, 1))["issue"]
    assert (warning["severity"], warning["code"]) == ("warning", "deleted")
    assert "not stored, because it was deleted" in warning["diagnostics"]
    assert len(delete(store, result)["issue"]) == 1

    put(store, latest := version(result, 3, 0))
    older, repeat = responses(store, entry(version(result, 2)), entry(latest))
    assert "not stored, because a later version is stored" in said(older["outcome"])
    assert "outcome" not in repeat
    assert "not deleted" in said(send(store, envelope("history", removal(result, 2, 1))))
    assert values(store, chart) == [3]


PAIRS = {
    "substance": lambda chart: (chart.allergy("penicillin"), chart.allergy("latex")),
    "test": lambda chart: (chart.potassium(7.0), chart.creatinine(1.0)),
    "time": lambda chart: (chart.potassium(7.0), chart.potassium(4.0, hour=2)),
    "drug": lambda chart: (chart.order("heparin"), chart.order("senna")),
}


@pytest.mark.parametrize("differing", PAIRS)
def test_a_post_does_not_overwrite_another_fact_with_its_id(store, chart, differing):
    store.feed(chart)
    first, second = PAIRS[differing](chart)
    second["id"] = first["id"]
    refusal(store, envelope("transaction", entry(first), entry(second)), 409)
    send(store, envelope("transaction", entry(first)))
    before = store.events(chart)
    assert "leave the id out" in refusal(store, envelope("transaction", entry(second)), 409)
    refusal(store, second, 409, path=f"/fhir/{second['resourceType']}")
    assert responses(store, entry(second))[0]["status"] == "409 Conflict"
    assert store.events(chart) == before
    assert said(put(store, second)).startswith("1 stored")


def test_a_post_with_a_real_id_still_updates_its_resource(store, chart):
    store.feed(chart)
    order, result = chart.order("heparin", meta={"versionId": "1"}), chart.creatinine(1.0)
    corrected = result | {"status": "corrected", "effectiveDateTime": chart.time(2)}
    changed = order | {"medicationCodeableConcept": {"text": "senna"}, "meta": {"versionId": "2"}}
    for step in (order, order, changed, order, result, version(corrected, 2)):
        send(store, envelope("transaction", entry(step)))
    assert (len(drugs(store, chart)), values(store, chart)) == (1, [2])
    assert "heparin|oral" not in drugs(store, chart)


def identified(chart, resource):
    resource["identifier"] = [{"system": "urn:ehr", "value": chart.id}]
    return f"/fhir/{resource['resourceType']}?identifier=urn:ehr|{chart.id}"


def test_conditional_writes_find_an_allergy_that_was_stored_by_id(store, chart):
    path = identified(chart, allergy := chart.allergy("penicillin"))
    store.feed(chart)
    update = without(allergy, "id") | RESOLVED
    kept = send(store, update, path="/fhir/AllergyIntolerance", **{"If-None-Exist": path})
    assert "conditional create of a stored" in said(kept)
    reply = store.http.put(path, json=update)
    assert reply.headers["content-location"] == key(allergy)
    assert said(reply.json()).startswith("1 stored")
    put(store, allergy)
    assert allergies(store, chart) == [key(allergy)]
    send(store, None, "DELETE", path)
    assert allergies(store, chart) == []


def test_a_condition_that_matches_several_is_refused(store, chart):
    both = [chart.allergy("penicillin"), chart.allergy("latex")]
    (path,) = {identified(chart, allergy) for allergy in both}
    store.feed(chart)
    update = without(both[0], "id") | RESOLVED
    assert "several" in refusal(store, update, 412, method="PUT", path=path)
    refusal(store, None, 412, method="DELETE", path=path)
    (response,) = responses(store, entry(update, ifNoneExist=path))
    assert response["status"] == "412 Precondition Failed"
    assert len(allergies(store, chart)) == 2


def test_a_conditional_update_that_cannot_find_its_resource_is_refused(store, chart):
    allergy, result = chart.allergy("penicillin"), chart.creatinine(1.0)
    path = identified(chart, result)
    store.feed(chart)  # The allergy has no digests, like those that an earlier release stored.
    for url, twin in ((identified(chart, allergy), allergy), (path, result)):
        assert "by its id" in refusal(store, without(twin, "id"), 412, method="PUT", path=url)
    assert "by its id" in refusal(store, None, 412, method="DELETE", path=path)
    send(store, without(chart.creatinine(2.0, hour=3), "id"), "PUT", f"{path}-next")
    assert values(store, chart) == [1.0, 2.0]
