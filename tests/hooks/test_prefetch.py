import pytest

from tests.hooks.reading import by_type, of_kind, searchset
from tests.support.charts import Chart

FAILED = {"resourceType": "OperationOutcome", "issue": [{"severity": "error", "code": "timeout"}]}
NO_MATCH = FAILED | {"issue": [{"severity": "warning", "code": "processing"}]}


def signing_metformin(chart, **fields):
    return chart.hook("order-sign", [chart.draft("metformin", 500, "BID")], **fields)


def warned(cards):
    return any(card["indicator"] == "critical" for card in of_kind(cards, "renal"))


def gist(cards):
    return [(card["summary"], card["detail"]) for card in cards]


def test_an_unknown_patient_is_answered_from_the_prefetch_which_is_not_kept(
    service, failing_kidneys
):
    chart = failing_kidneys
    chart.order("furosemide", 2)
    cards = service.cards(signing_metformin(chart, prefetch=by_type(chart.resources)))
    assert warned(cards)
    assert of_kind(cards, "unchecked") == []
    assert service.http.get(f"/patients/{chart.id}/timeline").status_code == 404
    assert len(service.get("/admin/audit", patient_id=chart.id)["entries"]) == 1


def test_an_unknown_patient_with_nothing_to_go_on_is_412(service, chart):
    for request in (chart.hook(), chart.hook(prefetch={"patient": None, "allergies": FAILED})):
        reply = service.http.post("/cds-services/patient-view", json=request)
        assert reply.status_code == 412
        assert "names no fhirServer" in reply.json()["issue"][0]["diagnostics"]


def test_the_store_the_prefetch_and_both_together_give_the_same_cards(service, failing_kidneys):
    chart = failing_kidneys
    chart.order("gabapentin", 2, 600, "TID")
    chart.order("furosemide", 3, 40, "daily")
    when = {"extension": {"wardcast.at": chart.time(47)}}
    prefetching = signing_metformin(chart, prefetch=by_type(chart.resources), **when)
    from_prefetch = gist(service.cards(prefetching))
    service.feed(*chart.resources[:-2])
    assert gist(service.cards(signing_metformin(chart, **when))) != from_prefetch
    assert gist(service.cards(prefetching)) == from_prefetch
    service.feed(chart)
    assert gist(service.cards(prefetching)) == from_prefetch
    assert gist(service.cards(signing_metformin(chart, **when))) == from_prefetch


def test_a_prefetched_result_counts_for_that_call_alone(service, chart):
    chart.creatinine(0.8, 10)
    service.feed(chart)
    assert not warned(service.cards(signing_metformin(chart)))
    newer = searchset([chart.creatinine(3.1, 47)])
    assert warned(service.cards(signing_metformin(chart, prefetch={"labs": newer})))
    assert not warned(service.cards(signing_metformin(chart)))


@pytest.mark.parametrize(("prefetched_hour", "replaces"), [(12, True), (8, False)])
def test_a_prefetched_version_replaces_the_stored_one_unless_it_is_older(
    service, chart, prefetched_hour, replaces
):
    stored = chart.creatinine(3.1, 5, meta={"lastUpdated": chart.time(10)})
    service.feed(chart)
    service.medications(chart)
    voided = stored | {"status": "entered-in-error"}
    voided["meta"] = {"lastUpdated": chart.time(prefetched_hour)}
    cards = service.cards(signing_metformin(chart, prefetch={"labs": searchset([voided])}))
    assert warned(cards) is not replaces


@pytest.mark.parametrize("nothing", [None, searchset([]), searchset([NO_MATCH])])
def test_null_and_empty_results_mean_there_is_none(service, chart, nothing):
    prefetch = by_type(chart.resources) | dict.fromkeys(["allergies", "meds", "labs"], nothing)
    assert of_kind(service.cards(chart.hook(prefetch=prefetch)), "unchecked") == []


