"""Picking the results that count from a chart's findings."""

from collections.abc import Sequence

from app.timeline.clock import UNDATED
from app.timeline.events import Event


def possibly_latest(results: Sequence[Event]) -> list[Event]:
    """The latest result, then those of the same time or dated too vaguely to have come before it.

    A check takes the worst of them, so that none hides another.
    """
    dated = (r for r in reversed(results) if r.at is not None or r.known_at != UNDATED)
    if (latest := next(dated, None)) is None:
        return list(results)
    since, others = latest.clinical_time, [r for r in results if r is not latest]
    if latest.vague:
        return [latest, *(r for r in others if r.known_at >= since)]
    return [latest, *(r for r in others if r.clinical_time == since or _may_follow(r, since))]


def _may_follow(result: Event, time: float) -> bool:
    return result.vague and result.known_at > time
