"""Laboratory results, blood pressure, body size and the care plan's assessments."""

import math
import re
from collections.abc import Iterator
from datetime import datetime

from training.sources import fhir
from training.sources.eicu import rows
from training.sources.eicu.admissions import EicuAdmission, stamp
from training.sources.eicu.mappings import MAPPINGS, local
from training.sources.fhir import Element, Resource

_BOUND = re.compile(r"([<>]=?) ?(\d*\.?\d+)")


def lab_results(admission: EicuAdmission) -> Iterator[Resource]:
    for at, row in admission.rows(rows.EicuLab, lambda row: row.labresultoffset):
        if row.labname and (value := _lab_value(row)):
            loinc = MAPPINGS.loinc.get(row.labname.lower())
            # The table holds only the last revision of a value.
            revised = admission.time(row, row.labresultrevisedoffset or row.labresultoffset)
            yield fhir.observation(
                f"lab-{row.labid}",
                "laboratory",
                code=local("lab", row.labname, fhir.coding(fhir.LOINC, loinc) if loinc else None),
                **admission.links,
                effectiveDateTime=stamp(at),
                issued=stamp(max(at, revised)),
                valueQuantity=value,
            )


def _lab_value(row: rows.EicuLab) -> Element:
    unit = MAPPINGS.lab_units.get(row.labmeasurenamesystem.lower(), row.labmeasurenamesystem)
    if bound := _BOUND.fullmatch(row.labresulttext):
        return fhir.quantity(float(bound[2]), unit, bound[1])
    value = row.labresult
    return fhir.quantity(value, unit) if value is not None and math.isfinite(value) else {}


def blood_pressures(admission: EicuAdmission) -> Iterator[Resource]:
    """The first reading of each hour, about as often as a nurse would chart one."""
    hours = set()
    for at, row in admission.rows(rows.EicuBloodPressure, lambda row: row.observationoffset):
        high, low = row.noninvasivesystolic or 0, row.noninvasivediastolic or 0
        if 10 <= low < high <= 300 and (hour := at.replace(minute=0)) not in hours:
            hours.add(hour)
            parts = [
                _measure("8480-6", "Systolic blood pressure", high, "mmHg"),
                _measure("8462-4", "Diastolic blood pressure", low, "mmHg"),
            ]
            panel = {"code": _loinc("85354-9", "Blood pressure"), "component": parts}
            yield _vital(admission, f"pressure-{row.vitalaperiodicid}", at, panel)


def body_sizes(admission: EicuAdmission) -> Iterator[Resource]:
    for unit in admission.units:
        at, weight, height = admission.time(unit, 0), unit.admissionweight, unit.admissionheight
        if weight and 20 <= weight <= 400:
            measure = _measure("29463-7", "Weight", weight, "kg")
            yield _vital(admission, f"weight-{unit.patientunitstayid}", at, measure)
        if height and 100 <= height <= 250:
            measure = _measure("8302-2", "Height", height, "cm")
            yield _vital(admission, f"height-{unit.patientunitstayid}", at, measure)


def care_plan(admission: EicuAdmission) -> Iterator[Resource]:
    for at, row in admission.rows(rows.EicuCarePlan, lambda row: row.cplitemoffset):
        group = row.cplgroup
        if group and row.cplitemvalue and group.lower() not in MAPPINGS.discharge_planning:
            yield fhir.observation(
                f"plan-{row.cplgeneralid}",
                "survey",
                code=local("care-plan", group),
                **admission.links,
                effectiveDateTime=stamp(at),
                valueCodeableConcept=local("care-plan-entry", row.cplitemvalue),
            )


def _loinc(code: str, name: str) -> Element:
    return fhir.concept(fhir.coding(fhir.LOINC, code), text=name)


def _measure(code: str, name: str, value: float, unit: str) -> Element:
    return {"code": _loinc(code, name), "valueQuantity": fhir.quantity(value, unit)}


def _vital(admission: EicuAdmission, identifier: str, at: datetime, fields: Element) -> Resource:
    fields = fields | admission.links | {"effectiveDateTime": stamp(at)}
    return fhir.observation(identifier, "vital-signs", **fields)
