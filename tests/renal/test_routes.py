"""The dose check, the dose risk and their cards, through the running service."""

import pytest

from tests.safety.bedside import adult
from tests.support.charts import Chart


def source(order):
    return f"MedicationRequest/{order['id']}"


def check(service, chart, *drafts, **more):
    body = {"patient_id": chart.id, "draft_orders": list(drafts), **more}
    return service.post("/predict/dose-check", body)


def risk(service, chart, **params):
    return service.get(f"/patients/{chart.id}/dose-risk", **params)


def cards(service, chart, hook, *drafts, topic="renal"):
    shown = service.cards(chart.hook(hook, drafts))
    return [card for card in shown if topic in card["source"]["topic"]["code"].lower()]


def test_every_draft_is_accounted_for(service):
    service.feed(chart := adult())
    orders = [("metformin", 500, "BID"), ("gabapentin",), ("psyllium",)]
    drafts = [chart.draft(*order) for order in orders]
    answer = check(service, chart, *drafts)
    assert (answer["kidney"]["egfr"], answer["kidney"]["crcl"]) == (20.5, 19.2)
    [flag] = answer["flags"]
    assert (flag["order"], flag["drug"], flag["severity"]) == (
        source(drafts[0]),
        "metformin",
        "critical",
    )
    assert [n["causes"][0] for n in answer["not_checked"]] == ["no_dose"]
    assert answer["no_rule"] == [source(drafts[2])]
    unknown = chart.draft("zorblex"), chart.draft("", medicationCodeableConcept=None)
    unchecked = check(service, chart, *unknown)["not_checked"]
    assert [n["causes"][0] for n in unchecked] == ["unrecognised", "no_drug"]


def test_the_rules_work_outside_hospital(service):
    chart = Chart(admitted=False)
    chart.creatinine(3.0)
    service.feed(chart)
    assert check(service, chart, chart.draft("metformin"))["flags"]
    answer = risk(service, chart)
    assert (answer["risk"], answer["kidney"]["egfr"]) == (None, 16.2)
    assert "not in hospital" in answer["unavailable"]


def test_a_check_without_drafts_or_a_patient_is_an_error(service):
    service.feed(chart := adult())
    misspelt = {"patient_id": chart.id, "drafts": [chart.draft("metformin")]}
    assert service.http.post("/predict/dose-check", json=misspelt).status_code in (400, 422)
    assert service.http.get("/patients/nobody/dose-risk").status_code == 404


def test_a_new_result_flags_an_active_order_and_voiding_it_clears_the_flag(service):
    chart = adult(0.7)
    order = chart.order("metformin", 2, 500, "BID")
    service.feed(chart)
    assert risk(service, chart)["flags"] == []
    service.feed(result := chart.creatinine(2.4, 30))
    assert [flag["order"] for flag in risk(service, chart)["flags"]] == [source(order)]
    assert risk(service, chart, at=chart.time(30))["flags"] == []
    [card] = cards(service, chart, "patient-view")
    assert (card["indicator"], "suggestions" in card) == ("critical", False)
    service.feed(result | {"status": "entered-in-error"})
    assert risk(service, chart)["flags"] == []


def test_the_risk_applies_from_24_hours_to_the_papers_cohort(service):
    service.feed(chart := adult(), well := adult(0.7))
    answer = risk(service, chart)
    chances = list(answer["risk"].values())
    assert list(answer["risk"]) == ["any", "1_per_day", "2_per_day", "3_per_day", "5_per_day"]
    assert chances == sorted(chances, reverse=True)
    assert answer["drivers"]
    assert answer["model"]["simulated"]
    assert risk(service, chart, at=chart.time(24))["risk"] == answer["risk"]
    assert "24 hours" in risk(service, chart, at=chart.time(23))["unavailable"]
    assert "30 or less" in risk(service, well)["unavailable"]


@pytest.mark.parametrize("hook", ["order-select", "order-sign"])
def test_a_card_offers_a_change_that_passes_the_check(service, hook):
    service.feed(chart := adult())
    [card] = cards(service, chart, hook, chart.draft("cefepime", 2000, "Q8H", "IV"))
    assert "6,000 mg a day; the limit at CrCl 19.2 is 2,000 mg a day" in card["summary"]
    assert "US label" in card["detail"]
    change, remove = (suggestion["actions"][0] for suggestion in card["suggestions"])
    assert (change["type"], remove["type"]) == ("update", "delete")
    answer = check(service, chart, change["resource"])
    assert answer["flags"] == answer["not_checked"] == []


def test_an_unchecked_draft_is_said_and_a_safe_one_is_not(service):
    service.feed(unknown := adult(None), well := adult(0.7))
    [card] = cards(
        service, unknown, "order-sign", unknown.draft("metformin", 500, "BID"), topic="unchecked"
    )
    assert (card["indicator"], "No creatinine" in card["detail"]) == ("info", True)
    assert cards(service, well, "order-sign", well.draft("metformin", 500, "BID")) == []


@pytest.mark.parametrize(("active", "at_signing"), [("metformin", 1), ("morphine", 0)])
def test_only_a_warning_on_an_active_order_interrupts_another_order(service, active, at_signing):
    chart = adult()
    chart.order(active, 2, 5, "BID")
    service.feed(chart)
    assert len(cards(service, chart, "order-sign", chart.draft("senna"))) == at_signing
    assert "Active order" in str(cards(service, chart, "encounter-discharge"))


def test_each_kind_of_finding_has_its_own_card(service):
    chart = adult(0.7)
    chart.allergy("penicillin")
    chart.potassium(5.9, 40)
    service.feed(chart)
    drafts = [chart.draft("amoxicillin"), chart.draft("potassium chloride")]
    kinds = {conflict["kind"] for conflict in check(service, chart, *drafts)["conflicts"]}
    assert len(kinds) == 2
    for kind in kinds:
        [card] = cards(service, chart, "order-sign", *drafts, topic=kind)
        assert (card["indicator"], len(card["suggestions"])) == ("critical", 1)


def test_an_allergy_that_was_not_understood_is_said_at_ordering(service):
    chart = adult(0.7)
    chart.allergy("zorblex")
    service.feed(chart)
    [card] = cards(service, chart, "order-sign", chart.draft("senna"), topic="unchecked")
    assert "zorblex" in card["summary"]


def test_the_pharmacists_worklist_has_the_flagged_and_the_unchecked(start_service):
    running, charts = start_service(), [adult(), adult(0.7), Chart()]
    for chart in charts:
        chart.order("ibuprofen", 2, 400, "TID")
    running.feed(*charts)
    (unit,) = running.get("/census", worklist="pharmacist")["units"]
    found = {
        p["patient_id"]: [
            [each["drug"] for each in p[f]] for f in ("renal_flags", "renal_not_checked")
        ]
        for p in unit["patients"]
    }
    assert found == {charts[0].id: [["ibuprofen"], []], charts[2].id: [[], ["ibuprofen"]]}


def test_the_answer_says_which_checks_ran_on_each_order(service):
    service.feed(chart := adult(0.7))
    drafts = [chart.draft(drug, 5, "daily") for drug in ("apixaban", "amlodipine", "zorblex")]
    apixaban, amlodipine, unknown = map(set, check(service, chart, *drafts)["checks"].values())
    assert {"dose", "renal", "interaction", "lab"} <= apixaban
    assert (apixaban - amlodipine, unknown, "allergy" in apixaban) == ({"renal"}, set(), False)
    service.feed(chart.allergy("No known allergies"))
    assert "allergy" in next(iter(check(service, chart, drafts[0])["checks"].values()))
