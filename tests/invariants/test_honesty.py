"""Unknown is never fine; every answer says what made it; every answer is audited."""

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.invariants.stories import Story

seeds = st.integers(0, 2**32)
RANKINGS = {"medications": "medications", "orders": "orders", "order-sets": "order_sets"}


def unchecked(service, story, draft):
    query = {"patient_id": story.id, "draft_orders": [draft]}
    return [item["order"] for item in service.post("/predict/dose-check", query)["not_checked"]]


@settings(max_examples=6)
@given(seed=seeds, name=st.sampled_from(["quorvantide", "blenthorax", "ulvaprenix"]))
def test_a_drug_that_is_not_recognised_is_said_to_be_unchecked(service, seed, name):
    story = Story(seed)
    draft = story.chart.draft(name, 500, "BID")
    service.feed(*story.final)
    assert f"MedicationRequest/{draft['id']}" in unchecked(service, story, draft)
    cards = service.cards(story.chart.hook("order-sign", [draft]))
    assert any(name in (card["summary"] + card["detail"]).lower() for card in cards)

    active = story.chart.order(name, 90, 500, "BID")
    service.feed(active)
    listed = service.get(f"/patients/{story.id}/dose-risk")["not_checked"]
    assert f"MedicationRequest/{active['id']}" in [item["order"] for item in listed]


@settings(max_examples=6)
@given(seed=seeds)
def test_a_renal_drug_is_not_passed_without_a_creatinine(service, seed):
    story = Story(seed)
    service.feed(*(r for r in story.final if "2160-0" not in str(r.get("code"))))
    draft = story.chart.draft("gabapentin", 600, "TID")
    assert f"MedicationRequest/{draft['id']}" in unchecked(service, story, draft)


@settings(max_examples=3)
@given(seed=seeds)
def test_a_model_that_does_not_apply_says_so_and_gives_no_empty_list(service, seed):
    story = Story(seed)
    service.feed(*(r for r in story.final if r["resourceType"] != "Encounter"))
    answers = {
        field: service.post(f"/predict/{route}", {"patient_id": story.id})
        for route, field in RANKINGS.items()
    }
    answers["risk"] = service.get(f"/patients/{story.id}/dose-risk")
    answers["within_days"] = service.get(f"/patients/{story.id}/discharge-risk")
    for field, answer in answers.items():
        assert answer[field] is None
        assert answer["unavailable"]


@settings(max_examples=2)
@given(seed=seeds)
def test_every_answer_names_its_model_and_is_in_the_audit_log(each_store, seed):
    service, story = each_store, Story(seed)
    service.feed(*story.final)
    drafts = [story.chart.draft("metformin", 2000, "TID")]
    query = {"patient_id": story.id, "draft_orders": drafts}
    answers = [service.post(f"/predict/{route}", query) for route in (*RANKINGS, "dose-check")]
    answers += [service.get(f"/patients/{story.id}/{r}") for r in ("dose-risk", "discharge-risk")]
    cards = service.cards(story.chart.hook("order-sign", drafts))

    *rows, hook_row = service.get("/admin/audit", patient_id=story.id)["entries"]
    assert [row["answer"] for row in rows] == answers
    assert [written["card"]["uuid"] for written in hook_row["answer"]["cards"]] == [
        card["uuid"] for card in cards
    ]
    version = service.get("/health/ready")["model_version"]
    assert {row["model_version"] for row in (*rows, hook_row)} == {version}
    stamps = {(answer["model"]["version"], answer["model"]["intended_use"]) for answer in answers}
    assert stamps == {(version, "demonstration")}
    assert all(version in card["detail"] for card in cards)
