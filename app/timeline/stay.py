"""A hospital stay: an emergency visit, an admission, or one leading into the other."""

import msgspec

from app.timeline.clock import DAY, HOUR
from app.timeline.events import Event, Setting

# Emergency visits are often closed some time before the admission that follows is opened.
ADMISSION_GAP = 6 * HOUR
# EHRs leave old visits in progress. One this quiet gives way when another begins.
ABANDONED_AFTER = 3 * DAY


class Stay(msgspec.Struct, omit_defaults=True):
    """One spell in hospital, which may span an emergency visit and an admission."""

    started_at: float
    last_activity_at: float
    admitted_at: float | None = None
    ended_at: float | None = None
    unit: str = ""
    service: str = ""
    disposition: str = ""
    encounters: dict[str, Event] = {}
    """The start events of the encounters that are still open, by source."""

    def open(self, start: Event) -> None:
        self.encounters[start.source] = start
        self.ended_at, self.disposition = None, ""
        if start.code == Setting.INPATIENT and self.admitted_at is None:
            self.admitted_at = start.known_at

    def close(self, end: Event) -> None:
        start = self.encounters.pop(end.source, None)
        if start is None:
            return
        if is_admission(start):
            # Its parts and its emergency visit are over too, whether or not anyone closed them.
            self.encounters = {k: e for k, e in self.encounters.items() if is_admission(e)}
        self.disposition = end.code or self.disposition
        if not self.encounters:
            self.ended_at = end.known_at

    def continues_with(self, start: Event) -> bool:
        """Whether the encounter that `start` opens belongs to this stay."""
        if self.ended_at is None:
            belongs = start.part_of in self.encounters or start.source in self.encounters
            return belongs or start.known_at - self.last_activity_at <= ABANDONED_AFTER
        return (
            self.admitted_at is None
            and start.code == Setting.INPATIENT
            and start.known_at - self.ended_at <= ADMISSION_GAP
        )


def is_admission(start: Event) -> bool:
    return start.code == Setting.INPATIENT and not start.part_of
