"""A limit on the amount of a drug, and whether an order's doses keep it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from app.safety.dosing.exposure import DOSES, Amount, Dose, overlaps, total
from app.safety.findings import Regimen
from app.safety.gaps import Gap

WEEK_HOURS = 168
# From this multiple of a limit, it no longer matters that some doses may never be given.
GROSS = 1.5
# A dose by weight is rounded to the nearest syringe or vial.
_ROUNDING_BY_WEIGHT = 1.1
_ROUNDING = 1.001
_RATE_WORDS = {1 / 60: "a minute", 1: "an hour", 24: "a day", WEEK_HOURS: "a week"}


class Cap(NamedTuple):
    """The most that may be given in so many hours."""

    amount: Amount
    hours: float

    def __str__(self) -> str:
        return f"{self.amount} {_RATE_WORDS.get(self.hours) or f'in {self.hours:g} h'}"


class LabelledRegimen(NamedTuple):
    """The largest regimen that a band allows. Only such a regimen is ever suggested."""

    dose: Amount | None
    every_hours: float
    keep_interval: bool
    lowest: Amount | None = None
    """The bottom of the label's range of doses, where it gives a range."""

    @property
    def caps(self) -> tuple[Cap, ...]:
        """Over the fewest whole intervals that fill a day."""
        doses = math.ceil(24 / self.every_hours - 1e-9)
        amounts = [replace(self.dose, size=self.dose.size * doses)] if self.dose else []
        amounts += [Amount(doses, DOSES)] if self.keep_interval else []
        return tuple(Cap(amount, doses * self.every_hours) for amount in amounts)

    def __str__(self) -> str:
        if self.dose is None:
            return f"at least {self.every_hours:g} h between doses"
        if self.every_hours == 24:
            return f"{self.dose} {'once daily' if self.keep_interval else 'a day'}"
        every = f"{self.dose} every {self.every_hours:g} h"
        return f"{self.caps[0]} ({every})" if self.caps[0].hours == 24 else every

    def nearest_to(self, dose: Dose) -> Regimen | None:
        """It never raises a dose or shortens an interval, nor spaces out a dose that is small."""
        step, mg = dose.step, dose.measured_as(Amount(1))
        if mg is None or step.per_day is None or step.count:
            return None
        if step.continuous or step.weekdays or (step.worst_day and not step.as_needed):
            return None  # A dose every so many hours would be another kind of order.
        most = math.inf if self.dose is None else self.dose.size
        if self.dose and self.dose.per_kg:
            most = math.floor(most * dose.weights.get(self.dose.per_kg, 0))
        every_hours = max(self.every_hours, round(24 / step.per_day))
        is_spaced_out, least = every_hours > round(24 / step.per_day), self.lowest or self.dose
        given = dose.measured_as(least) if least else None
        if is_spaced_out and least and (given or 0) * _ROUNDING_BY_WEIGHT < least.size:
            return None  # The patient would get less than the label's regimen.
        return Regimen(round(min(mg, most), 3), every_hours) if most else None


@dataclass(frozen=True, slots=True)
class Limit:
    """Where a part lists several amounts, each that can be measured must be kept."""

    one_dose: tuple[Amount, ...] = ()
    totals: tuple[Cap, ...] = ()
    """Over a day or longer, with the patient's other orders of the drug."""
    infusion: tuple[Cap, ...] = ()
    """Without one, an infusion counts towards the totals."""
    load: tuple[Amount, ...] = ()
    """A one-off dose up to this, which may be divided over a day, is free of the rest."""
    regimen: LabelledRegimen | None = None


@dataclass(frozen=True, slots=True)
class Excess:
    """By how much an order passes a limit."""

    ordered: str
    allowed: str
    factor: float
    is_likely: bool = True
    """False when it is slight, and rests on as-needed or one-off doses."""
    is_alone: bool = True
    """No other order had to be added to it."""


def excess_over(
    limit: Limit, own: Sequence[Dose], others: Sequence[Sequence[Dose]], time: float
) -> tuple[Excess | None, set[Gap]]:
    """The worst excess, with what could not be read of the doses."""
    gaps = {gap for dose in own for gap in _gaps_of(limit, dose)}
    found = list(_excesses_of_loads(limit, own, others, time))
    own = [dose for dose in own if not _is_load(limit, dose) and not _is_bag(limit, dose)]
    found += [excess for dose in own for excess in _excesses_of_one(limit, dose)]
    if limit.totals and (own := _counted(limit, own)):
        others = [doses for order in others if (doses := _counted(limit, order))]
        for cap in limit.totals:
            # Some EHRs hold each time of day as an order, so only an interval counts across them.
            is_shared = others and (limit.regimen or cap.amount.unit != DOSES)
            # What is said of an order that is too much alone must not vary with its neighbours.
            for beside in ([], others) if is_shared else ([],):
                for orders in overlaps(own, beside, time, cap.amount):
                    found += _excess_in_total(limit, cap, orders)
                    if any(_gaps_of(limit, dose) for order in orders[1:] for dose in order):
                        gaps.add(Gap.OTHER_ORDER)
    # Between equals, a total says more than one dose does.
    worst = max(reversed(found), key=lambda e: (e.is_likely, e.is_alone, e.factor), default=None)
    return worst, gaps


def _exceeds(size: float, limit: Amount) -> bool:
    return size > limit.size * (_ROUNDING_BY_WEIGHT if limit.per_kg else _ROUNDING)


def _is_load(limit: Limit, dose: Dose) -> bool:
    if not (limit.load and dose.is_one_off):
        return False
    if math.isinf(limit.load[0].size):
        return dose.times_in(24) <= 1
    return not any(_exceeds(total([dose], amount, 24), amount) for amount in limit.load)


