"""Orders other than medications, from poe."""

import re
from collections.abc import Iterator

from training.sources import fhir
from training.sources.fhir import Element, Resource
from training.sources.mimic_iv import rows
from training.sources.mimic_iv.mappings import MAPPINGS
from training.sources.mimic_iv.record import MimicRecord, grouped

# Details that say what was ordered. Others, such as a consult's status, are filled in later.
NAMING_DETAILS = {"Tubes & Drains type", "Code status", "Admit to", "Transfer to"}


def service_orders(record: MimicRecord) -> Iterator[Resource]:
    details = grouped(record[rows.MimicOrderDetail], lambda row: row.poe_id)
    prescribed = {row.poe_id for row in record[rows.MimicPrescription]}
    for row in record[rows.MimicOrder]:
        placed = row.transaction_type in {"New", "Change"}
        if not placed or row.order_type == "Medications" or row.poe_id in prescribed:
            continue
        key = f"{row.order_type}|{row.order_subtype}"
        kind = MAPPINGS.order_kinds.get(key) or MAPPINGS.order_kinds.get(row.order_type, "care")
        fields = {each.field_name: each.field_value for each in details.get(row.poe_id, [])}
        yield fhir.request(
            f"poe-{row.poe_id}",
            kind,
            _code(row, key, fields),
            row.ordertime,
            subject=record.subject,
            encounter=record.encounter(row.hadm_id, row.ordertime),
        )


def _code(row: rows.MimicOrder, key: str, fields: dict[str, str]) -> Element:
    if key == "Lab|":
        return _named("Unnamed lab")
    if key == "ADT orders|Discharge":
        if "Discharge Planning" in fields and "Discharge When" not in fields:
            return _named("Discharge planning")
        return fhir.concept(fhir.coding(fhir.SNOMED, *fhir.ORDER_CATEGORIES["discharge"]))
    details = [fields[name] for name in sorted(NAMING_DETAILS & fields.keys())]
    parts = dict.fromkeys(filter(None, (row.order_type, row.order_subtype, *details)))
    return _named(": ".join(parts) or "Unnamed order", MAPPINGS.snomed(key))


def _named(name: str, standard: Element | None = None) -> Element:
    code = "-".join(re.findall(r"[a-z0-9]+", name.lower()))
    return fhir.named(fhir.coding(fhir.ORDERS, code, name), standard)
