"""Reading discharge forecasts from the audit log."""

from app.tasks.forecast.population import Population
from training.tasks.forecast.monitor import AuditedForecast, ForecastMonitor


class AuditedDischarge(AuditedForecast, frozen=True, kw_only=True):
    """A `DischargeRisk` or a census row. It names no model, so its population tells which."""

    forecast: str = ""
    population: Population = Population.ADULT


class DischargeMonitor(ForecastMonitor):
    answer_type = AuditedDischarge

    def owns(self, answer: AuditedForecast) -> bool:
        assert isinstance(answer, AuditedDischarge)
        return not answer.forecast and answer.population is self._labels.forecast.population