def test_an_empty_result_is_known_by_its_own_link_whatever_its_key(service, chart):
    chart.order("furosemide")
    chart.potassium(4.0)
    link = {"relation": "self", "url": "https://ehr.example.org/fhir/AllergyIntolerance?patient=1"}
    prefetch = by_type(chart.resources) | {"x": searchset([]) | {"link": [link]}}
    assert of_kind(service.cards(chart.hook(prefetch=prefetch)), "unchecked") == []


def test_what_was_not_supplied_is_said(service, chart):
    (card,) = service.cards(chart.hook(prefetch={"p": chart.patient}))
    assert "Could not check allergies, medication orders, encounters" in card["summary"]
    assert card["indicator"] == "info"


def test_a_failed_query_is_not_taken_for_no_allergies_even_for_a_stored_patient(service, chart):
    service.feed(chart)
    (card,) = of_kind(service.cards(chart.hook(prefetch={"allergies": FAILED})), "unchecked")
    assert "Allergies: the query failed." in card["detail"]


def test_a_first_page_is_not_taken_for_the_whole(service, chart):
    service.feed(chart)
    page = searchset([chart.allergy("codeine")], "https://ehr.example.org/fhir?page=2")
    (card,) = of_kind(service.cards(chart.hook(prefetch={"x": page})), "unchecked")
    assert "Allergies: only the first page was supplied." in card["detail"]


def test_another_patients_results_are_left_out_and_that_is_said(service, chart):
    service.feed(chart)
    theirs = searchset([Chart().creatinine(5.0, 47)])
    cards = service.cards(signing_metformin(chart, prefetch={"labs": theirs}))
    assert not warned(cards)
    assert "names another patient" in of_kind(cards, "unchecked")[0]["detail"]


@pytest.mark.parametrize(
    ("key", "holds"),
    [
        ("medicationAdministrations", None),
        ("homeMeds", None),
        ("medicalHistory", None),
        ("meds", "MedicationStatement"),
    ],
)
def test_another_query_does_not_pass_for_the_medication_orders(service, chart, key, holds):
    other = holds and searchset(
        [chart.draft("senna") | {"resourceType": holds, "status": "active"}]
    )
    prefetch = by_type(chart.resources) | {"allergies": None, "labs": None, key: other}
    (card,) = of_kind(service.cards(chart.hook(prefetch=prefetch)), "unchecked")
    assert card["summary"].endswith("Could not check medication orders")


def outcome(severity, code, **fields):
    return FAILED | {"issue": [{"severity": severity, "code": code, **fields}]}


@pytest.mark.parametrize(
    "allergies",
    [
        searchset([FAILED]),
        searchset([outcome("warning", "incomplete")]),
        searchset([outcome("information", "suppressed")]),
        searchset([outcome("warning", "too-costly")]),
        searchset([FAILED | {"issue": "gone"}]),
        searchset([]) | {"total": 2},
        searchset([]) | {"meta": {"security": [{"code": "REDACTED"}]}},
        searchset([outcome("warning", "processing", details={"coding": [{"code": "4119"}]})]),
        searchset([]) | {"entry": [{"fullUrl": "AllergyIntolerance/1"}]},
        searchset([{"resourceType": "AllergyIntolerence"}]),
        searchset([{"resourceType": "AllergyIntolerance", "code": {"text": "sulfa"}}]),
        "Internal Server Error",
    ],
)
def test_a_search_that_is_not_whole_is_not_taken_for_no_allergies(service, chart, allergies):
    chart.allergy("No known allergies")
    service.feed(chart)
    signing = chart.hook("order-sign", [chart.draft("senna")], prefetch={"allergies": allergies})
    (card,) = of_kind(service.cards(signing), "unchecked")
    assert "Could not check allergies" in card["summary"]


