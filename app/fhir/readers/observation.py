"""Observation to results."""

import re
from collections.abc import Iterator

from app.fhir.elements import Period, Quantity, codes_in
from app.fhir.record import Record
from app.fhir.resources.observation import NUMBER_IN_TEXT, Measurement, Observation
from app.terminology.codes import concept_unit
from app.timeline.clock import HOUR
from app.timeline.events import Event, Kind

_FLAGS = dict.fromkeys(("L", "LL", "LU", "<"), "low")
_FLAGS |= dict.fromkeys(("H", "HH", "HU", ">"), "high")
_FLAGS |= dict.fromkeys(("A", "AA", "POS", "DET"), "abnormal")
_COMPARATORS = {"≤": "<=", "≥": ">="}
_THOUSANDS_OR_DECIMALS = re.compile(r"[1-9]\d{0,2},\d{3}")
_LARGEST_VALUE = 1e12
_SUMMED_CONCEPTS = frozenset({"oral_intake", "tube_intake", "apnea_bradycardia"})
# A slow feed by pump has a period too.
_SHORTEST_TOTAL_HOURS = 2
TOTAL_SUFFIX = "h total"


def read_observation(observation: Observation, record: Record) -> Iterator[Event]:
    period = observation.effective_period
    effective = observation.effective_date_time or observation.effective_instant
    if effective is None and period is not None:
        effective = period.end or period.start
    at = record.earliest(effective)
    known = record.known(observation, observation.issued or effective)
    for measurement in observation.measurements():
        if (coded := record.coded(measurement.code)) is None:
            continue
        quantity = quantity_of(measurement)
        answer, flag = "" if quantity else _answer(measurement), _flag(measurement, quantity)
        # A flag alone must not hide a concept's last value, and a panel's only sums up its parts.
        flag_suffices = flag and not coded.concept and not observation.component
        if not (quantity or answer or flag_suffices):
            continue
        value, unit = (quantity.value, quantity.code or quantity.unit) if quantity else (None, "")
        if coded.concept and quantity and value is not None:
            target = concept_unit(coded.concept)
            spellings = (quantity.code, quantity.unit)
            value = record.site.units.convert(value, spellings, coded.concept, target)
            unit = unit if value is None else target
        total = _total_over(period, record) if coded.concept in _SUMMED_CONCEPTS else ""
        yield Event(
            known.at if at is None else max(known.at, at),
            Kind.RESULT, coded.code, observation.key, coded.display, at,
            category=answer or total or flag, concept=coded.concept,
            value=value, unit=unit, comparator=quantity.comparator if quantity else "",
            vague=known.vague,
        )  # fmt: skip


def _total_over(period: Period | None, record: Record) -> str:
    """Such as "8h total", so that a shift's sum is not taken for one more feed."""
    if period is None or period.start is None or period.end is None:
        return ""
    hours = (record.dated(period.end).at - period.start.earliest(record.site.zone)) / HOUR
    return f"{round(hours)}{TOTAL_SUFFIX}" if hours >= _SHORTEST_TOTAL_HOURS else ""


def quantity_of(measurement: Observation | Measurement) -> Quantity | None:
    quantity = measurement.value_quantity
    if measurement.value_integer is not None and abs(measurement.value_integer) < _LARGEST_VALUE:
        quantity = Quantity(value=float(measurement.value_integer))
    elif measurement.value_string and not (quantity and quantity.value is not None):
        quantity = _quantity_in(measurement.value_string)
    if quantity is None or quantity.value is None or abs(quantity.value) >= _LARGEST_VALUE:
        return None
    return quantity


def _quantity_in(text: str) -> Quantity | None:
    match = NUMBER_IN_TEXT.fullmatch(text)
    if match is None or _THOUSANDS_OR_DECIMALS.fullmatch(match["number"]):
        return None
    comparator = match["comparator"] or ""
    return Quantity(
        value=float(match["number"].replace(",", ".")),
        comparator=_COMPARATORS.get(comparator, comparator),  # type: ignore[arg-type]
        unit=match["unit"] or "",
    )


def _answer(measurement: Observation | Measurement) -> str:
    if measurement.value_boolean is not None:
        return "yes" if measurement.value_boolean else "no"
    if (concept := measurement.value_codeable_concept) is not None:
        return concept.label.lower()
    return measurement.value_string.lower()


def _flag(measurement: Observation | Measurement, quantity: Quantity | None) -> str:
    if quantity and quantity.value is not None and measurement.reference_range:
        low, high = measurement.reference_range[0].low, measurement.reference_range[0].high
        if low and low.value is not None and quantity.value < low.value:
            return "low"
        if high and high.value is not None and quantity.value > high.value:
            return "high"
    if measurement.interpretation is None:
        return ""
    return min((_FLAGS[c] for c in codes_in(measurement.interpretation) if c in _FLAGS), default="")
