"""How much of one ingredient an order gives in a day, with the orders that overlap it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from app.safety.dosing.rules import Subject
from app.safety.gaps import Gap
from app.terminology.drugs import Drug
from app.timeline.clock import DAY
from app.timeline.dosing import Step
from app.timeline.events import Event

_UNREAD = (Step(),)
_ALTERNATE_DAYS = 0.5


class Dose(NamedTuple):
    """One step of an order, in terms of the ingredient that a rule is about."""

    step: Step
    mg: float | None
    mg_per_kg: float | None
    starts_at: float
    ends_at: float

    @property
    def times_a_day(self) -> float:
        """With no frequency, one dose is the least that the order can mean."""
        per_day, count = self.step.per_day, self.step.count
        if self.step.is_single or per_day is None:
            return count or 1.0
        return min(per_day, count or math.inf)

    def times_on_worst_day(self, hours: float) -> float:
        """Against a limit for so many hours. Days without a dose do not make up for the others."""
        step = self.step
        if not (step.weekdays or step.worst_day or (step.per_day or 1) < _ALTERNATE_DAYS):
            return self.times_a_day
        return max(self.times_a_day, (step.most_per_day or 1) * 24 / max(hours, 24))

    @property
    def has_frequency(self) -> bool:
        return self.step.per_day is not None or self.step.count is not None


@dataclass(slots=True)
class Total:
    mg: float = 0.0
    mg_per_kg: float = 0.0
    times_a_day: float = 0.0
    """Of the doses that repeat."""
    orders: int = 0
    gaps: set[Gap] = field(default_factory=set)

    def amount(self, per_kg: bool) -> float:
        return self.mg_per_kg if per_kg else self.mg


def doses_of(
    order: Event, drug: Drug, subject: Subject, weight: float | None, time: float
) -> list[Dose]:
    steps = (order.dosing.steps if order.dosing else ()) or _UNREAD
    doses = []
    for step in steps:
        amount = _amount_of(step, drug, subject)
        if step.per_kg:
            mg, mg_per_kg = (amount * weight if amount and weight else None), amount
            if mg and weight and step.cap and mg > step.cap:
                mg, mg_per_kg = step.cap, step.cap / weight
        else:
            mg, mg_per_kg = amount, (amount / weight if amount and weight else None)
        start = min(order.known_at, time) if step.starts_at is None else step.starts_at
        # A later phase begins at a time that is not known, so its length cannot end it.
        end = _end_of(step, math.inf if step.phase else start)
        doses.append(Dose(step, mg, mg_per_kg, start, end))
    return doses


def _amount_of(step: Step, drug: Drug, subject: Subject) -> float | None:
    if drug.ingredients == subject:
        return step.mg
    if len(step.parts) != len(drug.ingredients):
        return None
    return sum(mg for name, mg in zip(drug.ingredients, step.parts, strict=True) if name in subject)


def _end_of(step: Step, start: float) -> float:
    if step.is_single and not step.as_needed:
        return start + DAY
    # A period that ends as it starts still holds a dose.
    ends = [math.inf if step.ends_at is None else max(step.ends_at, (step.starts_at or 0) + 1)]
    if step.days is not None:
        ends.append(start + step.days * DAY)
    if step.count is not None and not step.as_needed:
        ends.append(start + max(step.count / (step.per_day or step.count), 1) * DAY)
    return min(ends)


def still_to_come(doses: Sequence[Dose], time: float) -> Sequence[Dose]:
    """An order that is past its planned end, yet still active, is judged on its last step."""
    return [dose for dose in doses if dose.ends_at > time] or [max(doses, key=lambda d: d.ends_at)]


def totals(
    own: Sequence[Dose],
    others: Sequence[Sequence[Dose]],
    time: float,
    per_kg: bool,
    hours: float = 24,
) -> Iterator[Total]:
    """The day's total at each moment that something starts while one of `own` is running."""
    starts = {max(dose.starts_at, time) for order in (own, *others) for dose in order}
    for moment in sorted(starts):
        running = _running(own, moment)
        if not running and moment == time and all(dose.ends_at <= time for dose in own):
            yield _total([own], per_kg, hours)
        for phase in _phases(running):
            beside = (_heaviest(_running(order, moment), per_kg) for order in others)
            yield _total([phase, *filter(None, beside)], per_kg, hours)


def _running(doses: Sequence[Dose], moment: float) -> list[Dose]:
    return [dose for dose in doses if dose.starts_at <= moment < dose.ends_at]


def _phases(doses: Sequence[Dose]) -> list[list[Dose]]:
    numbers = sorted({dose.step.phase for dose in doses})
    return [[dose for dose in doses if dose.step.phase == number] for number in numbers]


def _heaviest(doses: Sequence[Dose], per_kg: bool) -> list[Dose]:
    def size(phase: list[Dose]) -> tuple[float, int]:
        total = _total([phase], per_kg)
        return total.amount(per_kg), len(total.gaps)

    return max(_phases(doses), key=size, default=[])


def _total(orders: Sequence[Sequence[Dose]], per_kg: bool, hours: float = 24) -> Total:
    """Of the worst day of the week."""
    total = _sum(orders, per_kg, hours)
    if hours > 24 or not any(dose.step.weekdays for doses in orders for dose in doses):
        return total
    days = (
        [[d for d in doses if day in (d.step.weekdays or [day])] for doses in orders]
        for day in range(7)
    )
    worst = max((_sum(day, per_kg, hours) for day in days), key=lambda t: t.amount(per_kg))
    worst.gaps = total.gaps
    return worst


def _sum(orders: Sequence[Sequence[Dose]], per_kg: bool, hours: float) -> Total:
    total = Total(orders=len(orders))
    for place, doses in enumerate(orders):
        for dose in doses:
            times = dose.times_on_worst_day(hours)
            total.mg += (dose.mg or 0) * times
            total.mg_per_kg += (dose.mg_per_kg or 0) * times
            if dose.step.per_day is not None and not dose.step.is_single:
                total.times_a_day += max(dose.step.per_day, times)
            total.gaps.update(Gap.OTHER_ORDER if place else gap for gap in gaps_of(dose, per_kg))
    return total


def gaps_of(dose: Dose, per_kg: bool) -> Iterator[Gap]:
    if (dose.mg_per_kg if per_kg else dose.mg) is None:
        yield Gap.NO_WEIGHT if dose.mg or dose.mg_per_kg else Gap.NO_DOSE
    if not dose.has_frequency:
        yield Gap.NO_FREQUENCY
    if dose.step.doubtful:
        yield Gap.UNCLEAR_DOSAGE
