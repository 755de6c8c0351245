"""The patient, their hospital stays and the units within them."""

import re
from collections.abc import Iterator, Sequence
from datetime import datetime

from app.errors import InvalidInput
from training.sources import fhir
from training.sources.eicu import rows
from training.sources.eicu.admissions import EicuAdmission, age_of, died, stamp
from training.sources.eicu.mappings import MAPPINGS, local
from training.sources.fhir import Element, Resource


def patient(admissions: Sequence[EicuAdmission]) -> Resource:
    first, last = admissions[0], admissions[-1]
    row, age = first.first, age_of(first.first)
    if not re.fullmatch(r"[A-Za-z0-9.-]{1,64}", row.uniquepid):
        raise InvalidInput("patient has a uniquepid that is not written like 002-1039")
    return fhir.resource(
        "Patient",
        row.uniquepid,
        extension=fhir.race(MAPPINGS.races.get(row.ethnicity.lower(), "")),
        gender=row.gender.lower() if row.gender.lower() in ("female", "male") else "unknown",
        birthDate="" if age is None else f"{first.start.year - age:04}-01-01",
        deceasedDateTime=stamp(last.end) if died(last.first) else "",
    )


def encounters(admission: EicuAdmission) -> Iterator[Resource]:
    row = admission.first
    source, destination = row.hospitaladmitsource.lower(), row.hospitaldischargelocation.lower()
    disposition = destination and MAPPINGS.dispositions.get(destination, "oth")
    yield fhir.encounter(
        admission.id,
        "IMP",
        subject=admission.subject,
        period=fhir.period(stamp(admission.start), stamp(admission.end)),
        hospitalization=fhir.hospitalization(
            source and MAPPINGS.admit_sources.get(source, "other"),
            "exp" if died(row) else disposition,
        ),
        location=list(_locations(admission)),
    )
    for unit, start, end in _unit_stays(admission):
        yield fhir.encounter(
            f"unit-{unit.patientunitstayid}",
            "IMP",
            subject=admission.subject,
            partOf=admission.links["encounter"],
            serviceType=unit.unittype and local("unit", unit.unittype),
            period=fhir.period(stamp(start), stamp(end)),
        )


def _unit_stays(admission: EicuAdmission) -> Iterator[tuple[rows.UnitStay, datetime, datetime]]:
    for unit in admission.units:
        if (start := admission.time(unit, 0)) < admission.end:
            left = admission.time(unit, max(unit.unitdischargeoffset, 0))
            yield unit, start, min(left, admission.end)


def _locations(admission: EicuAdmission) -> Iterator[Element]:
    stays = list(_unit_stays(admission))
    following = [start for _, start, _ in stays[1:]] + [admission.end]
    for (unit, start, end), until in zip(stays, following, strict=False):
        name = "Step-Down Unit (SDU)" if "stepdown" in unit.unitstaytype.lower() else unit.unittype
        yield fhir.location(name or "ICU", fhir.period(stamp(start), stamp(end)))
        # A unit stay that ends in "Home" or "Death" names the outcome ahead of its time.
        if end < until and unit.unitdischargelocation.lower() in MAPPINGS.wards:
            yield fhir.location(unit.unitdischargelocation, fhir.period(stamp(end), stamp(until)))
