"""Gives a patient's admissions the dates that eICU withholds."""

import re
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import UTC, datetime, time, timedelta
from typing import Any, TypeVar

from app.errors import InvalidInput
from training.sources import fhir
from training.sources.eicu import rows

R = TypeVar("R", bound=rows.EicuRow)
PatientRows = Mapping[type[rows.EicuRow], list[Any]]

FIRST_YEAR = 2114
OLDEST = 90
# An offset further than this outside its admission is a typing error.
MARGIN = timedelta(days=7)


class EicuAdmission:
    """A hospital stay placed on the calendar, with the rows of its unit stays."""

    def __init__(self, units: Sequence[rows.UnitStay], tables: PatientRows, day: datetime) -> None:
        self.units = sorted(units, key=lambda u: (-u.hospitaladmitoffset, u.patientunitstayid))
        self.first = first = self.units[0]
        self.id = str(first.patienthealthsystemstayid)
        self.subject = fhir.reference("Patient", first.uniquepid)
        self.links = {"subject": self.subject, "encounter": fhir.reference("Encounter", self.id)}
        registered = datetime.combine(day, _clock(first), UTC)
        self._origins = {
            unit.patientunitstayid: registered - timedelta(minutes=unit.hospitaladmitoffset)
            for unit in units
        }
        self._tables = tables
        # A few patients reached the unit before the hospital had registered them.
        self.start = min(registered, *self._origins.values())
        self.end = max(self.start, self.time(first, first.hospitaldischargeoffset))

    def time(self, row: rows.EicuRow, offset: int) -> datetime:
        # Mistyped offsets run to centuries, beyond what a date can hold.
        minutes = max(min(offset, 5_000_000), -5_000_000)
        return self._origins[row.patientunitstayid] + timedelta(minutes=minutes)

    def rows(self, table: type[R], offset: Callable[[R], int]) -> list[tuple[datetime, R]]:
        """This admission's rows with their times, earliest first."""
        own = (row for row in self._tables.get(table, []) if row.patientunitstayid in self._origins)
        timed = [(self.time(row, offset(row)), row) for row in own]
        plausible = (pair for pair in timed if self.start - MARGIN <= pair[0] <= self.end + MARGIN)
        return sorted(plausible, key=lambda pair: (pair[0], repr(pair[1])))

    def first_mentions(
        self, table: type[R], offset: Callable[[R], int], name: Callable[[R], str]
    ) -> Iterator[tuple[str, R]]:
        """Lists are saved again whole at each change, so only an entry's first copy is news."""
        seen = {""}
        for at, row in self.rows(table, offset):
            if name(row) not in seen:
                seen.add(name(row))
                yield stamp(at), row


def stamp(moment: datetime) -> str:
    return moment.strftime("%Y-%m-%dT%H:%M:%SZ")


def died(unit: rows.UnitStay) -> bool:
    outcome = {unit.hospitaldischargestatus.lower(), unit.hospitaldischargelocation.lower()}
    return not outcome.isdisjoint({"expired", "death"})


def age_of(unit: rows.UnitStay) -> int | None:
    if not unit.age:
        return None
    if not (match := re.fullmatch(r"(>?)\s*(\d{1,3})(\.0+)?", unit.age)):
        raise InvalidInput('patient has an age that is neither a whole number nor "> 89"')
    return OLDEST if match[1] else int(match[2])


def place_admissions(tables: PatientRows) -> tuple[list[EicuAdmission], int]:
    """The admissions whose order is certain, a year or more apart; and how many others there were.

    Only the year of discharge and the age tell which came first. Of admissions that neither sets
    apart, one is kept by lot: any order given to them could show a model the patient's future.
    """
    stays = defaultdict(list)
    for unit in tables[rows.UnitStay]:
        stays[unit.patienthealthsystemstayid].append(unit)
    ordered = sorted(stays.values(), key=lambda units: _rank(units[0]))
    # Weekdays are unknown too. A day drawn by lot keeps them from tracking the length of stay.
    day = datetime(FIRST_YEAR, 1, 9, tzinfo=UTC) + timedelta(_lot(ordered[0][0].uniquepid) % 300)
    placed = [EicuAdmission(ordered[0], tables, day)]
    for units in ordered[1:]:
        last = placed[-1]
        if (years := _years_between(last.first, units[0])) is not None:
            day = max(day + timedelta(days=365 * years), last.end + 4 * MARGIN)
            placed.append(EicuAdmission(units, tables, day))
    return placed, len(stays) - len(placed)


def _years_between(earlier: rows.UnitStay, later: rows.UnitStay) -> int | None:
    """None unless `later` is sure to have come after `earlier`."""
    before, after = age_of(earlier), age_of(later)
    aged = 0 if before is None or after is None else after - before
    years = max(aged, later.hospitaldischargeyear - earlier.hospitaldischargeyear)
    return years if years > 0 and aged >= 0 and not died(earlier) else None


def _rank(unit: rows.UnitStay) -> tuple[int, int, int]:
    return unit.hospitaldischargeyear, age_of(unit) or 0, _lot(unit.patienthealthsystemstayid)


def _lot(key: object) -> int:
    return zlib.crc32(f"lot {key}".encode())


def _clock(unit: rows.UnitStay) -> time:
    match = re.fullmatch(r"([01]?\d|2[0-4]):([0-5]\d)(:\d\d)?", unit.hospitaladmittime24)
    if not match:
        raise InvalidInput("patient has a hospitaladmittime24 that is not written like 23:36:00")
    return time(int(match[1]) % 24, int(match[2]))
