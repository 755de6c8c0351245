import json

import pytest
from prometheus_client import REGISTRY
from sqlalchemy import select

from app.storage.cards import CONSOLE_USER
from app.storage.tables import cards as cards_table
from tests.hooks.reading import of_kind

FEEDBACK = "/cds-services/order-sign/feedback"


def outcome(card, kind, time="2026-03-01T10:00:00Z", **fields):
    return {"card": card["uuid"], "outcome": kind, "outcomeTimestamp": time, **fields}


def stored(service, card):
    with service.service.database.connect() as connection:
        return connection.execute(select(cards_table).filter_by(uuid=card["uuid"])).one()


@pytest.fixture
def signing(start_service, database_url, failing_kidneys):
    service, chart = start_service(database_url=database_url), failing_kidneys
    service.feed(chart)

    def renal_cards(user="Practitioner/1"):
        draft = chart.draft("metformin", 500, "BID")
        return of_kind(service.cards(chart.hook("order-sign", [draft], user)), "renal")

    return service, renal_cards


def test_an_overridden_card_stays_away_from_that_user_until_the_facts_change(signing, chart):
    service, renal_cards = signing
    (card,) = renal_cards()
    reason = {"reason": card["overrideReasons"][1], "userComment": "Spoke with the daughter"}
    service.post(FEEDBACK, {"feedback": [outcome(card, "overridden", overrideReason=reason)]})
    assert stored(service, card).override_reason == "will-monitor"
    assert "daughter" not in str(stored(service, card))

    service.feed(chart.potassium(4.0, 45))
    assert renal_cards() == []
    assert len(renal_cards("Practitioner/2")) == 1
    service.feed(chart.creatinine(3.3, 46))
    assert len(renal_cards()) == 1


def test_feedback_may_be_batched_repeated_and_out_of_order(signing):
    service, renal_cards = signing
    (card,) = renal_cards()
    taken = card["suggestions"][0]["uuid"]
    accepted = outcome(
        card, "accepted", "2026-03-01T10:05:00Z", acceptedSuggestions=[{"id": taken}, {"id": "x"}]
    )
    unknown = outcome({"uuid": "not-a-uuid"}, "overridden")
    for batch in ([accepted, unknown], [outcome(card, "overridden")], [accepted, accepted]):
        service.post(FEEDBACK, {"feedback": batch})
    row = stored(service, card)
    assert (row.outcome, json.loads(row.accepted)) == ("accepted", [taken])
    assert len(renal_cards()) == 1


def test_epics_plural_override_reasons_are_read(signing):
    service, renal_cards = signing
    (card,) = renal_cards()
    reasons = {"reason": {"code": "BENEFIT", "system": "urn:epic"}}
    service.post(FEEDBACK, {"feedback": [outcome(card, "overridden", overrideReasons=reasons)]})
    assert stored(service, card).override_reason == "BENEFIT"


def test_feedback_with_an_unknown_outcome_is_refused_by_field(service):
    reply = service.http.post(FEEDBACK, json={"feedback": [outcome({"uuid": "c"}, "ignored")]})
    assert (reply.status_code, "feedback[0].outcome" in reply.text) == (422, True)


@pytest.mark.parametrize(("user", "counted"), [("Practitioner/1", 1), (f"{CONSOLE_USER}-1", 0)])
def test_the_consoles_feedback_is_stored_and_not_counted(signing, user, counted):
    def counts():
        labels = ({"kind": "renal", "outcome": each} for each in ("shown", "overridden"))
        return [REGISTRY.get_sample_value("wardcast_cards_total", each) or 0 for each in labels]

    (service, renal_cards), before = signing, counts()
    (card,) = renal_cards(user)
    service.post(FEEDBACK, {"feedback": [outcome(card, "overridden")]})
    assert stored(service, card).outcome == "overridden"
    assert counts() == [count + counted for count in before]
