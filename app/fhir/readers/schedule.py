"""FHIR Timing to how often a dose may be given."""

from collections import Counter

from app.fhir.elements import Concept, Repeat, Timing, repeat_in, wordings
from app.terminology.drugs.amounts import HOURS
from app.terminology.drugs.frequencies import Frequency, frequency_in

# Unless tied to one meal, these recur at all three.
_AT_EVERY_MEAL = {"C", "AC", "PC"}


def frequency_of(timing: Timing | None) -> Frequency:
    """The most that the timing allows. `repeat` comes first; the code fills its gaps."""
    if timing is None:
        return Frequency()
    repeat, coded = repeat_in(timing), _coded(timing.code)
    count = _positive(repeat.count_max) or _positive(repeat.count) or coded.count
    per_day = _per_day(repeat, coded.per_day)
    if per_day is None and count is None and timing.event:
        count = float(len(timing.event))
        per_day = float(max(Counter(time.text[:10] for time in timing.event).values()))
    return Frequency(per_day, count, coded.as_needed)


def _positive(number: float | None) -> float | None:
    return number if number is not None and 1e-6 < number < 1e6 else None


def _coded(concept: Concept | None) -> Frequency:
    readings = list(map(frequency_in, wordings(concept)))
    understood = next((r for r in readings if r.per_day or r.count), Frequency())
    return Frequency(understood.per_day, understood.count, any(r.as_needed for r in readings))


def _per_day(repeat: Repeat, coded: float | None) -> float | None:
    times = _positive(repeat.frequency_max) or _positive(repeat.frequency)
    moments = len(repeat.time_of_day) or sum(3 if w in _AT_EVERY_MEAL else 1 for w in repeat.when)
    period, unit = _positive(repeat.period), HOURS.get(repeat.period_unit.lower())
    week_share = len(set(repeat.day_of_week)) / 7
    if period is None or unit is None:
        daily = coded or moments or (times or 1.0 if week_share else None)
        is_weekly = coded is not None and coded < 1
        return daily and (daily if is_weekly else daily * (week_share or 1))
    hours = period * unit
    if hours > 24 and week_share:
        return max((times or 0) * 24 / hours, week_share * (moments or 1) * 168 / max(hours, 168))
    doses = max(times or 1, moments if hours >= 24 else 0)
    return doses * 24 / hours * (week_share or 1)
