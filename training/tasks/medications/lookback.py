"""The paper's view of a record: decile-coded symbols in 12-hour steps, back from the prediction."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from app.tasks.medications.bags import Bags, Floats
from app.tasks.medications.encoder import (
    STOP_DELAY,
    MedicationsEncoder,
    MedicationsState,
    symbols_of,
)
from app.tasks.medications.vocabulary import DrugUse, Tokens
from app.timeline.chart import Chart
from app.timeline.clock import ALWAYS, HOUR
from app.timeline.replay import Cursor
from training.dataset.cohort import Timeline
from training.tasks.medications.counting import STAY_BANDS, stay_band
from training.tasks.medications.order_events import marked, order_events

STEP = 12 * HOUR
GROUPS = 4
"""Medication orders, other uses of drugs, results, and the rest: each is averaged apart."""
FACTS = 3 + STAY_BANDS


@dataclass(frozen=True, slots=True)
class Lookback:
    bags: Bags
    """One for each step and group, oldest step first. The first step holds all that is older."""
    facts: Floats
    ordered: NDArray[np.bool_]


def lookbacks(timeline: Timeline, tokens: Tokens, steps: int) -> list[Lookback]:
    """One for each order event."""
    encoder = MedicationsEncoder(tokens, lambda state, steps: state, MedicationsState())
    cursor, events = Cursor(timeline.events, [encoder]), order_events(timeline.events)
    facts = [_facts(cursor.advance_to(event.opened_at), event.opened_at) for event in events]
    record = _Record(encoder, tokens)
    return [
        Lookback(record.before(event.opened_at, steps), fact, marked(event.drugs, tokens.drug_of))
        for event, fact in zip(events, facts, strict=True)
    ]


class _Record:
    def __init__(self, encoder: MedicationsEncoder, tokens: Tokens) -> None:
        seen = encoder.sightings()
        seen = seen[tokens.family[seen["token"]] != DrugUse.ORDERED_ON_ARRIVAL]
        seen["seen_at"] += STOP_DELAY * (tokens.family[seen["token"]] == DrugUse.STOPPED)
        seen = seen[seen["seen_at"].argsort(kind="stable")]
        family = tokens.family[seen["token"]]
        group = np.searchsorted(
            [DrugUse.GIVEN, len(DrugUse), len(DrugUse) + 1], family, side="right"
        )
        self._symbol_count, self._times = tokens.symbol_count, seen["seen_at"].copy()
        self._keys = group * tokens.symbol_count + symbols_of(seen["token"], seen["band"], tokens)
        self._firsts = np.sort(np.unique(self._keys, return_index=True)[1])

    def before(self, time: float, steps: int) -> Bags:
        edges = self._times.searchsorted([ALWAYS, *(time - STEP * np.arange(steps - 1, -1, -1))])
        rows = np.append(self._firsts[self._firsts < edges[1]], np.arange(edges[1], edges[-1]))
        step = edges.searchsorted(rows, side="right") - 1
        keys = np.unique(step * GROUPS * self._symbol_count + self._keys[rows])
        bag, symbols = np.divmod(keys, self._symbol_count)
        sizes = np.bincount(bag, minlength=steps * GROUPS)
        return Bags(sizes, symbols, np.ones((len(symbols), 1), np.float32))


def _facts(chart: Chart, time: float) -> Floats:
    years = chart.age_years(time)
    age = 0.0 if years is None else (years - 60) / 30
    bands = np.arange(STAY_BANDS) == stay_band(chart, time)
    return np.array([age, chart.sex == "female", chart.sex == "male", *bands], np.float32)
