"""What the discharge task forecasts, and what it answers."""

from dataclasses import dataclass
from datetime import datetime

from app.tasks.forecast.answers import ForecastAnswer
from app.tasks.forecast.model import Forecast
from app.tasks.forecast.population import Population

HORIZONS = (1, 2, 4, 7, 10)

ADULT_DISCHARGE = Forecast(
    name="discharge",
    event="discharge",
    output="an adult's probability of leaving hospital alive within 1 to 10 days",
    horizons=HORIZONS,
    explained_horizon=2,
)
NICU_DISCHARGE = Forecast(
    name="nicu",
    event="discharge",
    output="a newborn's probability of leaving hospital within 1 to 10 days",
    horizons=HORIZONS,
    explained_horizon=2,
    population=Population.NICU,
)


@dataclass(frozen=True, slots=True)
class DischargeOrder:
    order: str
    display: str
    ordered_at: datetime


@dataclass(kw_only=True)
class DischargeRisk(ForecastAnswer):
    """The probability of leaving hospital alive within 1, 2, 4, 7 and 10 days."""

    discharge_order: DischargeOrder | None = None
    """The latest of this stay. The forecast does not use it."""
