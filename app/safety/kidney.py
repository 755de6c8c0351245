"""A patient's kidney function, and the reasons to doubt it."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Literal, NamedTuple

from app.safety import clearance
from app.safety.gaps import Gap
from app.safety.results import LatestResults, cause_of_doubt, latest_results
from app.terminology.measurements import measurements
from app.timeline.chart import Chart
from app.timeline.clock import ALWAYS, DAY, HOUR, UNDATED, YEAR
from app.timeline.draws import HISTORY, latest_draw
from app.timeline.events import Doubt, Event, Kind

ADULT = 18
STALE_AFTER = 7 * DAY
# KDIGO's acute injury: this rise within 48 hours, or this multiple of the past week's lowest.
ACUTE_CHANGE_MG_DL, ACUTE_MULTIPLE = 0.3, 1.5
ACUTE_WITHIN = 48 * HOUR
_DIALYSIS_COUNTS_FOR = (
    ("dialysis", 7 * DAY),
    ("continuous_dialysis", 7 * DAY),
)
_DEPENDENCE_COUNTS_FOR = YEAR
# The stay of a transplant is itself coded as end-stage disease.
_CODED_AFTER_SURGERY = 30 * DAY
_DIALYSATE = "balanced electrolyte solution|dialysis"
# A laboratory may stamp an eGFR a little after the creatinine it came from.
_SAME_SAMPLE = HOUR
# Outside these, a value is a slip of entry or of unit.
_ADULT_WEIGHTS, _CHILD_WEIGHTS = (20, 500), (0.3, 250)
_ADULT_HEIGHTS, _CHILD_HEIGHTS = (120, 250), (50, 220)
_GARBLED = Doubt.MODIFIED | Doubt.IMPOSSIBLE | Doubt.UNKNOWN_UNIT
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
    acute_injury: bool = False
    """By KDIGO's creatinine criteria, on a result of the past week. It is also a doubt."""
    weight_in_doubt: bool = False
    height_in_doubt: bool = False
    doubts: list[Gap] = field(default_factory=list)
    """With any of these, the estimates can raise a flag but never give a pass."""

    def __hash__(self) -> int:
        """It keys caches of what follows from it, so nothing changes it after `kidney_of`."""
        return hash((self.egfr, self.measured_at, self.age, self.weight))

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
        unsure = self.weight_in_doubt or (
            self.height_in_doubt and measure is not KidneyMeasure.CRCL_ACTUAL_WEIGHT
        )
        return KidneyEstimate(name, round(value, 1), bound, (Gap.UNUSABLE_SIZE,) if unsure else ())


def whole_years(chart: Chart, time: float) -> int | None:
    # Leap days would otherwise put a birthday up to a day late.
    age = chart.age_years(time + 0.75 * DAY)
    return None if age is None else int(age)


def egfr_of(result: Event, age: int | None, sex: str) -> KidneyEstimate | None:
    """An adult's eGFR from one creatinine or reported eGFR."""
    if result.value is None or not measurements()[result.concept].is_plausible(result.value):
        return None
    if result.concept == "egfr":
        return KidneyEstimate("eGFR", round(result.value, 1), result.comparator[:1])
    # With age or sex missing this is the highest it could be, so any flag it raises is true.
    egfr = clearance.ckd_epi_2021(result.value, ADULT if age is None else age, sex == "female")
    bound = _INVERSE[result.comparator[:1]] or ("" if sex and age is not None else "<")
    return KidneyEstimate("eGFR", round(egfr, 1), bound)


def kidney_of(chart: Chart, time: float) -> Kidney:
    age = whole_years(chart, time)
    is_child = age is not None and age < ADULT
    continuous = _on_continuous_dialysis(chart, time)
    possible, height_lasts = (_CHILD_HEIGHTS, YEAR / 2) if is_child else (_ADULT_HEIGHTS, 20 * YEAR)
    weights = latest_results(chart, "weight", time, YEAR / 2 if is_child else YEAR)
    heights = latest_results(chart, "height", time, height_lasts)
    height = _lowest(heights, possible)
    kidney = Kidney(
        age,
        female=chart.sex == "female",
        weight=_lowest(weights, _CHILD_WEIGHTS if is_child else _ADULT_WEIGHTS),
        height=height,
        dialysis=continuous or _on_dialysis(chart, time),
        continuous_dialysis=continuous,
        weight_in_doubt=bool(weights.doubt),
        height_in_doubt=height is None and bool(heights.candidates),
    )
    creatinines, reported = (latest_results(chart, test, time) for test in ("creatinine", "egfr"))
    # A later eGFR takes over, but a rise just before it is still a reason to doubt it.
    _find_change(kidney, chart, creatinines.since(reported.confirmed_at - ACUTE_WITHIN))
    creatinines, reported = (
        creatinines.since(reported.confirmed_at - _SAME_SAMPLE),
        reported.since(creatinines.confirmed_at - _SAME_SAMPLE),
    )
    basis = _estimate(kidney, chart.sex, creatinines, reported)
    kidney.doubts = _doubts(kidney, chart.sex, basis, creatinines, reported)
    return kidney


