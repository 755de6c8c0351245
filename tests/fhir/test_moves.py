"""An id never passes to another patient by accident."""

from random import Random

import pytest

from app.errors import InvalidInput
from app.site import Site
from tests.fhir.feeding import (
    delete,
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
)
from tests.support.charts import Chart, bundle
from training.dataset.extraction import extract

V1, V2, V3 = ({"versionId": number} for number in "123")
NOON = {"lastUpdated": "2024-03-01T12:00:00Z"}


def refiled(result, chart, meta=None):
    """Another sender's result, which happens to have the same id."""
    changed = {
        "subject": {"reference": key(chart.patient)},
        "valueQuantity": {"value": 9, "unit": "mg/dL"},
    }
    return result | changed | {"meta": meta}


@pytest.mark.parametrize(
    ("held", "sent"), [(None, None), (V2, V2), (V2, V1), (NOON, NOON), (None, V2), (V1, NOON)]
)
@pytest.mark.parametrize("form", ["put", "transaction", "collection", "ndjson"])
def test_without_a_later_version_it_is_a_409_and_nothing_is_stored(store, chart, held, sent, form):
    other, result = Chart(), chart.creatinine(1.2, meta=held)
    store.feed(chart)
    resources = [*other.resources, refiled(result, other, sent)]
    if form == "put":
        message = refusal(store, resources[-1], 409, method="PUT", path=f"/fhir/{key(result)}")
    else:
        body = ndjson(resources) if form == "ndjson" else bundle(resources, form)
        message = refusal(store, body, 409)
    assert "another patient" in message
    assert chart.id not in message
    assert values(store, chart) == [1.2]
    assert is_unknown(store, other)


def test_a_later_clock_does_not_make_the_same_version_number_a_later_one(store, chart):
    other = Chart()
    result = chart.creatinine(1.2, meta=V1 | {"lastUpdated": chart.time(1)})
    store.feed(chart)
    refusal(store, refiled(result, other, V1 | {"lastUpdated": chart.time(2)}), 409)
    assert values(store, chart) == [1.2]


def test_a_batch_loses_only_that_entry(store, chart):
    other, result = Chart(), chart.creatinine(1.2)
    store.feed(chart)
    nested = bundle([other.creatinine(3.0), refiled(result, other)])
    sent = [other.patient, refiled(result, other), other.creatinine(2.0), nested, result]
    reply = send(store, bundle(sent, "batch"))
    statuses = [each["response"]["status"][:3] for each in reply["entry"]]
    assert statuses == ["200", "409", "200", "409", "200"]
    assert (values(store, chart), values(store, other)) == ([1.2], [2.0])


def test_a_body_of_several_commits_is_refused_before_the_first(service, chart):
    other, result = Chart(), chart.creatinine(1.2)
    service.feed(chart)
    for number in range(1100):
        other.potassium(4.0, number / 100)
    assert "line 1103" in refusal(service, ndjson([*other.resources, refiled(result, other)]), 409)
    assert is_unknown(service, other)


def test_two_owners_within_one_request_conflict_too(service, chart):
    result = chart.creatinine(1.2)
    refusal(service, bundle([*chart.resources, refiled(result, Chart())]), 409)


def test_a_copy_that_names_no_patient_does_not_erase_it(service, chart):
    result = chart.creatinine(1.2)
    service.feed(chart)
    refusal(service, result | {"subject": {"display": "unknown"}}, 409)
    assert values(service, chart) == [1.2]


@pytest.mark.parametrize("meta", [None, V2])
def test_deleting_it_first_moves_it(store, chart, meta):
    other, result = Chart(), chart.creatinine(1.2, meta=meta)
    store.feed(chart, other)
    move = [entry(None, "DELETE", key(result)), entry(refiled(result, other, meta))]
    send(store, envelope("transaction", *move))
    assert (values(store, chart), values(store, other)) == ([], [9])
    delete(store, result)
    put(store, result)
    assert (values(store, chart), values(store, other)) == ([1.2], [])


