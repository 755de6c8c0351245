"""Doses given, from the barcode record (emar) and, where that was not kept, ICU flowsheets."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime, timedelta

from training.sources import fhir
from training.sources.dosage import dose_and_rate, dose_given
from training.sources.fhir import Element, Resource
from training.sources.mimic_iv import rows
from training.sources.mimic_iv.encounters import span
from training.sources.mimic_iv.mappings import MAPPINGS, local
from training.sources.mimic_iv.prescriptions import MimicDrugOrder
from training.sources.mimic_iv.record import MimicRecord, grouped

WITHHELD = re.compile(r"(Delayed )?(Not (Given|Flushed|Applied|Started)|Hold Dose)", re.IGNORECASE)
GIVEN = re.compile(r"(?<!Not )\b(Administered|Flushed|Applied|Started|Restarted)", re.IGNORECASE)
UNLABELLED = {"", "Delayed", "in Other Location"}
CONTAINERS = {"Piggyback", "Solution"}
UNDER_THE_SKIN = re.compile(r"heparin|enoxaparin|fondaparinux", re.IGNORECASE)

# A barcode entry this near means the unit was using emar, which then has the flowsheet's doses.
EMAR_IN_USE = timedelta(hours=2)


def barcode_doses(record: MimicRecord, orders: list[MimicDrugOrder]) -> Iterator[Resource]:
    details = grouped(record[rows.MimicEmarDetail], lambda row: row.emar_id)
    linked = defaultdict(list)
    for order in orders:
        for key in filter(None, (order.row.pharmacy_id, order.row.poe_id)):
            linked[key].append(order)
    for row in record[rows.MimicEmar]:
        scans = details.get(row.emar_id, [])
        dose = _total_dose(scans)
        status = _status(row.event_txt, dosed=bool(dose))
        if not (status and row.charttime):
            continue
        source = _order_given(row, linked.get(row.pharmacy_id) or linked.get(row.poe_id, []))
        medication = source.medication if source else _scanned_medication(row, scans)
        if not medication:
            continue
        routes = [scan.route for scan in scans] + [source.row.route if source else ""]
        route = next(filter(None, routes), "")
        yield fhir.resource(
            "MedicationAdministration",
            f"emar-{row.emar_id}",
            extension=fhir.recorded(max(row.storetime, row.charttime)),
            status=status,
            medicationCodeableConcept=medication,
            subject=record.subject,
            context=record.encounter(row.hadm_id, row.charttime),
            effectiveDateTime=row.charttime,
            request=source and fhir.reference("MedicationRequest", source.id),
            dosage=dose_given(route, dose=dose) if status == "completed" else {},
        )


def _status(event: str, dosed: bool) -> str:
    """Nothing for the entries that only check, stop or remove what was already given."""
    if WITHHELD.match(event):
        return "not-done"
    return "completed" if GIVEN.search(event) or (dosed and event in UNLABELLED) else ""


def _order_given(row: rows.MimicEmar, orders: list[MimicDrugOrder]) -> MimicDrugOrder | None:
    """The linked order, unless the link fits different drugs, as one insulin order can."""
    named = [order for order in orders if order.row.drug.lower() == row.medication.lower()]
    candidates = named or orders
    if not candidates or any(each.medication != candidates[0].medication for each in candidates):
        return None
    placed = [order for order in candidates if order.ordered_at <= row.charttime] or candidates
    return max(placed, key=lambda order: order.ordered_at)


def _scanned_medication(row: rows.MimicEmar, scans: list[rows.MimicEmarDetail]) -> Element:
    product = next((scan.product_description for scan in scans if scan.product_description), "")
    refined = {"display": product} if product and row.medication.lower() == "insulin" else None
    return fhir.concept(refined, text=row.medication or product)


def _total_dose(scans: list[rows.MimicEmarDetail]) -> Element:
    """Each tablet or vial of a dose is scanned apart."""
    dosed = [scan for scan in scans if scan.dose_given]
    parts = [dose_and_rate(scan.dose_given, "").get("doseQuantity") for scan in dosed]
    if len({scan.dose_given_unit for scan in dosed}) != 1 or not all(parts):
        return {}
    total = sum(part["value"] for part in parts if part)
    return fhir.quantity(round(total, 6), dosed[0].dose_given_unit)


def flowsheet_doses(record: MimicRecord, labels: dict[str, str]) -> Iterator[Resource]:
    scanned = sorted(
        datetime.fromisoformat(row.charttime) for row in record[rows.MimicEmar] if row.charttime
    )
    for parts in grouped(record[rows.MimicInput], lambda row: row.orderid).values():
        # With additives, the main item is only the bag that they were put in.
        drugs = _components(parts, "Additives") or _components(parts, "Main")
        for row in {row.itemid: row for row in drugs}.values():
            label = labels.get(row.itemid, "")
            medicine = row.ordercategoryname in MAPPINGS.input_routes and label not in CONTAINERS
            valid = row.starttime and row.statusdescription != "Rewritten"
            if medicine and valid and not _near(scanned, datetime.fromisoformat(row.starttime)):
                yield _flowsheet_dose(record, row, label)


def _components(parts: list[rows.MimicInput], role: str) -> list[rows.MimicInput]:
    return [row for row in parts if row.ordercomponenttypedescription.startswith(role)]


def _near(times: list[datetime], moment: datetime) -> bool:
    index = bisect_left(times, moment - EMAR_IN_USE)
    return index < len(times) and times[index] <= moment + EMAR_IN_USE


def _flowsheet_dose(record: MimicRecord, row: rows.MimicInput, label: str) -> Resource:
    route = MAPPINGS.input_routes[row.ordercategoryname]
    if route != "IV" and UNDER_THE_SKIN.search(label):
        route = "SC"
    # An infusion's amount tells how long it will run, which nobody knows when it is hung.
    amount = {}
    if row.rate:
        amount["rateQuantity"] = fhir.quantity(round(float(row.rate), 4), row.rateuom)
    elif row.amount:
        amount["dose"] = fhir.quantity(round(float(row.amount), 4), row.amountuom)
    return fhir.resource(
        "MedicationAdministration",
        f"input-{row.stay_id}-{row.orderid}-{row.itemid}",
        extension=fhir.recorded(max(row.storetime, row.starttime)),
        status="completed",
        medicationCodeableConcept=fhir.named(local("icu-item", row.itemid, label)),
        subject=record.subject,
        context=record.encounter(row.hadm_id, row.starttime),
        effectivePeriod=span(row.starttime, row.endtime),
        dosage=dose_given(route, **amount),
    )
