"""FHIR Dosage to how much of a drug is asked for."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from app.fhir.elements import Dosage, DoseAndRate, Quantity, Range, Ratio, each, repeat_in, wordings
from app.fhir.readers.schedule import frequency_of
from app.fhir.readers.strength import measured, strengths_of
from app.fhir.record import Record
from app.fhir.resources.medications import DrugFact, MedicationDispense, MedicationRequest
from app.terminology.drugs import Drug
from app.terminology.drugs.amounts import HOURS, DoseUnit
from app.terminology.drugs.strengths import Strength
from app.timeline.dosing import OTHER_REASON, Dosing, Step

_MOST_STEPS = 24
_MOST_REASONS = 8
_USUAL_TABLETS = (0.5, 1, 1.5, 2, 3, 4)


class _Dose(NamedTuple):
    mg: float | None = None
    parts: tuple[float, ...] = ()
    per_kg: bool = False
    hours: float | None = None
    """Set when the amount is the total over this time."""

    def times(self, factor: float) -> "_Dose":
        mg = None if self.mg is None else round(self.mg * factor, 6)
        return self._replace(mg=mg, parts=tuple(round(p * factor, 6) for p in self.parts))


def dosing_of(order: MedicationRequest, drug: Drug, record: Record) -> Dosing | None:
    steps = _steps(order, order.dosage_instruction, drug, record)
    if order.has_ended:
        # Such an order's last end is when it was stopped, which nobody knew when it was placed.
        last = max((step.ends_at for step in steps if step.ends_at), default=None)
        steps = [replace(s, ends_at=None) if last and s.ends_at == last else s for s in steps]
    reasons = _reasons(order, record) if order.reason_code else ()
    return _dosing(steps, reasons) if steps or reasons else None


def dosing_completed_by(
    dispense: MedicationDispense, order: MedicationRequest, drug: Drug, record: Record
) -> Dosing | None:
    """The order's dosing with its gaps filled from the dispense; None when that adds nothing."""
    if not dispense.dosage_instruction:
        return None
    ordered = dosing_of(order, drug, record) or Dosing()
    dispensed = _steps(dispense, dispense.dosage_instruction, drug, record)
    steps = ordered.steps or (Step(),) * len(dispensed)
    if len(steps) != len(dispensed):
        return None
    filled = list(map(_filled, steps, dispensed))
    return None if tuple(filled) == steps else _dosing(filled, ordered.reasons)


def _dosing(steps: Sequence[Step], reasons: tuple[str, ...]) -> Dosing:
    return Dosing(any(step.as_needed for step in steps), tuple(steps), reasons)


def _filled(step: Step, other: Step) -> Step:
    if step.mg is None and other.mg is not None:
        step = replace(step, mg=other.mg, parts=other.parts, per_kg=other.per_kg)
    if step.per_day is None and step.count is None:
        as_needed = step.as_needed or other.as_needed
        step = replace(step, per_day=other.per_day, count=other.count, as_needed=as_needed)
    return step


def _reasons(order: MedicationRequest, record: Record) -> tuple[str, ...]:
    reasons = set()
    for coded in filter(None, map(record.coded, each(order.reason_code)[:_MOST_REASONS])):
        in_words = "text:" + " ".join(coded.display.lower().split())[:80]
        reasons.add(coded.concept or (OTHER_REASON if coded.standard else in_words))
    return tuple(sorted(reasons))


def _steps(fact: DrugFact, dosages: Sequence[Dosage], drug: Drug, record: Record) -> list[Step]:
    if len(dosages) > _MOST_STEPS:
        return [Step()]
    return [
        _step(dosage, _phase(place, dosages), _Product(fact, drug, dosage, record), record)
        for place, dosage in enumerate(dosages)
    ]


def _phase(place: int, dosages: Sequence[Dosage]) -> int:
    """Instructions follow one another where they are numbered, or where each has a length."""
    if len(dosages) == 1:
        return 0
    repeats = [repeat_in(dosage.timing) for dosage in dosages]
    has_length = [bool(r.bounds_duration or r.count) for r in repeats]
    if not any(has_length) and all(r.when or r.time_of_day for r in repeats):
        return 0  # A morning and an evening dose, whatever their numbers.
    sequences = [dosage.sequence or 0 for dosage in dosages]
    if any(sequences):
        return sorted(set(sequences)).index(sequences[place])
    return sum(has_length[:place])


