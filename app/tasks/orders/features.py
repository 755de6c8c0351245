"""A patient at one moment, as the order networks read them. Training and serving share this."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from app.tasks.orders.encoder import Cells, minute_of, of_latest_tokens, unpack, window_starts
from app.tasks.orders.tokens import ROLES, Tokenizer
from app.tasks.runs import run_ends
from app.timeline.chart import Chart
from app.timeline.clock import HOUR
from app.timeline.events import Event

CHANNELS = (
    "day", "week", "month", "ever", "last_hour", "last_hours", "last_days", "current", "draft",
)  # fmt: skip
CONTEXT_SIZE = 14 + len(ROLES) * len(CHANNELS)
# With the most recent tokens only, a prediction's cost stops growing with the record.
MOST_TOKENS_READ = 768
_COUNTS, _RECENCY, _CURRENT, _DRAFT = slice(0, 4), slice(4, 7), 7, 8
_FADE_MINUTES = np.array([45, 6 * 60, 36 * 60], np.float32)
_ROLE_MARKS = np.eye(len(ROLES), dtype=np.float32)
_STAY_FADE_HOURS = (1, 6, 24, 120)


@dataclass(frozen=True, slots=True)
class OrderFeatures:
    tokens: NDArray[np.int16]
    """In rising order."""
    values: NDArray[np.floating[Any]]
    """A row of `CHANNELS` for each token."""
    context: NDArray[np.float32]


@dataclass(frozen=True, slots=True)
class Featurizer:
    """Turns a patient's counts, chart and drafts into one row of network inputs."""

    tokenizer: Tokenizer
    zone: ZoneInfo

    def __call__(
        self, windowed: bytes, chart: Chart, time: float, drafts: Sequence[Event] = ()
    ) -> OrderFeatures:
        seen, history = _history(of_latest_tokens(windowed, MOST_TOKENS_READ), minute_of(time))
        current = self.tokenizer.of_state(chart, time)
        drafted = self.tokenizer.of_events(drafts)
        present = np.zeros(self.tokenizer.size, np.bool_)
        present[seen] = present[current + drafted] = True
        tokens = np.flatnonzero(present)
        values = np.zeros((len(tokens), len(CHANNELS)), np.float32)
        values[tokens.searchsorted(seen), :_CURRENT] = history
        values[tokens.searchsorted(current), _CURRENT] = 1
        values[tokens.searchsorted(drafted), _DRAFT] = 1
        context = [self._context(chart, time, bool(drafted)), self._activity(tokens, values)]
        return OrderFeatures(tokens.astype(np.int16), values, np.concatenate(context))

    def _activity(
        self, tokens: NDArray[np.intp], values: NDArray[np.float32]
    ) -> NDArray[np.float32]:
        """How much was ordered, done and stopped, over all orders together."""
        own = tokens.searchsorted(self.tokenizer.own_tokens)
        totals = _ROLE_MARKS[:, tokens[:own] % len(ROLES)] @ values[:own]
        activity: NDArray[np.float32] = np.log1p(totals.ravel()) / 2
        return activity

    def _context(self, chart: Chart, time: float, drafting: bool) -> NDArray[np.float32]:
        local = datetime.fromtimestamp(time, self.zone)
        day = (local.hour + local.minute / 60) / 24
        turns = [math.tau * share for share in (day, 2 * day, local.weekday() / 7)]
        stay = chart.stay
        arrived = (time - stay.started_at) / HOUR if stay else 0.0
        admitted = stay.admitted_at if stay else None
        on_ward = math.inf if admitted is None else (time - admitted) / HOUR
        context = [
            *map(math.sin, turns),
            *map(math.cos, turns),
            *(math.exp(-arrived / hours) for hours in _STAY_FADE_HOURS),
            *(math.exp(-on_ward / hours) for hours in _STAY_FADE_HOURS[:2]),
            min(chart.earlier_stays, 5) / 5,
            drafting,
        ]
        return np.array(context, np.float32)


def _history(cells: Cells, now: int) -> tuple[NDArray[np.int64], NDArray[np.float32]]:
    """Each token seen, with its log counts and its recency."""
    tokens, minutes, counts = unpack(cells)
    if not len(tokens):
        return tokens, np.zeros((0, _CURRENT), np.float32)
    last = run_ends(tokens)
    within = minutes >= np.array([*window_starts(now), 0])[:, None]
    totals = np.cumsum(within * counts, axis=1)[:, last]
    totals[:, 1:] -= totals[:, :-1].copy()
    ages = now - minutes[last]
    history = np.empty((_CURRENT, len(ages)), np.float32)
    history[_COUNTS] = np.log1p(totals, dtype=np.float32) / 2
    # The floor keeps denormal numbers, which are slow, out of the network.
    history[_RECENCY] = np.exp(np.maximum(-ages.astype(np.float32) / _FADE_MINUTES[:, None], -20))
    return tokens[last], history.T


def network_inputs(rows: Sequence[OrderFeatures], own_tokens: int) -> dict[str, NDArray[Any]]:
    """Padded with zeros, which add nothing. `own` lays each order's own tokens side by side."""
    width = max(1, *(len(row.tokens) for row in rows))
    tokens = np.zeros((len(rows), width), np.int64)
    values = np.zeros((len(rows), width, len(CHANNELS)), np.float32)
    is_own = np.zeros(tokens.shape, np.bool_)
    for n, row in enumerate(rows):
        size = len(row.tokens)
        tokens[n, :size], values[n, :size] = row.tokens, row.values
        is_own[n, :size] = row.tokens < own_tokens
    patients, positions = np.nonzero(is_own)
    orders, roles = np.divmod(tokens[patients, positions], len(ROLES))
    is_new = np.ones(len(orders), np.bool_)
    is_new[1:] = (orders[1:] != orders[:-1]) | (patients[1:] != patients[:-1])
    # A last, empty pair keeps the graph's inputs from ever having no rows.
    pairs = np.zeros((2, int(is_new.sum()) + 1), np.int64)
    pairs[:, :-1] = patients[is_new], orders[is_new]
    own = np.zeros((pairs.shape[1], len(ROLES), len(CHANNELS)), np.float32)
    own[np.cumsum(is_new) - 1, roles] = values[patients, positions]
    return {
        "tokens": tokens,
        "values": values,
        "context": np.stack([row.context for row in rows]),
        "own": own.reshape(len(own), -1),
        "own_patients": pairs[0],
        "own_orders": pairs[1],
    }
