from itertools import permutations

import pytest

from tests.fhir.feeding import (
    delete,
    drugs,
    egfr,
    entry,
    envelope,
    key,
    put,
    said,
    send,
    values,
    without,
)
from tests.support.charts import Chart

STAMPS = {
    "lastUpdated": lambda n: {"lastUpdated": f"2024-03-01T{n + 10}:00:00+00:00"},
    "versionId": lambda n: {"versionId": str(n + 8)},
    "number before time": lambda n: {
        "lastUpdated": f"2024-03-0{9 - n}T00:00:00Z",
        "versionId": str(n + 8),
    },
    "time before an opaque id": lambda n: {
        "lastUpdated": f"2024-03-0{n}T00:00:00Z",
        "versionId": f"a{9 - n}",
    },
    "shifted dates": lambda n: {"lastUpdated": f"2150-03-0{n}T00:00:00Z"},
    "named counter": lambda n: {"versionId": f"v{n + 8}"},
    "one instant": lambda n: {"lastUpdated": "2024-03-01T00:00:00Z", "versionId": str(n + 8)},
}


def version(result, number, stamp="lastUpdated"):
    quantity = {"value": number, "unit": "mg/dL"}
    return result | {"meta": STAMPS[stamp](number), "valueQuantity": quantity}


@pytest.mark.parametrize("stamp", STAMPS)
def test_the_newest_version_stays_in_every_order_and_batching(store, stamp):
    for order in permutations([1, 2, 3]):
        singly, together = Chart(), Chart()
        result = singly.creatinine(0)
        for number in (*order, order[0]):
            store.feed(version(result, number, stamp))
        result = together.creatinine(0)
        store.feed(*(version(result, number, stamp) for number in order))
        assert values(store, singly) == values(store, together) == [3]


@pytest.mark.parametrize(("deleted_as", "left"), [(2, [3]), (4, [])])
def test_a_versioned_delete_takes_its_place_in_every_order(store, deleted_as, left):
    for order in permutations(range(3)):
        chart = Chart()
        store.feed(chart)
        result = chart.creatinine(0)
        removal = entry(None, "DELETE", key(result))
        removal["response"] = {"status": "204", "etag": f'W/"{deleted_as + 8}"'}
        steps = [removal, *(entry(version(result, n, "versionId")) for n in (1, 3))]
        for index in order:
            send(store, envelope("history", steps[index]))
        assert values(store, chart) == left


def test_a_deleted_version_stays_deleted_and_a_later_one_returns(store, chart):
    store.feed(chart)
    result = chart.creatinine(0)
    put(store, version(result, 2))
    delete(store, result)
    for number, expected in ((2, []), (1, []), (3, [3])):
        put(store, version(result, number))
        assert values(store, chart) == expected


def test_a_delete_that_overtakes_its_resource_stands(store, chart):
    store.feed(chart)
    result = chart.creatinine(0)
    delete(store, result)
    put(store, version(result, 1))
    assert values(store, chart) == []


def test_a_history_lists_the_newest_first(service, chart):
    result = chart.creatinine(2.0)
    older = result | {"valueQuantity": {"value": 1.0, "unit": "mg/dL"}}
    send(service, envelope("history", entry(result), entry(older)))
    assert values(service, chart) == [2.0]


def test_a_repeat_changes_nothing(store, chart):
    chart.order("heparin")
    store.feed(chart)
    assert said(store.feed(chart)) == "0 stored, 3 unchanged, 0 skipped"
    assert drugs(store, chart) == ["heparin|oral"]


def test_a_result_moved_to_another_patient_leaves_the_first(store, chart):
    other, result = Chart(), chart.creatinine(1.2, meta={"versionId": "1"})
    store.feed(chart, other)
    assert egfr(store, chart)
    put(store, result | {"subject": {"reference": key(other.patient)}, "meta": {"versionId": "2"}})
    assert (egfr(store, chart), values(store, other)) == (None, [1.2])


def verified(code):
    return {"verificationStatus": {"coding": [{"code": code}]}}


def procedure(chart):
    return chart.add("Procedure", code={"text": "Dialysis"}, performedDateTime=chart.time(1))


def dose(chart):
    given = {"medicationCodeableConcept": {"text": "heparin"}, "effectiveDateTime": chart.time(1)}
    return chart.add("MedicationAdministration", **given)


def consult(chart):
    return chart.add("ServiceRequest", code={"text": "Renal consult"}, authoredOn=chart.time(1))


RETRACTIONS = [
    (lambda chart: chart.creatinine(1), {"status": "entered-in-error"}),
    (lambda chart: chart.creatinine(1), {"status": "cancelled"}),
    (lambda chart: chart.order("heparin"), {"status": "entered-in-error"}),
    (lambda chart: chart.order("heparin"), {"status": "cancelled"}),
    (lambda chart: chart.order("heparin"), {"status": "draft"}),
    (lambda chart: chart.order("heparin"), {"doNotPerform": True}),
    (lambda chart: chart.allergy("penicillin"), verified("refuted")),
    (lambda chart: chart.diagnosis("I48.0"), verified("refuted")),
    (lambda chart: chart.diagnosis("I48.0"), verified("entered-in-error")),
    (lambda chart: chart.stay, {"status": "cancelled"}),
    (procedure, {"status": "not-done"}),
    (dose, {"status": "not-done"}),
    (consult, {"doNotPerform": True}),
]


@pytest.mark.parametrize(("make", "change"), RETRACTIONS)
def test_a_retraction_leaves_the_answer_of_a_chart_without_the_fact(store, chart, make, change):
    fact, at = make(chart), chart.time(5)
    clean = Chart(admitted=fact is not chart.stay, admitted_at=chart.admitted_at)
    store.feed(chart, clean)
    assert key(fact) in {event["source"] for event in store.events(chart)}
    store.medications(chart, at=at)
    put(store, fact | change)
    assert key(fact) not in {event["source"] for event in store.events(chart)}
    for field in ("medications", "withheld"):
        assert store.medications(chart, at=at)[field] == store.medications(clean, at=at)[field]


def test_a_voided_resource_with_its_fields_masked_is_retracted_by_id(store, chart):
    result, allergy = chart.creatinine(2.0), chart.allergy("penicillin")
    store.feed(chart)
    assert egfr(store, chart)
    masked = {"extension": [{"url": "data-absent-reason", "valueCode": "masked"}]}
    voided = {"status": "entered-in-error", "code": masked, "subject": masked}
    put(store, {"resourceType": "Observation", "id": result["id"], **voided})
    put(store, without(allergy, "code", "patient") | verified("entered-in-error"))
    assert (egfr(store, chart), store.events(chart, "allergy")) == (None, [])


def test_a_late_result_takes_its_place(store, chart):
    chart.creatinine(1.0, hour=30)
    store.feed(chart)
    latest = egfr(store, chart)
    put(store, chart.creatinine(4.0, hour=2))
    assert (values(store, chart), egfr(store, chart)) == ([4.0, 1.0], latest)
