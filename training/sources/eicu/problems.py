"""Diagnoses, past history, treatments and cultures, each known from when it was entered."""

import re
from collections.abc import Iterator

from training.sources import fhir
from training.sources.eicu import rows
from training.sources.eicu.admissions import EicuAdmission, stamp
from training.sources.eicu.mappings import MAPPINGS, first_match, local
from training.sources.fhir import Element, Resource


def conditions(admission: EicuAdmission) -> Iterator[Resource]:
    for at, row in admission.first_mentions(
        rows.EicuDiagnosis, lambda row: row.diagnosisoffset, lambda row: row.diagnosisstring
    ):
        code = local("diagnosis", row.diagnosisstring, *_icd_codings(row.icd9code))
        yield _condition(admission, f"dx-{row.diagnosisid}", code, at)
    for at, reason in admission.first_mentions(
        rows.EicuAdmissionDiagnosis, lambda row: row.admitdxenteredoffset, _reason
    ):
        code = local("admission-diagnosis", reason.admitdxname)
        yield _condition(admission, f"reason-{reason.admissiondxid}", code, at)
    for at, past in admission.first_mentions(
        rows.EicuHistory, lambda row: row.pasthistoryenteredoffset, _past_problem
    ):
        code = local("history", _past_problem(past).replace("/", "|"))
        yield _condition(admission, f"history-{past.pasthistoryid}", code, at)


def _reason(row: rows.EicuAdmissionDiagnosis) -> str:
    """The table also holds the answers to the form's other questions."""
    return row.admitdxname if "|all diagnosis|" in row.admitdxpath.lower() else ""


def _past_problem(row: rows.EicuHistory) -> str:
    return row.pasthistorypath.lower().partition("/organ systems/")[2]


def _icd_codings(cell: str) -> Iterator[Element]:
    """The column lists ICD-9 codes, then ICD-10 ones. E and V codes could be either."""
    for place, code in enumerate(re.findall(r"[A-Z\d][\dA-Z.]{2,}", cell.upper())):
        is_old = re.match(r"\d|E\d{3}", code) or (code[0] == "V" and place == 0)
        yield fhir.coding(fhir.ICD_9_CM if is_old else fhir.ICD_10_CM, code)


def _condition(admission: EicuAdmission, identifier: str, code: Element, at: str) -> Resource:
    return fhir.resource("Condition", identifier, code=code, **admission.links, recordedDate=at)


def treatments(admission: EicuAdmission) -> Iterator[Resource]:
    for at, row in admission.first_mentions(
        rows.EicuTreatment, lambda row: row.treatmentoffset, lambda row: row.treatmentstring
    ):
        identifier, path = f"treatment-{row.treatmentid}", row.treatmentstring
        snomed = first_match(MAPPINGS.treatments, path)
        code = local("treatment", path, fhir.coding(fhir.SNOMED, snomed) if snomed else None)
        if kind := first_match(MAPPINGS.order_kinds, path):
            yield fhir.request(identifier, kind, code, at, **admission.links)
        else:
            done = {"status": "completed", "code": code, "performedDateTime": at}
            yield fhir.resource("Procedure", identifier, **done, **admission.links)


def cultures(admission: EicuAdmission) -> Iterator[Resource]:
    """Only that they were taken: the table does not say when the organism became known."""
    taken = admission.rows(rows.EicuCulture, lambda row: row.culturetakenoffset)
    for (at, site), row in {(at, row.culturesite): row for at, row in taken}.items():
        code = local("culture", site or "other", text=f"Culture: {site or 'other'}")
        yield fhir.request(f"culture-{row.microlabid}", "lab", code, stamp(at), **admission.links)
