"""When a request is made, and the time that it asks about."""

from dataclasses import dataclass
from datetime import datetime

from app.timeline.clock import CLOCK_SKEW


@dataclass(frozen=True, slots=True)
class FeedWarning:
    """A feed has stopped: the record may be out of date, and the models are held at that time."""

    silent_since: datetime
    message: str


@dataclass(frozen=True, slots=True)
class AsOf:
    """The time of a request, and the time that it asks about if the caller gave one."""

    now: float
    at: float | None = None
    feed_warning: FeedWarning | None = None

    @property
    def time(self) -> float:
        return self.now if self.at is None else self.at

    @property
    def cutoff(self) -> float:
        """Facts known strictly before this count."""
        return self.now + CLOCK_SKEW if self.at is None else self.at

    @property
    def last_good(self) -> "AsOf":
        """What counted when every feed was last alive."""
        warning = self.feed_warning
        return AsOf(self.now, warning.silent_since.timestamp() + CLOCK_SKEW) if warning else self
