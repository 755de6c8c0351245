"""When an inpatient will leave hospital alive: adults, and infants in a NICU."""

from app.tasks.discharge.answers import DischargeRisk, RiskOptions
from app.tasks.discharge.task import DischargeTask

__all__ = ["DischargeRisk", "DischargeTask", "RiskOptions"]
