"""A patient's kidney function, and the reasons to doubt it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Literal, NamedTuple

from app.safety import clearance
from app.safety.gaps import Gap
from app.safety.results import possibly_latest
from app.timeline.chart import Chart
from app.timeline.clock import DAY, HOUR, UNDATED, YEAR
from app.timeline.events import Event, Kind

ADULT = 18
STALE_AFTER = 7 * DAY
ACUTE_CHANGE_MG_DL = 0.3
ACUTE_WITHIN = 48 * HOUR
_DIALYSIS_COUNTS_FOR = (
    ("dialysis", 7 * DAY),
    ("continuous_dialysis", 7 * DAY),
    ("dialysis_dependence", YEAR),
)
_DIALYSATE = "balanced electrolyte solution|dialysis"
# A laboratory may stamp an eGFR a little after the creatinine it came from.
_SAME_SAMPLE = HOUR
# Outside these, a value is a slip of entry or of unit.
_PLAUSIBLE = {"creatinine": (0.05, 40), "egfr": (0.5, 400), "weight": (20, 500)}
_ADULT_HEIGHTS, _CHILD_HEIGHTS = (120, 250), (50, 220)
_INVERSE = {"<": ">", ">": "<", "": ""}

Trend = Literal["rising", "falling", "stable"]


class KidneyMeasure(StrEnum):
    EGFR = "eGFR"
    CRCL = "CrCl"
    CRCL_ACTUAL_WEIGHT = "CrCl by actual weight"
    CRCL_PER_SURFACE = "CrCl per 1.73 m2"


class KidneyEstimate(NamedTuple):
    name: str
    value: float
    bound: str = ""
    """"<" or ">" when the true value lies beyond `value`."""
    gaps: tuple[Gap, ...] = ()

    def __str__(self) -> str:
        return f"{self.name} {self.bound}{self.value:g}"


@dataclass(slots=True)
class Kidney:
    """Estimates are rounded to one decimal, so that rules judge the figure that people see."""

    age: int | None
    female: bool
    weight: float | None
    height: float | None
    dialysis: bool
    continuous_dialysis: bool
    egfr: KidneyEstimate | None = None
    creatinine: Event | None = None
    """None also when a later eGFR has overtaken it."""
    measured_at: float | None = None
    trend: Trend | None = None
    """Of creatinine, over the 48 hours before the latest one."""
    doubts: list[Gap] = field(default_factory=list)
    """With any of these, the estimates can raise a flag but never give a pass."""

    @property
    def is_child(self) -> bool:
        return self.age is not None and self.age < ADULT

    def reading(self, measure: KidneyMeasure) -> KidneyEstimate | None:
        """Where a clearance cannot be computed, the eGFR stands in, and says why."""
        if measure is KidneyMeasure.EGFR or self.egfr is None:
            return self.egfr
        result, age, weight = self.creatinine, self.age, self.weight
        if result is None or result.value is None:
            return self.egfr._replace(gaps=(Gap.NO_CREATININE,))
        if weight is None or age is None:
            return self.egfr._replace(gaps=(Gap.NO_WEIGHT if weight is None else Gap.NO_AGE,))
        name, height = KidneyMeasure.CRCL.value, self.height
        if measure is not KidneyMeasure.CRCL_ACTUAL_WEIGHT:
            weight = clearance.dosing_weight(weight, height, self.female)
        value = clearance.cockcroft_gault(result.value, age, weight, self.female)
        if measure is KidneyMeasure.CRCL_PER_SURFACE and height and self.weight:
            name, value = measure.value, value * 1.73 / clearance.body_surface(self.weight, height)
        # With no sex on record this is a man's clearance, the highest that it could be.
        bound = _INVERSE[result.comparator[:1]] or ("<" if Gap.NO_SEX in self.doubts else "")
        return KidneyEstimate(name, round(value, 1), bound)


def whole_years(chart: Chart, time: float) -> int | None:
    # Leap days would otherwise put a birthday up to a day late.
    age = chart.age_years(time + 0.75 * DAY)
    return None if age is None else int(age)


def egfr_of(result: Event, age: int | None, sex: str) -> KidneyEstimate | None:
    """An adult's eGFR from one creatinine or reported eGFR."""
    if result.value is None or not _is_plausible(result):
        return None
    if result.concept == "egfr":
        return KidneyEstimate("eGFR", round(result.value, 1), result.comparator[:1])
    # With age or sex missing this is the highest it could be, so any flag it raises is true.
    egfr = clearance.ckd_epi_2021(result.value, ADULT if age is None else age, sex == "female")
    bound = _INVERSE[result.comparator[:1]] or ("" if sex and age is not None else "<")
    return KidneyEstimate("eGFR", round(egfr, 1), bound)


def kidney_of(chart: Chart, time: float) -> Kidney:
    age, findings = whole_years(chart, time), chart.findings
    is_child = age is not None and age < ADULT
    continuous = _on_continuous_dialysis(chart, time)
    heights, height_lasts = (_CHILD_HEIGHTS, YEAR / 2) if is_child else (_ADULT_HEIGHTS, 20 * YEAR)
    kidney = Kidney(
        age,
        female=chart.sex == "female",
        weight=_latest_value(findings.get("weight", ()), _PLAUSIBLE["weight"], time - YEAR),
        height=_latest_value(findings.get("height", ()), heights, time - height_lasts),
        dialysis=continuous or _on_dialysis(chart, time),
        continuous_dialysis=continuous,
    )
    creatinines, reported = findings.get("creatinine", ()), findings.get("egfr", ())
    _estimate(kidney, chart.sex, creatinines, reported)
    kidney.doubts = _doubts(kidney, chart, time)
    return kidney