def _step(dosage: Dosage, phase: int, product: "_Product", record: Record) -> Step:
    frequency, repeat = frequency_of(dosage.timing), repeat_in(dosage.timing)
    dose, per_day = product.dose(), frequency.per_day
    if dose.hours is not None:
        per_day = per_day or 1.0
        dose = dose.times(24 / dose.hours / per_day)
    if (most := product.doses_a_day_within(dosage.max_dose_per_period, dose)) is not None:
        per_day = min(per_day or most, most)
    bounds, hours = repeat.bounds_period, _hours_in(repeat.bounds_duration)
    as_needed = dosage.as_needed_boolean or bool(dosage.as_needed_codeable_concept)
    return Step(
        mg=dose.mg,
        per_day=per_day,
        starts_at=record.earliest(bounds.start) if bounds else None,
        count=frequency.count,
        as_needed=as_needed or frequency.as_needed,
        per_kg=dose.per_kg,
        ends_at=record.dated(bounds.end).at if bounds and bounds.end else None,
        days=hours / 24 if hours else None,
        phase=phase,
        parts=dose.parts,
    )


def _hours_in(duration: Quantity | None) -> float | None:
    if duration is None:
        return None
    unit = HOURS.get(duration.code.lower()) or HOURS.get(duration.unit.lower())
    value = 1.0 if duration.value is None else duration.value
    return value * unit if unit and 1e-6 < value < 1e6 else None


class _Product(NamedTuple):
    fact: DrugFact
    drug: Drug
    dosage: Dosage
    record: Record

    def dose(self) -> _Dose:
        """The first amount that can be read, unless a later one tells its ingredients apart."""
        is_combination, first = len(self.drug.ingredients) > 1, _Dose()
        for amount, unit in self._amounts():
            dose = self._in_milligrams(amount, unit)
            if dose.parts or (dose.mg and not is_combination):
                return dose
            first = first if first.mg else dose
        return first

    def doses_a_day_within(self, cap: Ratio | None, dose: _Dose) -> float | None:
        if cap is None or not dose.mg:
            return None
        top, hours = measured(cap.numerator), _hours_in(cap.denominator)
        most = self._in_milligrams(*top) if top else _Dose()
        if not (most.mg and hours) or most.per_kg != dose.per_kg or hours > 24:
            return None
        if bool(most.parts) != bool(dose.parts):
            return None
        return max((most.parts or (most.mg,))[0] / (dose.parts or (dose.mg,))[0], 1) * 24 / hours

    def _amounts(self) -> Iterator[tuple[float, DoseUnit]]:
        # Epic sends the dose three ways: as calculated, as an amount to give, and as ordered.
        entries = sorted(each(self.dosage.dose_and_rate), key=_is_not_ordered)
        entries.append(self.dosage)
        doses = [entry.dose_quantity or _upper(entry.dose_range) for entry in entries]
        yield from filter(None, map(measured, doses))
        # Beside a dose, a rate only says how fast to give it.
        if not any(doses):
            yield from filter(None, map(_rate, entries))

    def _in_milligrams(self, amount: float, unit: DoseUnit) -> _Dose:
        count = len(self.drug.ingredients)
        stated = _Dose(amount if unit.kind == "mg" else None, (), unit.per_kg, unit.hours)
        if unit.kind == "mg" and (count == 1 or unit.per_kg):
            return stated.times(1)
        for strength in strengths_of(self.fact, self.drug, self.dosage, self.record):
            if portions := _portions(amount, unit, strength):
                parts = strength.mg if len(strength.mg) > 1 else ()
                return stated._replace(mg=sum(strength.mg), parts=parts).times(portions)
        return stated.times(1)


def _is_not_ordered(entry: DoseAndRate) -> bool:
    return "ordered" not in map(str.lower, wordings(entry.type))


def _upper(limits: Range | None) -> Quantity | None:
    if limits is None or limits.high is None or limits.high.unit or limits.high.code:
        return limits.high if limits else None
    return replace(limits.low or Quantity(), value=limits.high.value)


def _rate(entry: DoseAndRate) -> tuple[float, DoseUnit] | None:
    ratio = entry.rate_ratio or Ratio()
    rate = measured(entry.rate_quantity or _upper(entry.rate_range) or ratio.numerator)
    hours = (rate[1].hours or _hours_in(ratio.denominator)) if rate else None
    if rate is None or hours is None:
        return None
    return rate[0], DoseUnit(rate[1].kind, 1.0, rate[1].per_kg, hours)


def _portions(amount: float, unit: DoseUnit, strength: Strength) -> float | None:
    """How many times the strength an amount is."""
    if unit.kind != "mg":
        size = strength.in_ml if unit.kind == "mL" else strength.in_pieces
        return amount / size if size and size > 0 else None
    if len(strength.mg) == 1 or strength.in_ml:
        return None
    # A combination's dose may be the mass of one ingredient, or of all: see which fits the tablet.
    fitting = {round(amount / mg, 6) for mg in (*strength.mg, sum(strength.mg))}
    fitting &= set(_USUAL_TABLETS)
    return fitting.pop() if len(fitting) == 1 else None
