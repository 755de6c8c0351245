"""The answers of the dose check and the dose risk."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from app.safety import Contraindication, Flag, Verdict
from app.safety.gaps import Gap
from app.safety.kidney import Kidney, KidneyEstimate, KidneyMeasure, Trend
from app.safety.scope import Severity
from app.tasks.renal.risk import RiskDriver
from app.tasks.task import Answer
from app.timeline.clock import HOUR, to_datetime_if_dated
from app.timeline.events import Event


@dataclass(frozen=True, slots=True)
class KidneyFunction:
    egfr: float | None
    """In mL/min/1.73 m2. Null when unknown, or known only as `egfr_bound`."""
    egfr_bound: str | None
    crcl: float | None
    """Cockcroft-Gault, in mL/min, by adjusted weight where that applies."""
    creatinine: float | None
    """In mg/dL."""
    weight_kg: float | None
    measured_at: datetime | None
    hours_old: float | None
    trend: Trend | None
    dialysis: bool
    doubts: list[str]

    @classmethod
    def of(cls, kidney: Kidney, time: float) -> "KidneyFunction":
        egfr, result = kidney.egfr, kidney.creatinine
        measured_at = to_datetime_if_dated(kidney.measured_at)
        return cls(
            _exact(egfr),
            f"{egfr.bound}{egfr.value:g}" if egfr and egfr.bound else None,
            None if kidney.is_child else _exact(kidney.reading(KidneyMeasure.CRCL)),
            round(result.value, 2) if result and result.value and not result.comparator else None,
            kidney.weight and round(kidney.weight, 1),
            measured_at,
            round(max(time - measured_at.timestamp(), 0) / HOUR, 1) if measured_at else None,
            kidney.trend,
            kidney.dialysis,
            [doubt.explanation for doubt in kidney.doubts],
        )


def _exact(reading: KidneyEstimate | None) -> float | None:
    return reading.value if reading and not (reading.bound or reading.gaps) else None


@dataclass(frozen=True, slots=True)
class NotChecked:
    order: str
    drug: str
    reason: str
    causes: list[Gap]

    @classmethod
    def of(cls, verdict: Verdict) -> "NotChecked":
        reason = " ".join(gap.explanation for gap in verdict.gaps)
        return cls(verdict.order.source, "+".join(verdict.drug.ingredients), reason, verdict.gaps)


@dataclass(frozen=True, slots=True)
class Conflict:
    """An allergy or a guard that speaks against an order."""

    order: str
    drug: str
    kind: str
    severity: Severity
    message: str

    @classmethod
    def of(cls, order: Event, bar: Contraindication) -> "Conflict":
        drug = order.code.partition("|")[0]
        return cls(order.source, drug, bar.kind, bar.severity, f"{order.display}: {bar.reason}.")


@dataclass(kw_only=True)
class DoseCheck(Answer):
    kidney: KidneyFunction
    flags: list[Flag]
    not_checked: list[NotChecked]
    no_rule: list[str]
    """Orders whose drug was recognised, and of which the pack says nothing."""
    conflicts: list[Conflict]
    caveats: list[str]
    """Allergies that are missing or were not recognised."""


@dataclass(kw_only=True)
class DoseRisk(DoseCheck):
    risk: dict[str, float] | None = None
    """The chance of inappropriate doses at each daily rate, in the 30 days from `risk_from`."""
    risk_from: datetime | None = None
    drivers: Sequence[RiskDriver] = ()
