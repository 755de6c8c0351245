"""A patient's conditions, home medicines and lately stopped drugs, as safety rules read them."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import msgspec

from app.timeline.clock import ALWAYS, DAY, UNDATED, YEAR
from app.timeline.details import MedicationList
from app.timeline.events import Event

MOST_DRUGS_KEPT = 120
MOST_PRESCRIPTIONS_KEPT = 40
LONGEST_WASHOUT = 42 * DAY
# A list of home medicines that nobody has confirmed for this long says nothing of today.
HOME_MEDICINE_LASTS = 2 * YEAR


class Noted(NamedTuple):
    """The latest onset of a condition, and the latest time that it was recorded."""

    began_at: float
    known_at: float


class MedicalHistory(msgspec.Struct, frozen=True, omit_defaults=True):
    """Each entry keeps the latest of its times, so the order of events leaves no trace."""

    conditions: dict[str, Noted] = {}
    """By their names in the conditions table, which bounds their number."""
    home_medicines: dict[str, float] = {}
    """Until when each drug code was, or is thought to be, taken."""
    stopped: dict[str, float] = {}
    """When the last order of each drug code ended."""
    prescriptions: tuple[Event, ...] = ()
    """The latest discharge prescriptions, which one that is being signed is checked beside."""
    discharged_at: float = ALWAYS
    """The end of the last admission, with which its acute conditions ended."""

    def with_conditions(self, event: Event) -> "MedicalHistory":
        conditions, new = dict(self.conditions), Noted(event.clinical_time, event.known_at)
        for name in event.conditions:
            conditions[name] = Noted(*map(max, conditions.get(name, new), new))
        return msgspec.structs.replace(self, conditions=conditions)

    def with_home_medicine(self, event: Event) -> "MedicalHistory":
        code = (event.details and event.details.checked_as) or event.code
        ends_at = event.dosing.steps[-1].ends_at if event.dosing and not event.doubt else None
        until = event.known_at + HOME_MEDICINE_LASTS if ends_at is None else ends_at
        kept = self.prescriptions
        if event.details and event.details.listed is MedicationList.TAKE_HOME:
            in_order = sorted((*kept, event), key=lambda each: (each.known_at, each.source))
            kept = tuple(in_order[-MOST_PRESCRIPTIONS_KEPT:])
        taken = _with(self.home_medicines, code, until)
        return msgspec.structs.replace(self, home_medicines=taken, prescriptions=kept)

    def prescribed(self, since: float, time: float) -> Iterator[Event]:
        """The discharge prescriptions written `since`, and not over by `time`."""
        for prescription in self.prescriptions:
            ends_at = prescription.dosing.steps[-1].ends_at if prescription.dosing else None
            if prescription.known_at >= since and (ends_at is None or ends_at > time):
                yield prescription

    def with_discharge(self, codes: Iterable[str], time: float) -> "MedicalHistory":
        """`codes` are those of the orders that end with it."""
        if time == UNDATED:
            return self
        history = msgspec.structs.replace(self, discharged_at=time)
        for code in codes:
            history = history.with_stop(code, time)
        return history

    def with_stop(self, code: str, time: float) -> "MedicalHistory":
        since = ALWAYS if time == UNDATED else time - LONGEST_WASHOUT
        recent = {c: at for c, at in self.stopped.items() if at >= since}
        return msgspec.structs.replace(self, stopped=_with(recent, code, time))


def _with(times: dict[str, float], code: str, time: float) -> dict[str, float]:
    times = times | {code: max(time, times.get(code, time))}
    if len(times) > MOST_DRUGS_KEPT:
        del times[min(times, key=lambda each: (times[each], each))]
    return times
