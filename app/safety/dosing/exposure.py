"""How much of one ingredient an order gives, and which other orders run beside it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Literal, NamedTuple

from app.safety.findings import milligrams
from app.safety.tables import built_in, lines_of
from app.terminology.drugs import Drug
from app.timeline.clock import DAY
from app.timeline.dosing import Step
from app.timeline.events import Event

Subject = tuple[str, ...]
"""The ingredient that a rule is about, or those of a combination whose masses are added."""
DosingWeight = Literal["actual", "adjusted", "ideal"]
Weights = dict[DosingWeight, float]
"""A patient's weights in kilograms. Empty when none is on record."""

DOSES = "doses"
"""The unit of an amount that counts doses, whatever their size."""
_UNREAD = (Step(),)
_UP_TO = "up to mg"
_NEVER_INFUSED = ("intramuscular", "subcutaneous")
# "Every 5 minutes as needed" is meant for one episode, and not for 288 doses a day.
_DOSES_IN_AN_EPISODE = 3


@dataclass(frozen=True, slots=True)
class Amount:
    """A quantity of a drug, such as 500 mg, 7 mg/kg, 40 mEq or 3 doses."""

    size: float
    unit: str = "mg"
    per_kg: DosingWeight | None = None

    def __str__(self) -> str:
        if self.unit == "mg" and not (self.per_kg and self.size >= 0.1):
            words = milligrams(self.size)
        else:
            number = f"{self.size:,.0f}" if self.size >= 100 else f"{self.size:.3g}"
            words = f"{number} {self.unit.removesuffix('s') if number == '1' else self.unit}"
        if self.per_kg is None:
            return words
        return f"{words}/kg" if self.per_kg == "actual" else f"{words}/kg ({self.per_kg} weight)"


class Dose(NamedTuple):
    """One step of an order, in terms of the ingredient that a rule is about."""

    step: Step
    size: float | None
    """One dose in `unit`, for each kilogram if the step is by weight."""
    unit: str
    weights: Weights
    starts_at: float
    ends_at: float
    may_be_bag: bool
    """An injection with no timing, whose amount may be all that is in an infusion's bag."""

    @property
    def has_frequency(self) -> bool:
        return self.step.per_day is not None or self.step.count is not None

    @property
    def is_one_off(self) -> bool:
        """All of it is given within a day. A dose with no frequency may well be."""
        count, per_day = self.step.count, self.step.per_day
        return per_day is None or (count is not None and count <= max(per_day, 1))

    def measured_as(self, limit: Amount) -> float | None:
        """One dose in the terms of `limit`. None for another unit, or for want of a weight."""
        if limit.unit == DOSES:
            return 1.0
        if self.size is None or self.unit != limit.unit:
            return None
        kg, cap = self.weights.get(limit.per_kg or "actual"), self.step.cap or math.inf
        if self.step.per_kg and limit.per_kg:
            return min(self.size, cap / kg) if kg else self.size
        if self.step.per_kg:
            return min(self.size * kg, cap) if kg else None
        if limit.per_kg:
            return self.size / kg if kg else None
        return self.size

    def times_in(self, hours: float) -> float:
        """Doses on the worst day, or in a longer period. With no frequency, one is the least."""
        step = self.step
        if step.is_single or step.per_day is None:
            return step.count or 1.0
        if step.as_needed and step.per_day > 24 and step.worst_day is None:
            return min(step.count or _DOSES_IN_AN_EPISODE, step.per_day)
        days = min(hours / 24, step.days or math.inf)
        return max(step.most_per_day or 0, min(step.per_day * days, step.count or math.inf))


def doses_of(
    order: Event, drug: Drug, subject: Subject, weights: Weights, time: float
) -> list[Dose]:
    can_be_infused = drug.route in ("injection", "unknown") and order.route not in _NEVER_INFUSED
    doses = []
    for step in order.steps or _UNREAD:
        start = min(order.known_at, time) if step.starts_at is None else step.starts_at
        # A later phase begins at a time that is not known, so its length cannot end it.
        end = _end_of(step, math.inf if step.phase else start)
        may_be_bag = can_be_infused and step.per_day is None and step.count is None
        size, unit = _size_of(step, drug, subject), step.unit or "mg"
        doses.append(Dose(step, size, unit, weights, start, end, may_be_bag))
    return doses


def _size_of(step: Step, drug: Drug, subject: Subject) -> float | None:
    if drug.ingredients == subject:
        return step.amount if step.unit else step.mg
    if len(step.parts) != len(drug.ingredients):
        return step.mg if _is_dosed_as(subject, drug, step.mg or 0) else None
    return sum(mg for name, mg in zip(drug.ingredients, step.parts, strict=True) if name in subject)


@cache
def _conventions() -> dict[tuple[Subject, Subject], list[tuple[str, float]]]:
    """For a combination and one ingredient, the routes and masses at which a dose means it."""
    table: dict[tuple[Subject, Subject], list[tuple[str, float]]] = {}
    for line in lines_of(built_in("dosed_as.csv"), ["combination", "route", _UP_TO, "dose is of"]):
        key = tuple(sorted(line.listed("combination", "+"))), (line["dose is of"],)
        most = line.number(_UP_TO) if line[_UP_TO] else math.inf
        table.setdefault(key, []).append((line["route"], most))
    return table


def _is_dosed_as(subject: Subject, drug: Drug, mg: float) -> bool:
    """Whether the one mass on a combination's order is, by custom, that of this ingredient."""
    conventions = _conventions().get((drug.ingredients, subject), ())
    return any(route in ("", drug.route) and mg <= most for route, most in conventions)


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


def total(doses: Sequence[Dose], limit: Amount, hours: float) -> float:
    """What can be read of these doses over a period, in the terms of `limit`."""
    sizes = [(dose.measured_as(limit) or 0) * dose.times_in(hours) for dose in doses]
    if hours > 24 or not any(dose.step.weekdays for dose in doses):
        return sum(sizes)
    given = list(zip(sizes, (dose.step.weekdays or range(7) for dose in doses), strict=True))
    return max(sum(size for size, days in given if day in days) for day in range(7))


def overlaps(
    own: Sequence[Dose], others: Sequence[Sequence[Dose]], time: float, limit: Amount
) -> Iterator[list[Sequence[Dose]]]:
    """Each set of orders that run together while `own` does, as their doses, with `own` first.

    Of another order's phases, the one that weighs most against `limit` is taken.
    """
    if len(own) == 1 and not others:
        yield [own]
        return
    if all(dose.ends_at <= time for dose in own):
        yield [own]
    for moment in sorted({max(d.starts_at, time) for order in (own, *others) for d in order}):
        for phase in _phases(own, moment):
            beside = filter(None, (_phases(order, moment) for order in others))
            yield [phase, *(max(each, key=lambda p: total(p, limit, 24)) for each in beside)]


def _phases(doses: Sequence[Dose], moment: float) -> list[list[Dose]]:
    running = [dose for dose in doses if dose.starts_at <= moment < dose.ends_at]
    numbers = sorted({dose.step.phase for dose in running})
    return [[dose for dose in running if dose.step.phase == number] for number in numbers]
