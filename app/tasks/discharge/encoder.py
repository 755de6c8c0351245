"""The task's memory of one patient: each model's own part, and the latest discharge order."""

import math
import re
from collections.abc import Mapping, Sequence

import msgspec

from app.tasks.discharge.inputs import DischargeInputs
from app.tasks.discharge.population import INFANT_UNTIL_YEARS, Population
from app.tasks.task import Encoder
from app.timeline.chart import Chart
from app.timeline.clock import YEAR
from app.timeline.events import Event, Kind, OrderCategory

_PREPARATION = re.compile(
    r"plan|follow.?up|appointment|consult|educat|teach|instruct|summary", re.IGNORECASE
)


class DischargeState(msgspec.Struct, array_like=True):
    parts: dict[Population, bytes] = {}
    order: Event | None = None
    """Shown beside the forecast. No model reads it."""


_decode = msgspec.msgpack.Decoder(DischargeState).decode


def read_saved(saved: bytes | None) -> DischargeState:
    return _decode(saved) if saved else DischargeState()


class DischargeEncoder:
    def __init__(self, inputs: Mapping[Population, DischargeInputs], saved: bytes | None) -> None:
        self._inputs = inputs
        self._saved = read_saved(saved)
        self._encoders: dict[Population, Encoder] = {}

    def observe(self, time: float, events: Sequence[Event], chart: Chart) -> None:
        born_at = -math.inf if chart.born_at is None else chart.born_at
        is_infant = time - born_at < INFANT_UNTIL_YEARS * YEAR
        population = Population.NICU if is_infant else Population.ADULT
        if math.isfinite(time) and (encoder := self._encoder(population)) is not None:
            encoder.observe(time, events, chart)
        for event in events:
            if event.kind is Kind.ORDER and _is_discharge_order(event):
                self._saved.order = event

    def _encoder(self, population: Population) -> Encoder | None:
        if population not in self._encoders and population in self._inputs:
            saved = self._saved.parts.get(population, b"")
            self._encoders[population] = self._inputs[population].encoder(saved)
        return self._encoders.get(population)

    def save(self) -> bytes:
        for population, encoder in self._encoders.items():
            self._saved.parts[population] = encoder.save()
        return msgspec.msgpack.encode(self._saved)


def _is_discharge_order(order: Event) -> bool:
    return order.category == OrderCategory.DISCHARGE and not _PREPARATION.search(order.display)
