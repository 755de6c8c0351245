"""Which medication orders would be in force once the drafts are signed."""

from collections.abc import Sequence

from app.safety.identity import as_checked
from app.timeline.chart import Chart
from app.timeline.events import Event, Kind


def active_orders(chart: Chart, drafts: Sequence[Event] = ()) -> list[Event]:
    """In a fixed order, and without those that a draft revises or replaces."""
    replaced = {source for draft in drafts for source in (draft.source, draft.part_of)}
    active = (order for _, orders in sorted(chart.orders.items()) for order in orders)
    return [as_checked(order) for order in active if order.source not in replaced]


def drug_drafts(drafts: Sequence[Event]) -> list[Event]:
    return [draft for draft in drafts if draft.kind is Kind.MEDICATION_ORDER]


def orders_in_force(chart: Chart, drafts: Sequence[Event]) -> list[Event]:
    """Active and drafted, less those that another replaces."""
    orders = [*active_orders(chart, drafts), *map(as_checked, drug_drafts(drafts))]
    replaced = {order.part_of for order in orders if order.part_of != order.source}
    return [order for order in orders if order.source not in replaced]
