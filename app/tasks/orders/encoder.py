"""How often each token was seen, in fixed buckets of time that widen as they age.

The counts are a sorted array of 64-bit cells. Each holds a token, the minute it was last seen in
one bucket, and its count there. Windows begin on bucket edges, so merging cells changes no window.
"""

from collections.abc import Sequence

import msgspec
import numpy as np
from numpy.typing import NDArray

from app.tasks.orders.tokens import Tokenizer
from app.tasks.runs import run_ends
from app.timeline.chart import Chart
from app.timeline.clock import MINUTE
from app.timeline.events import Event

Cells = NDArray[np.int64]

# Minutes to a bucket, and whole buckets to a window: a day, a week and 30 days.
_WINDOWS = ((60, 24), (24 * 60, 7), (10 * 24 * 60, 3))
_TOKEN_SHIFT, _MINUTE_SHIFT = 48, 16
_LARGEST_COUNT, _LAST_MINUTE = 2**16 - 1, 2**32 - 1
_MOST_PENDING = 50_000


def minute_of(time: float) -> int:
    return int(min(max(time / MINUTE, 0), _LAST_MINUTE))


def window_starts(minute: int) -> list[int]:
    return [(minute // width - count) * width for width, count in _WINDOWS]


def unpack(cells: Cells) -> tuple[Cells, Cells, Cells]:
    """The token, the latest minute and the count of each cell."""
    return cells >> _TOKEN_SHIFT, (cells >> _MINUTE_SHIFT) & _LAST_MINUTE, cells & _LARGEST_COUNT


def read_cells(saved: bytes | None) -> Cells:
    return np.frombuffer(saved or b"", "<i8")


def of_latest_tokens(saved: bytes, most: int) -> Cells:
    """The cells of the `most` tokens that were seen last."""
    cells = read_cells(saved)
    if len(cells) <= most or len(last := run_ends(cells >> _TOKEN_SHIFT)) <= most:
        return cells
    tokens, minutes, _ = unpack(cells[last])
    # Of tokens seen in the same minute, the lower numbers are the commoner ones.
    recency = (minutes << _MINUTE_SHIFT) - tokens
    is_latest = recency >= np.partition(recency, -most)[-most]
    latest: Cells = cells[np.repeat(is_latest, np.diff(last, prepend=-1))]
    return latest


def sightings(saved: bytes, time: float) -> tuple[Cells, NDArray[np.float64]]:
    """Each cell's token, and the seconds from its latest sighting to `time`."""
    tokens, minutes, _ = unpack(read_cells(saved))
    return tokens, (minute_of(time) - minutes).astype(np.float64) * MINUTE


def _bucket_edges(minute: int) -> list[int]:
    edges: set[int] = set()
    end = minute
    for (width, _), start in zip(_WINDOWS, window_starts(minute), strict=True):
        edges.update(range(start, end + 1, width))
        end = start
    return sorted(edges)


def _merged(cells: Cells) -> Cells:
    # The saved cells are already in order, which a stable sort makes use of.
    cells = np.sort(cells, kind="stable")
    tokens, minutes, counts = unpack(cells)
    buckets = np.searchsorted(_bucket_edges(int(minutes.max())), minutes, side="right")
    keys = (tokens << 8) | buckets
    last = run_ends(keys)
    totals = np.cumsum(counts)[last]
    totals[1:] -= totals[:-1].copy()
    merged: Cells = (cells[last] & ~_LARGEST_COUNT) | np.minimum(totals, _LARGEST_COUNT)
    return merged


class WindowedCounts:
    """How often, and how lately, each token was seen in a patient's record."""

    def __init__(self, tokenizer: Tokenizer, saved: bytes | None = None) -> None:
        self._tokenizer = tokenizer
        self._saved = saved or b""
        self._tokens: list[int] = []
        self._minutes: list[int] = []

    def observe(self, time: float, events: Sequence[Event], chart: Chart) -> None:
        if tokens := self._tokenizer.of_events(events):
            self._tokens += tokens
            self._minutes += [minute_of(time)] * len(tokens)
            if len(self._tokens) > _MOST_PENDING:
                self.save()

    def save(self) -> bytes:
        if self._tokens:
            tokens, minutes = np.array([self._tokens, self._minutes], np.int64)
            new = (tokens << _TOKEN_SHIFT) | (minutes << _MINUTE_SHIFT) | 1
            cells = _merged(np.concatenate([read_cells(self._saved), new]))
            self._saved = cells.astype("<i8", copy=False).tobytes()
            self._tokens, self._minutes = [], []
        return self._saved


split_state = msgspec.msgpack.Decoder(list[bytes]).decode


class OrdersEncoder:
    """The task's encoder. It has two sets of counts only if the models differ in vocabulary."""

    def __init__(self, tokenizers: Sequence[Tokenizer], saved: bytes | None) -> None:
        parts = split_state(saved) if saved else [b""] * len(tokenizers)
        self._per_vocabulary = list(map(WindowedCounts, tokenizers, parts))

    def observe(self, time: float, events: Sequence[Event], chart: Chart) -> None:
        for windowed in self._per_vocabulary:
            windowed.observe(time, events, chart)

    def save(self) -> bytes:
        return msgspec.msgpack.encode([windowed.save() for windowed in self._per_vocabulary])
