"""One finding may stand for a ceiling and a renal limit, whose cards are switched off apart."""

from tests.hooks.reading import of_kind
from tests.safety.bedside import adult


def test_an_overdose_is_shown_when_renal_cards_are_off(with_profile):
    service, chart = with_profile('[cards]\noff = ["renal"]'), adult(4)
    service.feed(chart)
    draft = chart.draft("cefepime", 20_000, "Q8H", "IV")
    cards = service.cards(chart.hook("order-sign", [draft]))
    [card] = of_kind(cards, "dose")
    assert "ceiling" in card["summary"]
    assert of_kind(cards, "renal") == []
