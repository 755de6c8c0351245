"""The patient, their emergency visits, hospital stays and services."""

from collections.abc import Iterator

from training.sources import fhir
from training.sources.fhir import Element, Resource
from training.sources.mimic_iv import rows
from training.sources.mimic_iv.mappings import MAPPINGS, local
from training.sources.mimic_iv.record import MimicRecord, grouped


def patient(record: MimicRecord) -> Resource:
    row = record.patient
    admissions = sorted(record.admissions.values(), key=lambda stay: stay.admittime)
    deaths = [stay.deathtime for stay in admissions if stay.deathtime]
    return fhir.resource(
        "Patient",
        row.subject_id,
        extension=admissions and fhir.race(admissions[0].race),
        gender={"F": "female", "M": "male"}.get(row.gender.upper(), "unknown"),
        # Only the year is known. Its first day keeps the published age all through the anchor year.
        birthDate=f"{int(row.anchor_year) - int(row.anchor_age):04}-01-01",
        deceasedDateTime=deaths[-1] if deaths else row.dod,
    )


def encounters(record: MimicRecord) -> Iterator[Resource]:
    for visit in record.emergency_visits:
        place = _location(visit)
        yield fhir.encounter(
            f"ed-{visit.transfer_id}",
            "EMER",
            subject=record.subject,
            period=place["period"],
            location=[place],
        )
    transfers = grouped(record[rows.MimicTransfer], lambda row: row.hadm_id)
    services = grouped(record[rows.MimicService], lambda row: row.hadm_id)
    for hadm_id, admission in record.admissions.items():
        yield _stay(record, admission, transfers.get(hadm_id, []))
        yield from _services(record, admission, services.get(hadm_id, []))


def _stay(
    record: MimicRecord, admission: rows.MimicAdmission, transfers: list[rows.MimicTransfer]
) -> Resource:
    units = [row for row in transfers if row.careunit and row.eventtype != "ED"]
    source = admission.admission_location
    return fhir.encounter(
        admission.hadm_id,
        "IMP",
        subject=record.subject,
        period=span(admission.admittime, admission.dischtime),
        priority=fhir.hl7(
            "v3-ActPriority", MAPPINGS.priorities.get(admission.admission_type.upper(), "EM")
        ),
        hospitalization=fhir.hospitalization(
            source and MAPPINGS.admit_sources.get(source.upper(), "other"), _disposition(admission)
        ),
        location=[_location(row) for row in sorted(units, key=lambda row: row.intime)],
    )


def _disposition(admission: rows.MimicAdmission) -> str:
    if admission.hospital_expire_flag == "1":
        return "exp"
    destination = admission.discharge_location
    return destination and MAPPINGS.dispositions.get(destination.upper(), "oth")


def _location(transfer: rows.MimicTransfer) -> Element:
    unit = transfer.careunit or "Emergency Department"
    return fhir.location(unit, span(transfer.intime, transfer.outtime))


def _services(
    record: MimicRecord, admission: rows.MimicAdmission, services: list[rows.MimicService]
) -> Iterator[Resource]:
    services = sorted(services, key=lambda row: row.transfertime)
    ends = [row.transfertime for row in services[1:]] + [admission.dischtime]
    for number, (row, end) in enumerate(zip(services, ends, strict=False), start=1):
        name = MAPPINGS.services.get(row.curr_service, row.curr_service)
        yield fhir.encounter(
            f"{admission.hadm_id}-service-{number}",
            "IMP",
            subject=record.subject,
            partOf=record.encounter(admission.hadm_id),
            serviceType=fhir.named(local("service", row.curr_service, name)),
            period=span(max(row.transfertime, admission.admittime), end),
        )


def span(start: str, end: str) -> Element:
    """A period from two clerks' entries, which now and then end before they start."""
    return fhir.period(start, end and max(start, end))
