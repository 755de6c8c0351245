import codecs
import gzip
import json
from uuid import uuid4

import pytest

from tests.fhir.feeding import (
    MRN,
    delete,
    drugs,
    egfr,
    entry,
    envelope,
    is_unknown,
    key,
    ndjson,
    put,
    refusal,
    said,
    send,
    values,
    with_mrn,
    without,
)
from tests.support.charts import bundle

KINDS = "collection searchset history document message transaction batch batch-response"


@pytest.mark.parametrize("kind", [*KINDS.split(), "subscription-notification", None])
def test_any_type_of_bundle_is_stored(service, chart, kind):
    chart.creatinine(1.1)
    send(service, bundle(chart.resources, kind))
    assert values(service, chart) == [1.1]


def test_what_is_not_read_is_accepted_and_counted(service, chart):
    heartbeat = {"resourceType": "SubscriptionStatus", "type": "heartbeat"}
    nobodys = without(chart.creatinine(1.0), "subject")
    body = bundle([chart.patient, heartbeat, nobodys], "history")
    body["entry"].append({"fullUrl": "http://ehr.example/Claim/1"})
    reply = said(send(service, body))
    assert reply.startswith("1 stored, 0 unchanged, 3 skipped")
    for what in ("SubscriptionStatus", "entry without a resource", "Observation without a patient"):
        assert f"Skipped 1: {what}" in reply
    assert send(service, {"resourceType": "Bundle", "type": "batch"})["type"] == "batch-response"


def test_a_refused_transaction_stores_nothing(store, chart):
    chart.creatinine(1.1, effectiveDateTime="yesterday")
    message = refusal(store, bundle(chart.resources, "transaction"))
    assert "Bundle.entry[2].resource.effectiveDateTime" in message
    assert is_unknown(store, chart)


def test_a_batch_answers_for_each_entry(store, chart):
    good, bad = chart.creatinine(1.1), chart.creatinine(2.2, status="done")
    half_bad = bundle([chart.creatinine(3.3), bad])
    resources = [
        good,
        bad,
        {"resourceType": "Claim"},
        without(chart.weight(70), "subject"),
        half_bad,
    ]
    reply = send(store, envelope("batch", *map(entry, resources)))
    responses = [each["response"] for each in reply["entry"]]
    assert [r["status"][:3] for r in responses] == ["200", "422", "200", "200", "422"]
    assert [r.get("location") for r in responses] == [key(good), None, None, None, None]
    assert "entry[1].resource.status" in said(responses[1]["outcome"])
    assert "without a patient" in said(responses[3]["outcome"])
    assert values(store, chart) == [1.1]


def idless_transaction(chart, *facts):
    patient, stay = f"urn:uuid:{uuid4()}", f"urn:uuid:{uuid4()}"
    links = {"subject": {"reference": patient}, "encounter": {"reference": stay}}
    return envelope(
        "transaction",
        *(entry(without(fact, "id") | links) for fact in facts),
        entry(without(chart.stay, "id") | {"subject": links["subject"]}, full_url=stay),
        entry(without(chart.patient, "id") | {"name": [{"text": chart.id}]}, full_url=patient),
    )


def patient_id_in(reply, position=-1):
    return reply["entry"][position]["response"]["location"].removeprefix("Patient/")


def test_a_transaction_without_ids_counts_once_even_under_new_uuids(store, chart):
    facts = chart.creatinine(1.1), chart.creatinine(1.1, hour=2)
    first, second = (send(store, idless_transaction(chart, *facts)) for _ in range(2))
    assert first == second
    assert values(store, patient_id_in(first)) == [1.1, 1.1]
    assert len(store.events(patient_id_in(first), "encounter_start")) == 1


def test_an_order_without_an_id_is_voided_through_its_identifier(service, chart):
    order = chart.order("heparin", identifier=[{"value": "order-1"}])
    reply = send(service, idless_transaction(chart, order))
    assert len(drugs(service, patient_id_in(reply))) == 1
    send(service, idless_transaction(chart, order | {"status": "entered-in-error"}))
    assert drugs(service, patient_id_in(reply)) == []


@pytest.mark.parametrize("own_id", [{}, {"id": "senders-own"}])
def test_a_conditional_create_finds_the_stored_patient_and_leaves_it_whole(store, chart, own_id):
    mrn = with_mrn(chart)
    store.feed(chart)
    stub = {"resourceType": "Patient", "identifier": [mrn], **own_id}
    result = chart.creatinine(1.4, subject={"reference": "urn:uuid:p"})
    query = f"identifier={MRN}%7C{mrn['value']}"
    create = entry(stub, full_url="urn:uuid:p", ifNoneExist=query)
    reply = send(store, envelope("transaction", entry(result), create))
    assert patient_id_in(reply) == chart.id
    assert values(store, chart) == [1.4]
    assert store.get(f"/patients/{chart.id}/timeline")["patient"]["sex"] == "female"


