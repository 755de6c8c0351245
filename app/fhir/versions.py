"""Which of two versions of a resource stands."""

import time
from bisect import bisect_left
from typing import NamedTuple, TypeVar

from app.timeline.clock import DAY, MINUTE

T = TypeVar("T", float, tuple[int, str])

# How far ahead a stamp is tells a right clock from one that is off, and both from a wrong date.
_AHEAD_BY = (5 * MINUTE, DAY)
# A delete with no time of its own may have been this long on its way.
_DELIVERY = 5 * MINUTE


class Version(NamedTuple):
    """The stamps that say which of two copies of a resource is the newer."""

    last_updated: float | None = None
    version_id: str | None = None
    deleted: bool = False
    deleted_at: float | None = None
    """When the resource was deleted. What is stamped later may count its versions from 1 again.

    A live version has it only if that happened, to keep out the versions from before.
    """

    def compared_to(self, other: "Version") -> int | None:
        """1 if this is later, -1 if earlier, 0 if the same, and None when no stamp says.

        A numeric `versionId` comes before `lastUpdated`, since a server's clocks can disagree.
        """
        if (self.deleted_at or other.deleted_at) and (by_delete := self._across_a_delete(other)):
            return by_delete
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

    def may_follow(self, held: "Version | None", if_match: str) -> bool:
        """Whether a write that expects the version `if_match` may go ahead.

        The store is a copy. If it has missed versions, a later one must still be let in.
        """
        if if_match == "*":
            return held is not None and not held.deleted
        if held is None or held.version_id == if_match:
            return True
        if held.version_id is None:
            return held.deleted or (not self.deleted and self.compared_to(held) == 1)
        is_behind = _order_of_ids(if_match, held.version_id) == 1
        return is_behind and _order_of_ids(self.version_id, if_match) == 1

    def after_meeting(self, loser: "Version") -> "Version":
        """This version, with the time of any delete that it needs in order to stay the later."""
        if loser.deleted_at is None or loser.deleted_at <= (self.deleted_at or 0):
            return self
        if self.deleted:
            matters = loser.deleted and loser.last_updated == loser.deleted_at
        else:
            restarted = _order_of_ids(self.version_id, loser.version_id) in (0, -1)
            matters = restarted or not loser.deleted
        return self._replace(deleted_at=loser.deleted_at) if matters else self

    def as_tombstone_over(self, held: "Version | None", sent_at: float | None) -> "Version":
        """A delete rarely says which version it is, so it takes that of what it removes.

        It cannot be about a version written after it was sent. With nothing to remove it has
        overtaken its resource, and stands against all that was written until then.
        """
        now = time.time()
        names_held = held is not None and self.version_id in (None, held.version_id)
        if self.last_updated is not None:
            return self._replace(deleted_at=self.last_updated)
        if self.version_id is not None and not names_held:
            return self._replace(deleted_at=now)
        when_sent = Version(now if sent_at is None else sent_at, None, True)
        if held is None or (sent_at is not None and when_sent.compared_to(held) == -1):
            return when_sent
        if held.deleted:
            return held
        deleted_at = now - _DELIVERY if sent_at is None else sent_at
        if held.last_updated and _order_of_times(held.last_updated, deleted_at) == 1:
            deleted_at = held.last_updated
        # Once the numbers have started again, only the clock orders all that came before.
        return Version(
            held.last_updated, None if held.deleted_at else held.version_id, True, deleted_at
        )

    def _across_a_delete(self, other: "Version") -> int:
        """Of two versions on either side of a delete, the one after it is the later."""
        if self.deleted and other.deleted:
            return 0
        for moment in (self.deleted_at, other.deleted_at):
            mine, theirs = self._is_after(moment), other._is_after(moment)
            if mine is not None and theirs is not None and mine != theirs:
                return mine - theirs
        return 0

    def _is_after(self, moment: float | None) -> bool | None:
        own = self.deleted_at if self.deleted else self.last_updated
        order = _order_of_times(own, moment)
        return None if order is None else order == 1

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