def test_a_malformed_entry_costs_neither_the_call_nor_its_own_readable_fields(service, chart):
    chart.allergy("metformin", recordedDate="last spring")
    chart.result("8302-2", 170, "cm", category=7)
    chart.add("ServiceRequest", code=7)
    chart.creatinine(0.7)
    prefetch = by_type(chart.resources) | {"medications": None}
    cards = service.cards(signing_metformin(chart, prefetch=prefetch))
    assert of_kind(cards, "allergy")[0]["indicator"] == "critical"
    assert of_kind(cards, "unchecked") == []


def test_two_allergies_with_one_id_both_count(service, chart):
    service.feed(chart)
    both = searchset([chart.allergy("metformin", id="a"), chart.allergy("latex", id="a")])
    assert of_kind(service.cards(signing_metformin(chart, prefetch={"x": both})), "allergy")


def test_a_merge_in_the_prefetch_brings_in_the_survivors_stored_record(service, chart):
    survivor = Chart()
    link = [{"type": "replaced-by", "other": {"reference": f"Patient/{survivor.id}"}}]
    signing = signing_metformin(chart, prefetch={"patient": chart.patient | {"link": link}})
    assert "merged into another" in of_kind(service.cards(signing), "unchecked")[0]["detail"]
    service.feed(survivor.patient, survivor.allergy("metformin"))
    assert of_kind(service.cards(signing), "allergy")


def test_a_prefetch_with_nothing_readable_is_412_and_names_the_field(service, chart):
    prefetch = {"patient": chart.patient | {"link": 7}}
    reply = service.http.post("/cds-services/patient-view", json=chart.hook(prefetch=prefetch))
    assert (reply.status_code, "prefetch.patient.link" in reply.text) == (412, True)


def test_a_lost_result_speaks_only_for_the_drugs_that_read_its_test(service, failing_kidneys):
    chart = failing_kidneys
    chart.potassium(4.0, 30)
    service.feed(chart)
    prefetch = {"labs": searchset([chart.potassium(6.5, 47, subject=None)])}
    for drug, is_doubted in (("spironolactone", True), ("senna", False)):
        cards = service.cards(chart.hook("order-sign", [chart.draft(drug)], prefetch=prefetch))
        assert ("latest potassium result" in str(of_kind(cards, "unchecked"))) is is_doubted
        assert bool(of_kind(cards, "unchecked")) is is_doubted


@pytest.mark.parametrize("damage", [{"clinicalStatus": 7}, {"modifierExtension": 7}])
def test_a_damaged_status_ends_no_allergy_and_no_diagnosis(service, failing_kidneys, damage):
    chart = failing_kidneys
    service.feed(chart)
    refuted = chart.allergy("propranolol", verificationStatus="refuted", **damage)
    abated = chart.diagnosis("J45.50", abatementDateTime=chart.time(1), **damage)
    signing = chart.hook("order-sign", [chart.draft("propranolol", 40, "BID")])
    cards = service.cards(signing | {"prefetch": by_type([refuted, abated])})
    assert of_kind(cards, "allergy")
    assert of_kind(cards, "diagnosis")


@pytest.mark.parametrize("where", ["order", "home medicine", "draft"])
def test_a_damaged_status_stops_no_drug(service, failing_kidneys, where):
    chart, drafts = failing_kidneys, [failing_kidneys.draft("sertraline", 50, "daily")]
    service.feed(chart)
    ended = {"end": chart.time(-2000)}
    if where == "home medicine":
        taken = chart.draft("phenelzine") | {"resourceType": "MedicationStatement"}
        taken |= {"status": 7, "effectivePeriod": ended, "dateAsserted": chart.time(1)}
    elif where == "order":
        taken = chart.order("fluoxetine", 1, 20, "daily", status="stopped", modifierExtension=7)
    else:
        taken = chart.order("fluoxetine", 1, 20, "daily")
        drafts.append(taken | {"status": "stopped", "modifierExtension": 7})
    cards = service.cards(chart.hook("order-sign", drafts, prefetch={"x": searchset([taken])}))
    assert of_kind(cards, "interaction") or of_kind(cards, "duplication")
