"""An override covers one finding on one order as it was written, for that stay."""

import pytest
from sqlalchemy import update

from app.cds.cards import choose
from app.cds.safety_cards import SafetyCards
from app.storage.tables import cards as cards_table
from app.tasks.advice import Advice, Passage
from tests.hooks.reading import of_kind, warnings
from tests.hooks.test_feedback import FEEDBACK, outcome


def sign(service, chart, *drafts):
    return warnings(service.cards(chart.hook("order-sign", drafts)))


def override(service, *cards):
    assert cards
    service.post(FEEDBACK, {"feedback": [outcome(card, "overridden") for card in cards]})


@pytest.fixture
def overridden(service, failing_kidneys):
    """A draft of metformin, whose warning has just been overridden."""
    service.feed(failing_kidneys)
    draft = failing_kidneys.draft("metformin", 500, "BID")
    override(service, *sign(service, failing_kidneys, draft))
    return draft


@pytest.mark.parametrize(
    "other",
    [("metformin", 1000, "BID"), ("metformin", 500, "TID"), ("Glucophage", 500, "daily")],
)
def test_the_order_written_another_way_warns_again(service, chart, overridden, other):
    assert sign(service, chart, overridden) == []
    assert sign(service, chart, chart.draft(*other, id=overridden["id"]))


def test_the_same_order_once_signed_does_not_warn_on_opening_the_chart(service, chart, overridden):
    service.feed(chart.order("metformin", 47, 500, "BID"))
    assert warnings(service.cards(chart.hook())) == []


def test_a_like_order_on_another_day_is_another_order(service, chart, overridden):
    with service.service.database.writing() as connection:
        mine = cards_table.c.patient_id == chart.id
        connection.execute(update(cards_table).where(mine).values(time=cards_table.c.time - 86400))
    assert sign(service, chart, overridden) == []
    assert sign(service, chart, chart.draft("metformin", 500, "BID"))


def test_a_second_order_written_the_same_is_not_covered(service, chart, overridden):
    twin = chart.draft("metformin", 500, "BID")
    assert of_kind(sign(service, chart, overridden, twin), "renal")
    service.feed(overridden | {"status": "active", "authoredOn": chart.time(47)})
    assert of_kind(sign(service, chart, twin), "renal")


def test_a_change_to_words_that_cannot_be_read_warns_again(service, chart):
    chart.allergy("penicillin")
    service.feed(chart)
    test_dose, course = (
        chart.draft("amoxicillin", id="d", dosageInstruction=[{"text": words}])
        for words in ("graded challenge per protocol", "full course per the ID team")
    )
    override(service, *sign(service, chart, test_dose))
    assert (bool(sign(service, chart, test_dose)), bool(sign(service, chart, course))) == (0, 1)


def test_a_newer_result_that_cannot_be_read_is_said_despite_the_override(service, failing_kidneys):
    chart, draft = failing_kidneys, failing_kidneys.draft("potassium chloride")
    service.feed(chart, chart.potassium(5.9, 41))
    override(service, *sign(service, chart, draft))
    service.feed(chart.potassium(0, 47, valueQuantity=None, valueString="critical"))
    (card,) = of_kind(service.cards(chart.hook("order-sign", [draft])), "unchecked")
    assert "latest potassium" in card["detail"]


def test_a_new_admission_ends_it_though_the_last_was_never_closed(service, chart, overridden):
    service.feed(chart.encounter(47))
    assert sign(service, chart, overridden)


def test_it_ends_with_the_stay(service, chart, overridden):
    service.feed(chart.discharge(41), chart.encounter(47))
    assert sign(service, chart, overridden)


def test_it_hides_no_other_finding_on_the_order_and_no_other_order(service, chart, overridden):
    service.feed(chart.allergy("metformin", 47))
    cards = sign(service, chart, overridden, chart.draft("gabapentin", 900, "TID"))
    assert "metformin" in of_kind(cards, "allergy")[0]["summary"]
    (renal,) = of_kind(cards, "renal")
    assert ("Gabapentin" in renal["detail"], "Metformin" in renal["detail"]) == (True, False)


def test_it_never_hides_what_could_not_be_checked(service, chart):
    service.feed(chart)
    signing = chart.hook("order-sign", [chart.draft("metformin", 500, "BID")])
    override(service, *of_kind(service.cards(signing), "unchecked"))
    assert of_kind(service.cards(signing), "unchecked")


def card(name, severity="info"):
    passages = [Passage("Findings", [f"All about {name}"])]
    return Advice(kind=name, summary=name, severity=severity, passages=passages, facts=[name])


def test_a_drafts_own_warnings_come_first_and_what_does_not_fit_is_written_out():
    on_drafts = [card("remark"), card("a", "warning"), card("b", "critical"), card("c", "warning")]
    safety = SafetyCards(on_drafts, [card("active", "critical")], [card("unchecked")])
    first, second, last = choose(safety, [card("suggestion")])
    assert [first.kind, second.kind, last.kind, last.severity] == ["b", "a", "c", "critical"]
    said = [line for passage in last.passages for line in passage.lines]
    assert said == [f"All about {name}" for name in ("c", "active", "unchecked", "remark")]
    assert last.facts == ["c"], "overriding it must not cover the findings that it only lists"


def test_a_mere_remark_comes_before_any_suggestion():
    safety = SafetyCards([card("remark")], [], [card("unchecked")])
    chosen = choose(safety, [card("medications"), card("orders")])
    assert [each.kind for each in chosen] == ["unchecked", "remark", "medications"]
