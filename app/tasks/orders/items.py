"""Which orders are ranked."""

from app.order_sets import KINDS, OrderKind
from app.timeline.events import Event, Kind

# MIMIC-IV records that a test was ordered, but not which. That is context, and no suggestion.
UNNAMED_LAB = "order:unnamed-lab"


def ranked_kind(event: Event) -> OrderKind | None:
    """None for anything but an order that may be ranked."""
    if event.kind is Kind.MEDICATION_ORDER:
        return "medication"
    if event.kind is Kind.ORDER and event.category in KINDS and event.code != UNNAMED_LAB:
        return event.category
    return None