@pytest.mark.parametrize("seed", range(5))
def test_the_whole_history_of_a_moved_resource_may_be_sent_again(service, chart, seed):
    other, result = Chart(), chart.creatinine(1.2, meta=V1)
    service.feed(chart, other)
    versions = [result, refiled(result, other, V2), refiled(result, other, V3)]
    for _ in range(2):
        service.feed(*Random(seed).sample(versions, 3))
        assert (values(service, chart), values(service, other)) == ([], [9])


@pytest.mark.parametrize("together", [False, True])
def test_merged_records_are_one_patient(store, chart, together):
    survivor, result = Chart(), chart.creatinine(1.2)
    store.feed(chart, survivor)
    link = [{"type": "replaced-by", "other": {"reference": key(survivor.patient)}}]
    sent = [refiled(result, survivor), chart.patient | {"link": link}]
    if not together:
        store.feed(sent.pop())
    store.feed(*sent)
    assert values(store, survivor) == [9]


def test_an_id_and_an_identifier_are_one_patient(store, chart):
    mrn, result = with_mrn(chart), chart.creatinine(1.2)
    store.feed(chart)
    by_identifier = result | {"subject": {"identifier": mrn}}
    assert said(put(store, by_identifier)).startswith("1 stored")
    assert said(put(store, result)).startswith("1 stored")
    refusal(store, result | {"subject": {"identifier": mrn | {"value": "someone-else"}}}, 409)


def test_another_patients_stamps_do_not_outrank_a_prefetched_allergy(service, chart):
    other = Chart()
    stored = other.allergy("egg", meta=V3)
    service.feed(chart, other)
    prefetch = {"allergies": bundle([chart.allergy("penicillin", id=stored["id"], meta=V1)])}
    drafts = [chart.draft("amoxicillin", 500, "TID")]
    cards = service.cards(chart.hook("order-sign", drafts, prefetch=prefetch))
    assert any(c["indicator"] != "info" and "penicillin" in c["detail"].lower() for c in cards)


def two_senders(folder, chart, meta=None, other_meta=None):
    other, result = Chart(), chart.creatinine(1.2, meta=meta)
    (folder / "a.ndjson").write_bytes(ndjson(chart.resources))
    clash = refiled(result, other, other_meta)
    (folder / "b.ndjson").write_bytes(ndjson([*other.resources, clash, other.creatinine(2.0)]))
    return other, clash


def test_load_names_the_line_and_loads_the_rest(wardcast, start_service, tmp_path, chart):
    other, clash = two_senders(tmp_path, chart)
    transaction = bundle([other.creatinine(3.0), clash], "transaction")
    (tmp_path / "c.ndjson").write_bytes(ndjson([transaction]))
    run = wardcast("load", tmp_path)
    assert run.exit_code == 1
    assert "6 stored, 0 unchanged, 0 skipped, 2 bad" in run.stdout
    assert "b.ndjson, line 3: Observation: its id belongs" in " ".join(run.stderr.split())
    service = start_service()
    assert (values(service, chart), values(service, other)) == ([1.2], [2.0])


def test_training_refuses_a_shared_id(tmp_path, chart):
    (export := tmp_path / "export").mkdir()
    two_senders(export, chart)
    with pytest.raises(InvalidInput, match=r"b\.ndjson, line 3: .* another patient"):
        extract(export, Site(), tmp_path / "dataset")


@pytest.mark.parametrize("stamps", [(V1, V2), (V2, V1)])
def test_training_takes_a_moved_resource_in_either_order(tmp_path, chart, stamps):
    (export := tmp_path / "export").mkdir()
    other, clash = two_senders(export, chart, *stamps)
    cohort = extract(export, Site(), tmp_path / "dataset")
    owners = [t.patient_id for t in cohort if key(clash) in {e.source for e in t.events}]
    assert owners == [other.id if stamps[1] is V2 else chart.id]
