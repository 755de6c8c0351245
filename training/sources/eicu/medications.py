"""Medication orders, infusions, home medicines and allergies."""

import re
from collections.abc import Iterator
from datetime import datetime

from training.sources import fhir
from training.sources.dosage import NUMBER, dosage, dose_given, schedule
from training.sources.eicu import rows
from training.sources.eicu.admissions import EicuAdmission, stamp
from training.sources.eicu.drug_names import DrugNames
from training.sources.eicu.mappings import MAPPINGS
from training.sources.fhir import Element, Resource

# Hospitals' spellings of a frequency, in upper case, and the ones that `schedule` knows.
_FREQUENCIES = (
    (r"^(?:Q|EVERY) ?(\d+) ?(H|MIN).*", r"Q\1\2"),
    (r"^([1-9]) ?(?:X|TIMES) ?(?:DAILY|A DAY).*", r"\1X/DAY"),
    (r"^(?:ONCE|ONE|1XONLY|X1)(?!.*DA[IY]).*", "ONCE"),
    (r"^(?:DAILY|Q ?DAY|QAM|NIGHTLY|BEDTIME|ONCE DAILY)\b.*", "DAILY"),
    (r"^(BID|TID|QID).*", r"\1"),
)


def medication_requests(admission: EicuAdmission, names: DrugNames) -> Iterator[Resource]:
    orders = admission.rows(rows.EicuMedication, _ordered_offset)
    mixed = {at for at, row in orders if _in_mixture(row) and not names.is_fluid(row)}
    seen = set()
    for at, row in orders:
        drug = names.concept(row)
        copy = (at, row.drugstartoffset, repr(drug), row.dosage, row.routeadmin, _cancelled(row))
        is_diluent = at in mixed and _in_mixture(row) and names.is_fluid(row)
        if drug and not is_diluent and copy not in seen:
            seen.add(copy)
            yield fhir.drug_order(
                f"rx-{row.medicationid}",
                "cancelled" if _cancelled(row) else "completed",
                drug,
                **admission.links,
                authoredOn=stamp(at),
                dosageInstruction=[_instruction(admission, row, at)],
            )


def _ordered_offset(row: rows.EicuMedication) -> int:
    """In this table a missing offset is written as zero."""
    return row.drugorderoffset or row.drugstartoffset


def _cancelled(row: rows.EicuMedication) -> bool:
    return row.drugordercancelled.lower() == "yes"


def _in_mixture(row: rows.EicuMedication) -> bool:
    return row.drugivadmixture.lower() == "yes" and not _cancelled(row)


def _instruction(admission: EicuAdmission, row: rows.EicuMedication, ordered: datetime) -> Element:
    frequency = row.frequency.upper()
    for spelling, standard in _FREQUENCIES:
        frequency = re.sub(spelling, standard, frequency)
    start = admission.time(row, row.drugstartoffset or _ordered_offset(row))
    unrecorded = start if "count" in schedule(frequency) else admission.end
    stop = admission.time(row, row.drugstopoffset) if row.drugstopoffset else unrecorded
    stop = max(min(stop, admission.end), ordered)
    start = min(max(start, admission.start), stop)
    amount, _, unit = row.dosage.rpartition(" ")
    unit = MAPPINGS.dose_units.get(unit.lower(), "")
    instruction = dosage(
        unit and amount, unit, row.routeadmin, frequency, stamp(start), stamp(stop)
    )
    return instruction | fhir.present(
        text=row.dosage, asNeededBoolean=row.prn.lower() == "yes" or "PRN" in row.frequency.upper()
    )


def infusions(admission: EicuAdmission) -> Iterator[Resource]:
    for at, row in admission.rows(rows.EicuInfusion, lambda row: row.infusionoffset):
        name, _, unit = row.drugname.removesuffix(")").partition("(")
        rate = float(row.drugrate.replace(",", "")) if re.fullmatch(NUMBER, row.drugrate) else 0
        if name.strip() and rate:
            amount = fhir.quantity(rate, unit.rpartition("(")[2].strip())
            yield fhir.resource(
                "MedicationAdministration",
                f"infusion-{row.infusiondrugid}",
                status="completed",
                medicationCodeableConcept=fhir.concept(text=name.strip()),
                subject=admission.subject,
                context=admission.links["encounter"],
                effectiveDateTime=stamp(at),
                dosage=dose_given("IV", rateQuantity=amount),
            )


def home_medicines(admission: EicuAdmission, names: DrugNames) -> Iterator[Resource]:
    listed = admission.first_mentions(
        rows.EicuHomeDrug, lambda row: row.drugenteredoffset, lambda row: row.drugname
    )
    for at, row in listed:
        yield fhir.resource(
            "MedicationStatement",
            f"home-{row.admissiondrugid}",
            status="active",
            medicationCodeableConcept=names.concept(row),
            subject=admission.subject,
            dateAsserted=at,
        )


def allergies(admission: EicuAdmission) -> Iterator[Resource]:
    listed = admission.first_mentions(
        rows.EicuAllergy, lambda row: row.allergyenteredoffset, lambda row: row.allergyname
    )
    for at, row in listed:
        yield fhir.resource(
            "AllergyIntolerance",
            f"allergy-{row.allergyid}",
            clinicalStatus=fhir.hl7("allergyintolerance-clinical", "active"),
            code=fhir.concept(text=row.allergyname),
            patient=admission.subject,
            recordedDate=at,
        )