def _estimate(
    kidney: Kidney, sex: str, creatinines: Sequence[Event], reported: Sequence[Event]
) -> None:
    creatinines = list(filter(_is_plausible, creatinines))
    result = max(possibly_latest(creatinines), key=lambda r: r.value or 0, default=None)
    # Laboratories report one sample by several equations.
    reported = list(filter(_is_plausible, reported))
    report = min(possibly_latest(reported), key=lambda r: r.value or 0) if reported else None
    if result is not None:
        kidney.trend = _trend(creatinines, result)
    if result and report and result.clinical_time + _SAME_SAMPLE < report.clinical_time < UNDATED:
        # The later eGFR takes over, but a rise just before it is still a reason to doubt it.
        if report.clinical_time - result.clinical_time > ACUTE_WITHIN:
            kidney.trend = None
        result = None
    if result is not None:
        kidney.creatinine, kidney.measured_at = result, result.clinical_time
        kidney.egfr = (
            _childs_egfr(kidney, result) if kidney.is_child else egfr_of(result, kidney.age, sex)
        )
    if report is None or (result and report.clinical_time < result.clinical_time - _SAME_SAMPLE):
        return
    # Of two estimates from one sample the lower counts, but a bound never displaces a value.
    stated, own = egfr_of(report, kidney.age, sex), kidney.egfr
    if stated and (own is None or (not stated.bound and (own.bound or stated.value < own.value))):
        kidney.egfr, kidney.measured_at = stated, report.clinical_time


def _childs_egfr(kidney: Kidney, result: Event) -> KidneyEstimate | None:
    if not (kidney.height and result.value and kidney.age and kidney.age <= 16):
        return None
    egfr = clearance.bedside_schwartz(result.value, kidney.height)
    return KidneyEstimate("eGFR", round(egfr, 1), _INVERSE[result.comparator[:1]])


def _is_plausible(result: Event) -> bool:
    low, high = _PLAUSIBLE[result.concept]
    return result.value is not None and low <= result.value <= high


def _latest_value(
    results: Sequence[Event], plausible: tuple[float, float], since: float
) -> float | None:
    undated = None
    for result in reversed(results):
        if result.value and plausible[0] <= result.value <= plausible[1]:
            if result.clinical_time == UNDATED:
                undated = result.value
            elif result.clinical_time >= since:
                return result.value
    return undated


def _trend(creatinines: Sequence[Event], latest: Event) -> Trend | None:
    now = latest.clinical_time
    earlier = [r.value or 0 for r in creatinines if now - ACUTE_WITHIN <= r.clinical_time < now]
    if not earlier or latest.value is None:
        return None
    if round(latest.value - min(earlier), 6) >= ACUTE_CHANGE_MG_DL:
        return "rising"
    return "falling" if round(max(earlier) - latest.value, 6) >= ACUTE_CHANGE_MG_DL else "stable"


def _on_dialysis(chart: Chart, time: float) -> bool:
    for concept, counts_for in _DIALYSIS_COUNTS_FOR:
        if (found := chart.findings.get(concept)) and any(
            time - (f.known_at if f.kind is Kind.CONDITION else f.clinical_time) <= counts_for
            for f in found
        ):
            return True
    return _DIALYSATE in chart.orders


def _on_continuous_dialysis(chart: Chart, time: float) -> bool:
    """Begun in this stay and not ended, or ordered or ended within a day."""
    if (sessions := chart.findings.get("continuous_dialysis")) is None:
        return False
    last, stay = sessions[-1], chart.stay
    if last.kind is Kind.PROCEDURE and stay is not None and last.clinical_time >= stay.started_at:
        return True
    return time - last.clinical_time <= DAY


def _doubts(kidney: Kidney, chart: Chart, time: float) -> list[Gap]:
    doubts = [Gap.DIALYSIS] if kidney.dialysis else []
    findings, measured_at = chart.findings, kidney.measured_at
    latest = [findings[concept][-1] for concept in ("creatinine", "egfr") if concept in findings]
    if measured_at is None:
        return [*doubts, Gap.UNUSABLE_RESULT if latest else Gap.NO_RESULT]
    if kidney.trend == "rising":
        doubts.append(Gap.RISING)
    if measured_at == UNDATED:
        doubts.append(Gap.UNDATED)
    elif time - measured_at > STALE_AFTER:
        doubts.append(Gap.STALE)
    if any(r.clinical_time > measured_at + _SAME_SAMPLE and not _is_plausible(r) for r in latest):
        doubts.append(Gap.UNUSABLE_RESULT)
    if kidney.age is None:
        doubts.append(Gap.NO_AGE)
    if not chart.sex and kidney.creatinine is not None:
        doubts.append(Gap.NO_SEX)
    return doubts
