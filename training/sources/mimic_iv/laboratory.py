"""Laboratory and microbiology results."""

import re
from collections.abc import Iterator

from training.sources import fhir
from training.sources.fhir import Element, Resource
from training.sources.mimic_iv import rows
from training.sources.mimic_iv.mappings import local
from training.sources.mimic_iv.record import MimicRecord, grouped

# A result beyond the assay's range has no number, and often survives only as a comment's opening.
BOUND = re.compile(r"([<>]=?) ?(\d*\.?\d+)\*?(?:\.?$|\.\s)")
GRADE = re.compile(r"[A-Za-z0-9+-]{1,12}")


def lab_results(record: MimicRecord, tests: dict[str, Element]) -> Iterator[Resource]:
    for row in record[rows.MimicLab]:
        value = _value(row)
        if not (row.charttime and (value or row.flag)):
            continue
        low, high = _number(row.ref_range_lower), _number(row.ref_range_upper)
        direction = row.valuenum and fhir.out_of_range(float(row.valuenum), low, high)
        yield fhir.observation(
            f"lab-{row.labevent_id}",
            "laboratory",
            code=tests.get(row.itemid) or fhir.concept(local("lab", row.itemid)),
            subject=record.subject,
            encounter=record.encounter(row.hadm_id, row.charttime),
            # With no time of release, the bare date keeps the result unknown until the day ends.
            effectiveDateTime=row.charttime if row.storetime else row.charttime[:10],
            issued=row.storetime and max(row.storetime, row.charttime),
            **value,
            interpretation=fhir.interpretation(row.flag and (direction or "A")),
            referenceRange=fhir.reference_range(low, high, row.valueuom),
        )


def _value(row: rows.MimicLab) -> Element:
    hidden = not row.valuenum and row.value in {"", "___"}
    if bound := BOUND.match(row.comments if hidden else row.value):
        return {"valueQuantity": fhir.quantity(float(bound[2]), row.valueuom, bound[1])}
    if row.valuenum:
        return {"valueQuantity": fhir.quantity(float(row.valuenum), row.valueuom)}
    if GRADE.fullmatch(row.value) and row.value != "ERROR":
        return {"valueCodeableConcept": _finding("grade", row.value)}
    return {}


def _finding(code_system: str, name: str) -> Element:
    """Coded, since a result that is only free text is never stored."""
    return fhir.concept(local(code_system, " ".join(name.lower().split()), name))


def _number(cell: str) -> float | None:
    return float(cell) if cell else None


def cultures(record: MimicRecord) -> Iterator[Resource]:
    """One result per test and organism; the table repeats it for each antibiotic tried."""
    reported = (
        row
        for row in record[rows.MimicCulture]
        if (row.storetime or row.storedate) and row.test_itemid and row.org_name != "CANCELLED"
    )
    results = grouped(reported, lambda row: (row.micro_specimen_id, row.test_itemid, row.org_name))
    for repeats in results.values():
        row = min(repeats, key=lambda row: int(row.microevent_id))
        issued = max(each.storetime or f"{each.storedate}T23:59:59Z" for each in repeats)
        yield fhir.observation(
            f"micro-{row.microevent_id}",
            "laboratory",
            code=fhir.named(local("microbiology", row.test_itemid, row.test_name)),
            subject=record.subject,
            encounter=record.encounter(row.hadm_id, row.charttime),
            effectiveDateTime=row.charttime or row.chartdate,
            issued=max(issued, row.charttime),
            valueCodeableConcept=_finding("organism", row.org_name or "No organism named"),
            interpretation=fhir.interpretation(row.org_name and "A"),
        )
