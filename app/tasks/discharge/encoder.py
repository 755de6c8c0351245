"""The discharge task's state for one patient, which also holds the latest discharge order."""

import re
from collections.abc import Sequence

from app.tasks.forecast.encoder import ForecastEncoder
from app.timeline.chart import Chart
from app.timeline.events import Event, Kind, OrderCategory

_PREPARATION = re.compile(
    r"plan|follow.?up|appointment|consult|educat|teach|instruct|summary", re.IGNORECASE
)


class DischargeEncoder(ForecastEncoder):
    def observe(self, time: float, events: Sequence[Event], chart: Chart) -> None:
        super().observe(time, events, chart)
        for event in events:
            if event.kind is Kind.ORDER and _is_discharge_order(event):
                self._state.shown = event


def _is_discharge_order(order: Event) -> bool:
    return order.category == OrderCategory.DISCHARGE and not _PREPARATION.search(order.display)
