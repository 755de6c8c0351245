from zoneinfo import ZoneInfo

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.order_sets import Orderable
from app.site import Site
from app.tasks.orders.encoder import WindowedCounts, of_latest_tokens, unpack
from app.tasks.orders.features import CHANNELS, Featurizer
from app.tasks.orders.tokens import OrdersVocabulary, Tokenizer
from app.terminology.icd import with_ancestors
from app.timeline.chart import Chart
from app.timeline.clock import DAY, HOUR
from tests.orders.hospital import START, lab

TOKENIZER = Tokenizer(
    OrdersVocabulary([Orderable(code, code, "lab") for code in "abc"], [], ["adults"]),
    Site().lexicon,
)
FEATURES = Featurizer(TOKENIZER, ZoneInfo("UTC"))
_STEPS = st.lists(
    st.tuples(st.sampled_from([0.01, 0.6, 5, 23, 100, 700]), st.sampled_from("abc"), st.booleans()),
    max_size=60,
)


def folded(events, saves=()):
    tally = WindowedCounts(TOKENIZER)
    for number, order in enumerate(events):
        tally.observe(order.known_at, [order], Chart())
        if number in saves:
            tally = WindowedCounts(TOKENIZER, tally.save())
    return tally.save()


def orders_at(steps):
    hours = np.cumsum([gap for gap, _, _ in steps])
    return [lab(float(hour), code) for hour, (_, code, _) in zip(hours, steps, strict=True)]


@given(_STEPS)
def test_the_tally_is_the_same_wherever_it_was_saved(steps):
    saves = {number for number, (_, _, save) in enumerate(steps) if save}
    assert folded(orders_at(steps), saves) == folded(orders_at(steps))


@given(_STEPS.filter(bool), st.sampled_from([1, 3 * HOUR, 6 * DAY, 35 * DAY]))
def test_windowed_counts_agree_with_counting_the_events(steps, wait):
    events = orders_at(steps)
    now = events[-1].known_at + wait
    features = FEATURES(folded(events, range(len(events))), Chart(), now)
    starts = [(now // w - n) * w for w, n in ((HOUR, 24), (DAY, 7), (10 * DAY, 3))]
    for token, values in zip(features.tokens, features.values, strict=True):
        times = [e.known_at for e in events if f"ordered {e.code}" == TOKENIZER.names[token]]
        expected = [sum(time >= start for time in times) for start in (*starts, 0)]
        assert np.expm1(2 * values[:4]).tolist() == pytest.approx(expected, rel=1e-4)
    assert len(features.tokens) == len({e.code for e in events})


def test_the_tally_stops_growing():
    month, decade = ([lab(h * 0.9, "a") for h in range(days * 27)] for days in (45, 3650))
    assert len(folded(decade)) <= len(folded(month)) + 16 < 400


def test_only_the_latest_tokens_are_read():
    saved = folded([lab(0, "b"), lab(2, "a"), lab(4, "c"), lab(6, "b")])
    tokens, _, _ = unpack(of_latest_tokens(saved, 2))
    assert [TOKENIZER.names[t] for t in tokens] == ["ordered b", "ordered b", "ordered c"]


def test_a_draft_is_marked_and_not_counted():
    features = FEATURES(b"", Chart(), START, [lab(0, "b")])
    assert [TOKENIZER.names[token] for token in features.tokens] == ["ordered b"]
    assert [CHANNELS[n] for n in np.flatnonzero(features.values[0])] == ["draft"]


@pytest.mark.parametrize(
    ("code", "ancestors"),
    [
        ("icd9:78605", ["icd9:7860", "icd9:786"]),
        ("icd9:E8881", ["icd9:E888"]),
        ("icd10:E119", ["icd10:E11"]),
        ("snomed:29857009", []),
    ],
)
def test_a_diagnosis_counts_with_its_ancestors(code, ancestors):
    assert with_ancestors(code) == [code, *ancestors]
