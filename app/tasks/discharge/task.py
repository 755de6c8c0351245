"""The discharge forecast and its card, put together for the service."""

from app.tasks.advice import Advice
from app.tasks.discharge.answers import (
    ADULT_DISCHARGE,
    NICU_DISCHARGE,
    DischargeOrder,
    DischargeRisk,
)
from app.tasks.discharge.cards import discharge_advice, is_near
from app.tasks.discharge.encoder import DischargeEncoder
from app.tasks.forecast.encoder import ForecastState
from app.tasks.forecast.model import Forecast
from app.tasks.forecast.task import BaseForecastTask
from app.tasks.task import PatientView
from app.timeline.clock import to_datetime


class DischargeTask(BaseForecastTask[DischargeRisk]):
    """Forecasts when adults, and infants in a NICU, will leave hospital."""

    name = "discharge"
    forecasts = (ADULT_DISCHARGE, NICU_DISCHARGE)

    def needs_card(self, risk: DischargeRisk) -> bool:
        return is_near(risk)

    def card(self, risk: DischargeRisk) -> Advice:
        return discharge_advice(risk)

    def encoder(self, saved: bytes | None) -> DischargeEncoder:
        return DischargeEncoder(self._inputs, saved)

    def new_answer(
        self, forecast: Forecast, patient: PatientView, state: ForecastState
    ) -> DischargeRisk:
        order = _order_of_this_stay(patient, state)
        return DischargeRisk(model=self._stamps[forecast.name], discharge_order=order)


def _order_of_this_stay(patient: PatientView, state: ForecastState) -> DischargeOrder | None:
    order, stay = state.shown, patient.chart.stay
    if order is None or stay is None or stay.admitted_at is None:
        return None
    # One placed before admission discharged the patient from emergency, or from an earlier stay.
    if order.known_at < stay.admitted_at:
        return None
    return DischargeOrder(order.source, order.display, to_datetime(order.known_at))
