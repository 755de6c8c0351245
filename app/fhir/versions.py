"""Which of two versions of a resource stands."""

from typing import NamedTuple


class Version(NamedTuple):
    """The stamps that say which of two copies of a resource is the newer."""

    last_updated: float | None = None
    version_id: str | None = None
    deleted: bool = False

    def replaces(self, held: "Version") -> bool:
        """By `lastUpdated`, then `versionId`, and only then by arrival."""
        compared = False
        if self.last_updated is not None and held.last_updated is not None:
            if self.last_updated != held.last_updated:
                return self.last_updated > held.last_updated
            compared = True
        if self.version_id is not None and held.version_id is not None:
            if self.version_id != held.version_id:
                # Shorter first, so that version 10 follows version 9.
                mine, theirs = self.version_id, held.version_id
                return (len(mine), mine) > (len(theirs), theirs)
            compared = True
        # The very version that was deleted, delivered again, does not bring it back.
        return not (compared and held.deleted)

    def as_tombstone_over(self, held: "Version | None", now: float) -> "Version":
        """A delete rarely says which version it is, so it takes that of what it removes.

        With nothing to remove it has overtaken its resource, and stands against all written so far.
        """
        if self.last_updated is not None or self.version_id is not None:
            return self
        return held._replace(deleted=True) if held else Version(now, None, True)


UNSTAMPED = Version()
