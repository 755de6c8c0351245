"""A patient's encoded state, and how events are folded into it."""

import math
from collections.abc import Sequence

import msgspec

from app.tasks.task import Task
from app.timeline.chart import Chart
from app.timeline.clock import ALWAYS, HOUR, UNDATED
from app.timeline.events import Event, Kind
from app.timeline.replay import count_known_before, replay

# A fact that is late by less than both of these is folded in from the checkpoint.
LATE_WINDOW = 24 * HOUR
LATE_EVENTS = 160
_CHECKPOINT_STRIDE = 48
# A record with more than this still ahead of it is a replay, and is read afresh when it changes.
_MOST_PENDING = 1000


class EncodedState(msgspec.Struct, array_like=True):
    """A patient's chart and each task's encoder state, after every event known before `before`.

    It is bounded in size, and more events can be added to it without reading the earlier ones.
    """

    before: float = ALWAYS
    chart: Chart = msgspec.field(default_factory=Chart)
    encoder_state: dict[str, bytes] = {}


class CurrentState(msgspec.Struct, array_like=True):
    """A patient's cached chart and encoder states, valid at one SQL revision.

    It is all that a prediction reads, and holds from `encoded.before` to `until`.
    """

    revision: int
    encoded: EncodedState
    until: float
    """When the next event that is already stored becomes known."""
    safety_chart: Chart | None
    abandoned_at: float = UNDATED
    """When the open stay will have been idle for longer than the site believes possible."""

    def holds_at(self, cutoff: float) -> bool:
        return self.encoded.before <= cutoff <= self.until


class ReplayLog(msgspec.Struct, array_like=True):
    """A recent checkpoint of a patient's state, and every event after it.

    A new, late or changed fact is put into the events and replayed from the checkpoint, which is
    much cheaper than reading the whole record again.
    """

    revision: int
    owners: list[str]
    checkpoint: EncodedState
    events: list[Event]
    refused: dict[str, float] = {}
    """It goes on the safety chart alone, and so reaches no model and no answer with `at`."""

    @property
    def born_at(self) -> float | None:
        registered = (event.at for event in self.events if event.kind is Kind.PATIENT)
        return next(registered, self.checkpoint.chart.born_at)


def fold(start: EncodedState, events: Sequence[Event], tasks: Sequence[Task]) -> EncodedState:
    if not events and start.before != ALWAYS:
        return start
    chart = start.chart.copy()
    resumed = {task.name: task.encoder(start.encoder_state.get(task.name)) for task in tasks}
    encoders = {name: encoder for name, encoder in resumed.items() if encoder is not None}
    replay(events, chart, list(encoders.values()))
    before = math.nextafter(events[-1].known_at, math.inf) if events else start.before
    return EncodedState(before, chart, {name: encoder.save() for name, encoder in encoders.items()})


def move_checkpoint(
    replay_log: ReplayLog, cutoff: float, tasks: Sequence[Task]
) -> ReplayLog | None:
    """The log cut down to its recent events; None when it is too long to be worth keeping."""
    events = replay_log.events
    known = count_known_before(events, cutoff)
    if len(events) - known > _MOST_PENDING:
        return None
    if known <= _CHECKPOINT_STRIDE:
        return replay_log
    oldest_kept = events[known - 1].known_at - LATE_WINDOW
    if known > LATE_EVENTS:
        crowded = events[known - LATE_EVENTS - 1].known_at
        oldest_kept = max(oldest_kept, math.nextafter(crowded, math.inf))
    cut = count_known_before(events, oldest_kept)
    if cut < _CHECKPOINT_STRIDE:
        return replay_log
    checkpoint = fold(replay_log.checkpoint, events[:cut], tasks)
    return msgspec.structs.replace(replay_log, checkpoint=checkpoint, events=events[cut:])


def state_at(
    replay_log: ReplayLog, cutoff: float, tasks: Sequence[Task], resume: EncodedState | None
) -> CurrentState:
    """`resume` is an earlier fold of this same log, which saves starting at the checkpoint."""
    events, start = replay_log.events, replay_log.checkpoint
    if resume is not None and start.before <= resume.before <= cutoff:
        start = resume
    known = count_known_before(events, cutoff)
    encoded = fold(start, events[count_known_before(events, start.before) : known], tasks)
    pending = events[known:]
    safety_chart = None
    if replay_log.refused or any(not event.scheduled for event in pending):
        safety_chart = encoded.chart.with_facts_on_hand(pending)
        safety_chart.refused = replay_log.refused
    return CurrentState(
        replay_log.revision,
        encoded,
        until=pending[0].known_at if pending else UNDATED,
        safety_chart=safety_chart,
    )
