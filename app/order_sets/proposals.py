"""Discovered order sets as draft PlanDefinitions, for a committee to review."""

from collections.abc import Mapping
from typing import Any

import msgspec

from app.order_sets.sets import ITEM_SYSTEM, Orderable, OrderSet
from app.terminology.codes import coding_of
from app.terminology.drugs import Lexicon
from app.terminology.drugs.codes import RXNORM
from app.timeline.coding import Coding

_ORDER_SET = Coding(
    "http://terminology.hl7.org/CodeSystem/plan-definition-type", "order-set", "Order Set"
)


def plan_definition(
    order_set: OrderSet, description: str, remarks: Mapping[str, str], lexicon: Lexicon
) -> dict[str, Any]:
    """`remarks` has a sentence for each item's code. Nothing is preselected."""
    items = {f"item-{n}": member.item for n, member in enumerate(order_set.members, 1)}
    return {
        "resourceType": "PlanDefinition",
        "id": order_set.id,
        "title": order_set.title,
        "type": _concept([_ORDER_SET], _ORDER_SET.display),
        "status": "draft",
        "experimental": True,
        "description": description,
        "contained": [_activity(name, item, lexicon) for name, item in items.items()],
        "action": [
            {
                "title": item.display,
                "description": remarks.get(item.code, "Seldom ordered with this set."),
                "precheckBehavior": "no",
                "definitionCanonical": f"#{name}",
            }
            for name, item in items.items()
        ],
    }


def _activity(name: str, item: Orderable, lexicon: Lexicon) -> dict[str, Any]:
    activity = {"resourceType": "ActivityDefinition", "id": name, "status": "draft"}
    codings = [Coding(ITEM_SYSTEM, item.code)]
    if item.kind != "medication":
        standard = coding_of(item.code, item.display)
        return activity | {
            "kind": "NutritionOrder" if item.kind == "diet" else "ServiceRequest",
            "topic": [{"text": item.kind}],
            "code": _concept([standard, *codings] if standard else codings, item.display),
        }
    drug = lexicon.describe(item.code)
    if drug.sole_rxcui is not None:
        codings.insert(0, Coding(RXNORM, drug.sole_rxcui, drug.ingredients[0]))
    route = {} if drug.route == "unknown" else {"dosage": [{"route": {"text": drug.route}}]}
    product = _concept(codings, item.display)
    return activity | {"kind": "MedicationRequest", "productCodeableConcept": product, **route}


def _concept(codings: list[Coding], text: str) -> dict[str, Any]:
    return {"coding": msgspec.to_builtins(codings), "text": text}