def _estimate(
    kidney: Kidney, sex: str, creatinines: LatestResults, reported: LatestResults
) -> Event | None:
    """Sets the lowest eGFR that may be the latest, and returns the result that it rests on."""
    basis = kidney.creatinine = max(creatinines.usable, key=_value, default=None)
    if basis is not None:
        kidney.egfr = (
            _childs_egfr(kidney, basis) if kidney.is_child else egfr_of(basis, kidney.age, sex)
        )
    # Laboratories report one sample by several equations.
    if (report := min(reported.usable, key=_value, default=None)) is not None:
        stated, own = egfr_of(report, kidney.age, sex), kidney.egfr
        if stated and (own is None or (stated.bound != ">" and stated.value < own.value)):
            kidney.egfr, basis = stated, report
    kidney.measured_at = basis.clinical_time if basis else None
    return basis


def _childs_egfr(kidney: Kidney, result: Event) -> KidneyEstimate | None:
    if not (kidney.height and result.value and kidney.age and kidney.age <= 16):
        return None
    egfr = clearance.bedside_schwartz(result.value, kidney.height)
    return KidneyEstimate("eGFR", round(egfr, 1), _INVERSE[result.comparator[:1]])


def _value(result: Event) -> float:
    return result.value or 0.0


def _lowest(results: LatestResults, possible: tuple[float, float]) -> float | None:
    values = map(_value, results.usable)
    return min((value for value in values if possible[0] <= value <= possible[1]), default=None)


def _find_change(kidney: Kidney, chart: Chart, creatinines: LatestResults) -> None:
    if (latest := max(creatinines.usable, key=_value, default=None)) is None:
        return
    value, drawn = _value(latest), min(latest_draw(latest), creatinines.time)
    week = [(at, earlier) for at, earlier in chart.creatinines if drawn - HISTORY <= at < drawn]
    if recent := [earlier for at, earlier in week if at >= drawn - ACUTE_WITHIN]:
        rise, fall = round(value - min(recent), 6), round(max(recent) - value, 6)
        kidney.trend = "falling" if fall >= ACUTE_CHANGE_MG_DL else "stable"
        kidney.trend = "rising" if rise >= ACUTE_CHANGE_MG_DL else kidney.trend
    multiplied = any(round(earlier * ACUTE_MULTIPLE, 6) <= value for _, earlier in week)
    is_current = creatinines.time - drawn <= STALE_AFTER
    kidney.acute_injury = is_current and (multiplied or kidney.trend == "rising")


def _on_dialysis(chart: Chart, time: float) -> bool:
    for concept, counts_for in _DIALYSIS_COUNTS_FOR:
        if any(time - _last_true(f) <= counts_for for f in chart.findings.get(concept, ())):
            return True
    for dependence in map(_last_true, chart.findings.get("dialysis_dependence", ())):
        if time - dependence <= _DEPENDENCE_COUNTS_FOR and not _transplanted(chart, dependence):
            return True
    return _DIALYSATE in chart.orders


def _last_true(finding: Event) -> float:
    return finding.known_at if finding.kind is Kind.CONDITION else finding.clinical_time


def _transplanted(chart: Chart, since: float) -> bool:
    """Dependence that is recorded with an old transplant, or after it, means a failed graft."""
    return any(
        since < f.clinical_time + (_CODED_AFTER_SURGERY if f.kind is Kind.PROCEDURE else 0)
        for f in chart.findings.get("kidney_transplant", ())
        if f.clinical_time != UNDATED
    )


def _on_continuous_dialysis(chart: Chart, time: float) -> bool:
    """Begun in this stay and not ended, or ordered or ended within a day."""
    if (sessions := chart.findings.get("continuous_dialysis")) is None:
        return False
    last, stay = sessions[-1], chart.stay
    if last.kind is Kind.PROCEDURE and stay is not None and last.clinical_time >= stay.started_at:
        return True
    return time - last.clinical_time <= DAY


def _doubts(
    kidney: Kidney,
    sex: str,
    basis: Event | None,
    creatinines: LatestResults,
    reported: LatestResults,
) -> list[Gap]:
    doubts = [Gap.DIALYSIS] if kidney.dialysis else []
    if basis is None:
        on_record = creatinines.candidates or reported.candidates
        return [*doubts, Gap.UNUSABLE_RESULT if on_record else Gap.NO_RESULT]
    if kidney.acute_injury:
        doubts.append(Gap.RISING if kidney.trend == "rising" else Gap.ACUTE_INJURY)
    confirmed_at = max(creatinines.confirmed_at, reported.confirmed_at)
    # An eGFR in words, or with no unit, adds nothing to the creatinine that it came with.
    beside = creatinines.confirmed_at + _SAME_SAMPLE
    reports = (r for r in reported.candidates if latest_draw(r) > beside or r.doubt & _GARBLED)
    if creatinines.doubt or any(map(cause_of_doubt, reports)):
        doubts.append(Gap.UNUSABLE_RESULT)
    elif not creatinines.is_sure(basis) and latest_draw(basis) > confirmed_at + _SAME_SAMPLE:
        doubts.append(Gap.UNMAPPED_RESULT if basis.doubt & Doubt.GUESSED else Gap.UNDATED)
    if ALWAYS < confirmed_at < creatinines.time - STALE_AFTER:
        doubts.append(Gap.STALE)
    if kidney.age is None:
        doubts.append(Gap.NO_AGE)
    if not sex and kidney.creatinine is not None:
        doubts.append(Gap.NO_SEX)
    return doubts
