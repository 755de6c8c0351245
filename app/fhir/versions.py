"""Which of two versions of a resource stands."""

import time
from bisect import bisect_left
from typing import NamedTuple, TypeVar

from app.timeline.clock import DAY, MINUTE

T = TypeVar("T", float, tuple[int, str])

# How far ahead a stamp is tells a right clock from one that is off, and both from a wrong date.
_AHEAD_BY = (5 * MINUTE, DAY)


class Version(NamedTuple):
    """The stamps that say which of two copies of a resource is the newer."""

    last_updated: float | None = None
    version_id: str | None = None
    deleted: bool = False

    def compared_to(self, other: "Version") -> int | None:
        """1 if this is later, -1 if earlier, 0 if the same, and None when no stamp says.

        A numeric `versionId` comes before `lastUpdated`, since a server's clocks can disagree.
        """
        by_id = _order_of_ids(self.version_id, other.version_id)
        if by_id and f"{self.version_id}{other.version_id}".isdecimal():
            return by_id
        by_clock = _order_of_times(self.last_updated, other.last_updated)
        if by_id is None and self.version_id is not None and other.version_id is not None:
            return by_clock or None  # The ids differ, so these are not the same version.
        return by_clock or (by_clock if by_id is None else by_id)

    def replaces(self, held: "Version") -> bool:
        """By the stamps, and where they do not say, by arrival."""
        order = self.compared_to(held)
        # The very version that was deleted, delivered again, does not bring it back.
        return order is None or order > 0 or (order == 0 and not held.deleted)

    def as_tombstone_over(self, held: "Version | None", sent_at: float | None) -> "Version":
        """A delete rarely says which version it is, so it takes that of what it removes.

        It cannot be about a version written after it was sent. With nothing to remove it has
        overtaken its resource, and stands against all that was written until then.
        """
        if self.is_stamped:
            return self
        when_sent = Version(time.time() if sent_at is None else sent_at, None, True)
        if held is None or (sent_at is not None and when_sent.compared_to(held) == -1):
            return when_sent
        return held._replace(deleted=True)

    @property
    def is_stamped(self) -> bool:
        return self.last_updated is not None or self.version_id is not None


UNSTAMPED = Version()


def _order_of_ids(mine: str | None, theirs: str | None) -> int | None:
    """FHIR gives version ids no order, so only counters such as `9` or `v10` have one here."""
    if mine is None or theirs is None:
        return None
    prefix = mine.rstrip("0123456789")
    if prefix != theirs.rstrip("0123456789"):
        return None
    one, other = (each.removeprefix(prefix).lstrip("0") for each in (mine, theirs))
    return _sign((len(one), one), (len(other), other))


def _order_of_times(mine: float | None, theirs: float | None) -> int | None:
    """A stamp in the future is compared only with its like, or it would outrank every correction.

    A data set with shifted dates has nothing but such stamps, and they still order it.
    """
    if mine is None or theirs is None:
        return None
    now = time.time()
    alike = bisect_left(_AHEAD_BY, mine - now) == bisect_left(_AHEAD_BY, theirs - now)
    return _sign(mine, theirs) if alike else None


def _sign(mine: T, theirs: T) -> int:
    return (mine > theirs) - (mine < theirs)
