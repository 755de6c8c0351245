"""Holding an order's doses against a band's limit."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from app.safety.dosing.exposure import Dose, Total, gaps_of, totals
from app.safety.dosing.rules import Amount, Band
from app.safety.findings import Regimen, milligrams
from app.safety.gaps import Gap

# A dose by weight is rounded to the nearest syringe or vial.
_ROUNDING_BY_WEIGHT = 1.1
_ROUNDING = 1.001


@dataclass(frozen=True, slots=True)
class Excess:
    ordered: str
    """What was ordered, in words."""
    as_needed: bool
    """The limit is passed only if as-needed doses are taken."""
    alone: bool
    """No other order had to be added to it."""


def excess_over(
    band: Band, own: Sequence[Dose], others: Sequence[Sequence[Dose]], time: float
) -> tuple[Excess | None, set[Gap]]:
    gaps: set[Gap] = set()
    if (ceiling := band.single_dose) is not None:
        # A loading dose has its own ceiling, and is no part of the daily dose. A dose with no
        # frequency may be either, so it is held against both.
        loads = [dose for dose in own if _is_load(dose, ceiling) or not dose.has_frequency]
        excess, gaps = _load_excess(ceiling, loads)
        own, *others = ([d for d in doses if not _is_load(d, ceiling)] for doses in (own, *others))
        if excess or not own:
            return excess, gaps
    worst, unread = _worst(band, own, others, time)
    if worst is None:
        return None, gaps | unread
    regular = _scheduled(own)
    scheduled = regular and _worst(band, regular, list(map(_scheduled, others)), time)[0]
    return Excess(_in_words(band, worst), not scheduled, worst.orders == 1), gaps


def _is_load(dose: Dose, ceiling: Amount) -> bool:
    """Under a stated ceiling, a load may also be divided over one day, as digoxin's is."""
    step = dose.step
    in_one_day = step.count is not None and step.count <= (step.per_day or step.count)
    return step.is_single or (in_one_day and math.isfinite(ceiling.mg))


def _scheduled(doses: Sequence[Dose]) -> list[Dose]:
    return [dose for dose in doses if not dose.step.as_needed]


def _exceeds(amount: float, limit: Amount) -> bool:
    return amount > limit.mg * (_ROUNDING_BY_WEIGHT if limit.per_kg else _ROUNDING)


def _load_excess(limit: Amount, loads: Sequence[Dose]) -> tuple[Excess | None, set[Gap]]:
    gaps: set[Gap] = set()
    for dose in loads if math.isfinite(limit.mg) else ():
        amount = ((dose.mg_per_kg if limit.per_kg else dose.mg) or 0) * dose.times_a_day
        if _exceeds(amount, limit):
            ordered = f"{Amount(amount, limit.per_kg)} as a load"
            return Excess(ordered, dose.step.as_needed, alone=True), gaps
        gaps.update(gaps_of(dose, limit.per_kg))
    return None, gaps


def _worst(
    band: Band, own: Sequence[Dose], others: Sequence[Sequence[Dose]], time: float
) -> tuple[Total | None, set[Gap]]:
    daily, single = band.daily, band.single_dose
    per_kg = daily is not None and daily.per_kg
    over, gaps = [], set()
    for total in totals(own, others, time, per_kg, band.every_hours):
        too_much = daily is not None and _exceeds(total.amount(per_kg), daily)
        if too_much and single and not total.gaps.isdisjoint((Gap.NO_FREQUENCY, Gap.OTHER_ORDER)):
            # With no frequency, it may well be a loading dose.
            too_much = total.times_a_day > 0 and Gap.NO_FREQUENCY not in total.gaps
        if too_much or _too_often(band, total):
            over.append(total)
        gaps |= total.gaps if daily else total.gaps - {Gap.NO_DOSE, Gap.NO_WEIGHT}
    return max(over, key=lambda total: total.amount(per_kg), default=None), gaps


def _too_often(band: Band, total: Total) -> bool:
    return band.keep_interval and total.times_a_day > 24 / band.every_hours * _ROUNDING


def _in_words(band: Band, total: Total) -> str:
    parts = [f"{milligrams(total.mg)} a day"] if total.mg else []
    if total.mg_per_kg and (not total.mg or (band.dose and band.dose.per_kg)):
        by_weight = Amount(total.mg_per_kg, per_kg=True)
        parts.append(f"({by_weight})" if parts else f"{by_weight} a day")
    if _too_often(band, total):
        parts.append(f"{'in doses ' if parts else ''}every {24 / total.times_a_day:.3g} h")
    if total.orders > 1:
        parts.append(f"across {total.orders} orders")
    return " ".join(parts)


def limit_in_words(band: Band) -> str:
    if band.dose is None:
        return f"at least {band.every_hours:g} h between doses"
    if band.every_hours == 24:
        limit = f"{band.dose} {'once daily' if band.keep_interval else 'a day'}"
    else:
        limit = f"{band.daily} a day ({band.dose} every {band.every_hours:g} h)"
    single = band.single_dose
    return f"{limit}, or {single} as a load" if single and math.isfinite(single.mg) else limit


def regimen_within(band: Band, dose: Dose, weight: float | None) -> Regimen | None:
    """The nearest regimen that keeps the limit. It never raises a dose or shortens an interval."""
    if dose.mg is None or dose.step.per_day is None or dose.step.count is not None:
        return None
    if dose.step.continuous or dose.step.weekdays:
        return None  # A dose every so many hours would be another kind of order.
    most = math.inf if band.dose is None else band.dose.mg
    if band.dose is not None and band.dose.per_kg:
        most = math.floor(most * (weight or 0))
    every_hours = max(band.every_hours, round(24 / dose.step.per_day))
    return Regimen(round(min(dose.mg, most), 3), every_hours) if most else None
