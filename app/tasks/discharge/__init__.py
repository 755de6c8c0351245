"""When an inpatient will leave hospital alive: adults, and infants in a NICU."""

from app.tasks.discharge.answers import DischargeRisk
from app.tasks.discharge.task import DischargeTask
from app.tasks.forecast.answers import RiskOptions

__all__ = ["DischargeRisk", "DischargeTask", "RiskOptions"]