def test_a_result_is_created_updated_and_deleted_by_identifier(store, chart):
    store.feed(chart)
    query = f"identifier=lab|{chart.id}"
    first, second = (without(chart.creatinine(value), "id") for value in (1.0, 2.0))
    steps = [
        (entry(first, ifNoneExist=query), [1.0]),
        (entry(second, ifNoneExist=query), [1.0]),
        (entry(second, "PUT", f"Observation?{query}"), [2.0]),
        (entry(None, "DELETE", f"Observation?{query}"), []),
    ]
    for step, expected in steps:
        send(store, envelope("transaction", step))
        assert values(store, chart) == expected
    reply = send(store, envelope("batch", entry(None, "DELETE", "Condition?identifier=other")))
    assert "unknown identifier" in said(reply["entry"][0]["response"]["outcome"])


def test_results_that_share_an_accession_number_stay_apart(service, chart):
    creates = [
        entry(without(result, "id"), ifNoneExist=f"identifier={chart.id}&code={code}")
        for code, result in (("cr", chart.creatinine(1.0)), ("k", chart.potassium(4.0)))
    ]
    send(service, envelope("transaction", *creates))
    assert sorted(values(service, chart)) == [1.0, 4.0]


def test_instructions_that_cannot_be_followed_are_refused_unless_the_type_is_unread(service):
    patch = {"resourceType": "Parameters"}
    for url in ("Patient/1", "Patient?identifier=1"):
        assert "PATCH" in refusal(service, envelope("transaction", entry(patch, "PATCH", url)))
    by_name = entry(None, "DELETE", "Patient?name=x")
    assert "request.url" in refusal(service, envelope("transaction", by_name))
    send(service, envelope("transaction", entry(None, "DELETE", "Practitioner?name=x")))


def test_a_subscription_puts_and_deletes(store, chart):
    result = chart.creatinine(1.1)
    for resource in chart.resources:
        put(store, resource)
    assert values(store, chart) == [1.1]
    assert egfr(store, chart)
    delete(store, result)
    assert (values(store, chart), egfr(store, chart)) == ([], None)
    assert send(store, None, "GET", "/fhir/metadata")["fhirVersion"] == "4.0.1"


def test_a_put_must_agree_with_its_url(service, chart):
    assert ".id" in refusal(service, chart.patient, method="PUT", path="/fhir/Patient/another")
    assert "resourceType" in refusal(service, chart.patient, method="PUT", path="/fhir/Encounter/1")
    send(service, without(chart.patient, "id"), "PUT", f"/fhir/Patient/{chart.id}")
    assert not is_unknown(service, chart)


FORMS = {
    "ndjson": ndjson,
    "crlf and blank lines": lambda rs: b"\r\n" + ndjson(rs).replace(b"\n", b"\r\n\r\n"),
    "byte-order mark": lambda rs: codecs.BOM_UTF8 + ndjson(rs),
    "indented": lambda rs: codecs.BOM_UTF8 + json.dumps(bundle(rs), indent=1).encode(),
    "nested bundles": lambda rs: ndjson([bundle([bundle(rs)])]),
    "unknown fields": lambda rs: ndjson(r | {"novel": {"a": [1]}} for r in rs),
    "nulls": lambda rs: ndjson(r | {"meta": None, "status": None, "contained": [None]} for r in rs),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("zipped", [False, True])
def test_every_form_of_body_reads_alike(service, chart, form, zipped):
    chart.creatinine(1.1)
    body = FORMS[form](chart.resources)
    if zipped:
        send(service, gzip.compress(body), **{"Content-Encoding": "gzip"})
    else:
        send(service, body)
    assert values(service, chart) == [1.1]


@pytest.mark.parametrize("body", [b"", b"{", b"<Patient/>", b'{"resourceType": "\xff"}'])
def test_what_is_not_json_is_a_400(service, body):
    assert refusal(service, body, 400).startswith("body: ")


def test_bad_ndjson_names_its_line(service, chart):
    assert "line 3" in refusal(service, ndjson(chart.resources) + b'{"resourceType": \n')
    assert is_unknown(service, chart)


def test_limits_are_refused(start_service):
    service = start_service(max_body_mb=4)
    spaces = b" " * (4 * 2**20 + 1)
    assert "4 MiB" in refusal(service, spaces, 413)
    assert "4 MiB" in refusal(service, gzip.compress(spaces), 413, **{"Content-Encoding": "gzip"})
    deep = b'{"resourceType": "Patient", "x": ' + b"[" * 100_000 + b"]" * 100_000 + b"}"
    assert "nested" in refusal(service, deep)
    assert "nested" in refusal(service, deep + b"\n" + deep)
    assert "200,000" in refusal(service, envelope("batch", *[{}] * 200_001), 413)
    assert "200,000" in refusal(service, b"{}\n" * 200_001, 413)
    assert "32 KiB" in refusal(
        service, {"resourceType": "Medication", "code": {"text": "a" * 40_000}}
    )
    assert "values" in refusal(service, {"resourceType": "Patient", "link": [0] * 10**6}, 413)


def test_the_limit_on_entries_holds_across_nested_bundles(service, monkeypatch):
    monkeypatch.setattr("app.fhir.payloads.MAX_ENTRIES", 10)
    six = envelope("collection", *[{}] * 6)
    for body in (bundle([six, six]), ndjson([six, six])):
        assert "entries in all" in refusal(service, body, 413)
