"""Medication orders, from prescriptions, pharmacy and poe."""

from collections.abc import Iterator
from dataclasses import dataclass

import msgspec

from training.sources import fhir
from training.sources.dosage import dosage, schedule
from training.sources.fhir import Element, Resource
from training.sources.mimic_iv import rows
from training.sources.mimic_iv.mappings import MAPPINGS, local
from training.sources.mimic_iv.record import MimicRecord, grouped

_TO_THE_HOUR = len("2150-03-02 10")


@dataclass(frozen=True)
class MimicDrugOrder:
    """A prescription, joined with its pharmacy row and its order times."""

    id: str
    ordered_at: str
    row: rows.MimicPrescription
    pharmacy: rows.MimicPharmacy | None
    discontinued_at: str

    @property
    def stopped_at(self) -> str:
        """MIMIC rounds a stop down to the hour, which would foretell the order that caused it."""
        stop, ended = self.row.stoptime, self.discontinued_at
        return max(stop, ended) if stop[:_TO_THE_HOUR] == ended[:_TO_THE_HOUR] else stop

    @property
    def medication(self) -> Element:
        row = self.row
        name = MAPPINGS.insulins.get(row.gsn.zfill(6), row.drug)
        code = " ".join(row.formulary_drug_cd.split())
        return fhir.concept(local("formulary", code, name), text=row.drug)


def drug_orders(record: MimicRecord) -> Iterator[MimicDrugOrder]:
    order_times = {row.poe_id: row.ordertime for row in record[rows.MimicOrder]}
    endings = {row.discontinue_of_poe_id: row.ordertime for row in record[rows.MimicOrder]}
    entries = {row.pharmacy_id: row for row in record[rows.MimicPharmacy]}
    named = (row for row in record[rows.MimicPrescription] if row.drug)
    for pharmacy_id, parts in grouped(named, lambda row: row.pharmacy_id).items():
        entry = entries.get(pharmacy_id)
        if entry and entry.proc_type == "Miscellaneous Charges":
            continue
        # A base is the diluent of a mixture, unless it is all that was ordered.
        drugs = [row for row in parts if row.drug_type.upper() != "BASE"] or parts
        for number, row in enumerate(sorted(drugs, key=msgspec.structs.astuple), start=1):
            # A transfer re-issues the poe order, sometimes days after the first dose.
            times = (order_times.get(row.poe_id), entry.entertime if entry else None)
            if ordered_at := min(filter(None, times), default=row.starttime):
                identifier = f"rx-{row.subject_id}-{pharmacy_id}-{number}"
                ended = endings.get(row.poe_id, "") if row.poe_id else ""
                yield MimicDrugOrder(identifier, ordered_at, row, entry, ended)


def prior_orders(record: MimicRecord, orders: list[MimicDrugOrder]) -> dict[str, str]:
    """The order that each replaces: its own earlier pharmacy entry, or the one it changes."""
    changes = {row.poe_id: row.discontinue_of_poe_id for row in record[rows.MimicOrder]}
    latest: dict[tuple[str, ...], str] = {}
    priors = {}
    for order in sorted(orders, key=_entry_order):
        row, frequency = order.row, order.pharmacy.frequency if order.pharmacy else ""
        same = (row.poe_id, row.drug, row.dose_val_rx, row.dose_unit_rx, row.route, frequency)
        changed = changes.get(row.poe_id)
        if prior := latest.get(same) or (changed and latest.get((changed, row.drug))):
            priors[order.id] = prior
        if row.poe_id:
            latest[same] = latest[row.poe_id, row.drug] = order.id
    return priors


def _entry_order(order: MimicDrugOrder) -> tuple[str, ...]:
    entered = order.pharmacy.entertime if order.pharmacy else ""
    return order.ordered_at, entered, order.row.starttime, order.id


def medication_request(record: MimicRecord, order: MimicDrugOrder, prior: str | None) -> Resource:
    row, entry = order.row, order.pharmacy
    admission = record.admissions.get(row.hadm_id)
    stop = order.stopped_at or (admission.dischtime if admission else "")
    # An order withdrawn before its first dose stops before it starts; it was placed all the same.
    stop = stop and max(stop, order.ordered_at)
    start = min(row.starttime, stop or row.starttime)
    frequency = entry.frequency if entry else ""
    instruction = dosage(row.dose_val_rx, row.dose_unit_rx, row.route, frequency, start, stop)
    doses = entry.duration if entry and entry.duration_interval == "Doses" else ""
    if doses.isdecimal() and int(doses) and "period" in schedule(frequency):
        instruction["timing"]["repeat"]["count"] = int(doses)
    if row.dose_unit_rx in {"TAB", "CAP"} and row.prod_strength:
        instruction["text"] = f"{row.dose_val_rx} x {row.prod_strength}"
    return fhir.drug_order(
        order.id,
        "completed" if entry and entry.status == "Expired" else "stopped",
        order.medication,
        subject=record.subject,
        encounter=record.encounter(row.hadm_id, order.ordered_at),
        authoredOn=order.ordered_at,
        dosageInstruction=[instruction],
        priorPrescription=prior and fhir.reference("MedicationRequest", prior),
    )
