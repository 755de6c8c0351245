"""When a question is asked, and the time that it asks about."""

from dataclasses import dataclass

from app.timeline.clock import MINUTE

_CLOCK_SKEW = 5 * MINUTE


@dataclass(frozen=True, slots=True)
class AsOf:
    now: float
    at: float | None = None

    @property
    def time(self) -> float:
        return self.now if self.at is None else self.at

    @property
    def cutoff(self) -> float:
        """Facts known strictly before this count."""
        return self.now + _CLOCK_SKEW if self.at is None else self.at