def _excesses_of_loads(
    limit: Limit, own: Sequence[Dose], others: Sequence[Sequence[Dose]], time: float
) -> Iterator[Excess]:
    """Loads within a day of each other are free of the totals only while they add up to one."""
    own, *others = (
        [d for d in doses if d.step.count and not d.step.as_needed and _is_load(limit, d)]
        for doses in (own, *others)
    )
    for cap in limit.totals if own else ():
        for orders in overlaps(own, list(filter(None, others)), time, cap.amount):
            loads = [dose for order in orders for dose in order]
            if any(_exceeds(total(loads, amount, 24), amount) for amount in limit.load):
                found = _excess_in_total(limit, cap, orders)
                yield from (replace(excess, is_likely=True) for excess in found)


def _is_bag(limit: Limit, dose: Dose) -> bool:
    if not (limit.infusion and dose.may_be_bag):
        return False
    sizes = [(dose.measured_as(amount) or 0, amount) for amount in limit.one_dose]
    return not sizes or any(_exceeds(*pair) for pair in sizes)


def _counted(limit: Limit, doses: Sequence[Dose]) -> list[Dose]:
    """Those that count towards the totals."""
    return [
        dose
        for dose in doses
        if not (dose.step.continuous and limit.infusion)
        and not (_is_load(limit, dose) or _is_bag(limit, dose))
    ]


def _gaps_of(limit: Limit, dose: Dose) -> list[Gap]:
    if _is_bag(limit, dose):
        return [Gap.NO_RATE]
    if _is_load(limit, dose):
        amounts = list(limit.load)
    elif dose.step.continuous:
        amounts = [cap.amount for cap in limit.infusion or limit.totals]
    else:
        amounts = [*limit.one_dose, *(cap.amount for cap in limit.totals)]
    gaps = [] if amounts else [Gap.NO_LIMIT]
    amounts = [amount for amount in amounts if amount.unit != DOSES and amount.size < math.inf]
    if amounts and all(dose.measured_as(amount) is None for amount in amounts):
        is_comparable = dose.size and any(amount.unit == dose.unit for amount in amounts)
        gaps.append(Gap.NO_WEIGHT if is_comparable else Gap.NO_DOSE)
    if limit.totals and not dose.has_frequency:
        gaps.append(Gap.NO_FREQUENCY)
    return [*gaps, Gap.UNCLEAR_DOSAGE] if dose.step.doubtful else gaps


def _excesses_of_one(limit: Limit, dose: Dose) -> Iterator[Excess]:
    if dose.step.continuous:
        hours = 24 * min(dose.step.days or 1, 1)
        for cap in limit.infusion:
            if _exceeds(
                rate := (dose.measured_as(cap.amount) or 0) * cap.hours / hours, cap.amount
            ):
                ordered = Cap(replace(cap.amount, size=rate), cap.hours)
                yield Excess(str(ordered), str(cap), rate / cap.amount.size)
        for cap in limit.totals if limit.infusion else ():
            if cap.amount.unit == DOSES and dose.step.least_hours:
                patches = min(cap.hours, 24 * (dose.step.days or math.inf)) / dose.step.least_hours
                if _exceeds(patches, cap.amount):
                    ordered = Cap(Amount(patches, DOSES), cap.hours)
                    yield Excess(str(ordered), str(cap), patches / cap.amount.size)
        return
    for amount in limit.one_dose:
        if _exceeds(size := dose.measured_as(amount) or 0, amount):
            is_the_regimen = limit.regimen is not None and limit.regimen.dose == amount
            allowed = f"{limit.regimen}" if is_the_regimen else f"{amount} a dose"
            words = f"{replace(amount, size=size)} in one dose"
            yield Excess(words, allowed + _or_load(limit, dose), size / amount.size)


def _excess_in_total(limit: Limit, cap: Cap, orders: Sequence[Sequence[Dose]]) -> list[Excess]:
    doses = [dose for order in orders for dose in order]
    if not _exceeds(size := total(doses, cap.amount, cap.hours), cap.amount):
        return []
    ordered = str(Cap(replace(cap.amount, size=size), cap.hours))
    if any(dose.step.as_needed for dose in doses):
        ordered = f"up to {ordered}"
    if len(orders) > 1:
        ordered += f" across {len(orders)} orders"
    is_the_regimen = limit.regimen is not None and cap in limit.regimen.caps
    allowed = f"{limit.regimen if is_the_regimen else cap}{_or_load(limit, doses[0])}"
    factor = size / cap.amount.size
    return [Excess(ordered, allowed, factor, _is_likely(cap, orders), len(orders) == 1)]


def _is_likely(cap: Cap, orders: Sequence[Sequence[Dose]]) -> bool:
    """Whether the standing doses leave no room for one as needed, or the excess is gross."""
    doses, (limit, hours) = [dose for order in orders for dose in order], cap
    standing = total([d for d in doses if not (d.step.as_needed or d.step.is_single)], limit, hours)
    optional = [[dose for dose in order if dose.step.as_needed] for order in orders]
    one_more = max((d.measured_as(limit) or 0 for order in optional for d in order), default=0)
    if _exceeds(standing + one_more, limit):
        return True
    if any(dose.step.is_single for dose in orders[0]):
        optional.append([dose for dose in doses if dose.step.is_single])
    # Patients seldom take two as-needed orders in full, so only the largest is added.
    most = standing + max(total(order, limit, hours) for order in optional)
    return limit.unit != DOSES and most * _ROUNDING >= limit.size * GROSS


def _or_load(limit: Limit, dose: Dose) -> str:
    is_stated = limit.load and limit.load[0].size < math.inf
    return f", or {limit.load[0]} as a load" if is_stated and dose.is_one_off else ""
