"""FHIR Timing to how often a dose may be given. Of fields that disagree, the larger counts."""

import math
import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence

from msgspec.structs import replace

from app.fhir.elements import Quantity, Repeat, Timing, repeat_in, wordings
from app.fhir.times import FhirTime
from app.terminology.drugs.amounts import HOURS
from app.terminology.drugs.frequencies import (
    MEALS_A_DAY,
    WEEKDAYS,
    Frequency,
    frequency_in,
    recurring,
)
from app.timeline.clock import HOUR

UNSTATED = Frequency()

_AT_MEALS = {"C", "AC", "PC"}
_PART_OF_DAY = {
    **dict.fromkeys(("MORN", "WAKE", "CM", "ACM", "PCM"), "morning"),
    **dict.fromkeys(("NOON", "CD", "ACD", "PCD"), "noon"),
    "AFT": "afternoon",
    **dict.fromkeys(("EVE", "CV", "ACV", "PCV"), "evening"),
    **dict.fromkeys(("NIGHT", "HS", "PHS"), "night"),
}
_TIME = re.compile(r"([01]?\d|2[0-4]):([0-5]\d)")


def frequency_of(timing: Timing | None, written: Frequency, days: float | None) -> Frequency:
    """The most that the timing and the `written` directions allow, over a course of `days`."""
    if timing is None:
        return written
    repeat, coded = repeat_in(timing), _coded(timing)
    is_told = bool(coded.per_day or written.per_day)
    weekdays = _weekdays(repeat)
    if weekdays and coded.per_day and coded.per_day >= 1 and not coded.weekdays:
        on_those_days = recurring(coded.per_day, 24, weekdays)
        coded = replace(on_those_days, count=coded.count, as_needed=coded.as_needed)
    structured = _repeating(repeat, weekdays, is_told)
    count = _largest(repeat.count, repeat.count_max, coded.count)
    busiest = _most_in_a_day(timing.event) if timing.event else 0
    if busiest and not (structured.per_day or coded.per_day):
        structured, count = recurring(busiest, 24), max(count or 0, len(timing.event))
    elif busiest > max(math.ceil(r.worst_day or r.per_day or 1) for r in (structured, coded)):
        structured = replace(recurring(busiest, 24), doubtful=structured.doubtful)
        count = count and max(count, len(timing.event))
    if structured.per_day or coded.is_stated or count:
        # Words may ask for more than the fields do, but not for less.
        written = replace(written, count=None, as_needed=False, days=None)
    # A period with no frequency means once, unless a code that was not read says otherwise.
    leans_on_code = timing.code is not None and repeat.frequency is None and not count
    code_is_unread = not (coded.is_stated or coded.as_needed or written.per_day)
    rate = _most_frequent([structured, coded, written])
    frequency = replace(
        rate,
        count=count or written.count,
        as_needed=coded.as_needed or written.as_needed,
        days=coded.days or written.days,
        continuous=coded.continuous or written.continuous,
        doubtful=structured.doubtful
        or written.doubtful
        or bool(rate.per_day and (coded.doubtful or (leans_on_code and code_is_unread))),
    )
    return _with_count_checked(frequency, repeat, is_told, days)


def hours_in(duration: Quantity | None) -> float | None:
    if duration is None:
        return None
    unit = HOURS.get(duration.code.lower()) or HOURS.get(duration.unit.lower())
    value = _largest(1.0 if duration.value is None else duration.value)
    return value * unit if unit and value else None


def hours_of_each(repeat: Repeat) -> float | None:
    """How long one dose runs for."""
    duration = _largest(repeat.duration, repeat.duration_max)
    return hours_in(Quantity(value=duration, code=repeat.duration_unit)) if duration else None


def _is_usable(number: float | None) -> bool:
    return number is not None and 1e-6 < number < 1e6


def _largest(*numbers: float | None) -> float | None:
    """None if any that is given cannot be used, since that one may have been the largest."""
    given = [number for number in numbers if number is not None]
    return max(given) if given and all(map(_is_usable, given)) else None


def _most_in_a_day(events: Sequence[FhirTime]) -> int:
    """On one date, or across midnight. A daily dose that comes an hour early is still one."""
    times = sorted(time.earliest() for time in events)
    in_a_row = (bisect_left(times, time + 23 * HOUR) - n for n, time in enumerate(times))
    return max((*in_a_row, *Counter(time.text[:10] for time in events).values()), default=0)


def _coded(timing: Timing) -> Frequency:
    readings = [*map(frequency_in, wordings(timing.code)[:16]), *timing.extracted]
    if len(readings) < 2:
        return readings[0] if readings else UNSTATED
    rate = _most_frequent(readings)
    return replace(
        rate,
        count=rate.count if rate.per_day else _largest(*(r.count for r in readings)),
        as_needed=any(r.as_needed for r in readings),
        continuous=any(r.continuous for r in readings),
        doubtful=any(r.doubtful for r in readings),
    )


def _most_frequent(readings: Sequence[Frequency]) -> Frequency:
    rates = [reading for reading in readings if reading.per_day]
    if len(rates) < 2:
        return rates[0] if rates else UNSTATED
    most = max(rates, key=lambda rate: rate.per_day or 0)
    # Three doses on each Monday are fewer in a week than one a day, and more on the day.
    worst = max(rate.worst_day or math.ceil((rate.per_day or 0) - 1e-9) for rate in rates)
    is_uneven = worst > (most.worst_day or math.ceil(most.per_day or 0))
    return replace(most, worst_day=worst, least_hours=24 / worst) if is_uneven else most


def _weekdays(repeat: Repeat) -> set[int]:
    """Empty for every day, which is also the most that a day that cannot be read could mean."""
    names = {name[:3].lower() for name in repeat.day_of_week}
    return set(map(WEEKDAYS.index, names)) if names <= set(WEEKDAYS) else set()


def _repeating(repeat: Repeat, weekdays: set[int], is_told: bool) -> Frequency:
    """`is_told` says that a code or the words give a frequency, so none need be inferred."""
    frequencies = [n for n in (repeat.frequency, repeat.frequency_max) if n is not None]
    periods = [n for n in (repeat.period, repeat.period_max) if n is not None]
    unit = HOURS.get(repeat.period_unit.lower())
    is_sound = all(map(_is_usable, frequencies + periods)) and all(n >= 1 for n in frequencies)
    times = max(frequencies, default=1.0)
    moments, is_vague = _moments(repeat, has_frequency=bool(frequencies) or is_told)
    stamps = [_TIME.match(time) for time in repeat.time_of_day]
    clock = {int(m[1]) % 24 + int(m[2]) / 60 for m in stamps if m}
    moments = max(moments, len(clock) + stamps.count(None))
    if is_sound and repeat.period and unit:
        rate = recurring(times, min(periods) * unit, weekdays, moments, clock)
    elif (moments or repeat.day_of_week) and not (is_told and not moments):
        rate = recurring(times if is_sound else 1, 24, weekdays, moments, clock)
        is_vague |= not is_told and (not is_sound or bool(periods))
    else:
        is_broken = not is_sound or times > 1 or bool(periods or repeat.period_unit)
        return Frequency(doubtful=is_broken and not is_told)
    return replace(rate, doubtful=True) if is_vague else rate


def _moments(repeat: Repeat, has_frequency: bool) -> tuple[int, bool]:
    """How many doses a day `when` calls for, and whether it may mean more."""
    if not repeat.when:
        return 0, False
    codes = {code.upper() for code in repeat.when}
    meals, named = codes & _AT_MEALS, codes - _AT_MEALS
    parts = {_PART_OF_DAY.get(code.partition(".")[0], code) for code in named}
    if has_frequency:
        # "With food" then says how to take each dose, and is no dose of its own.
        return len(parts), bool(meals) and "night" in parts and repeat.frequency == 1
    return len(named) + MEALS_A_DAY * len(meals), not parts <= set(_PART_OF_DAY.values())


def _with_count_checked(
    frequency: Frequency, repeat: Repeat, is_told: bool, days: float | None
) -> Frequency:
    """A count may make a day's doses fewer. It is not believed against the rest of the timing."""
    count, per_day = frequency.count, frequency.per_day
    if not (count and per_day) or count > max(per_day, 1):
        return frequency
    if frequency.as_needed and count > 1:
        return frequency
    outlasts = days is not None and days > max(count / per_day, 1) + 1
    if count > 1:
        return replace(frequency, doubtful=True) if outlasts else frequency
    if outlasts or (per_day > 1 and repeat.count is None and repeat.period):
        return replace(frequency, count=None)
    if per_day > 1 and days is None and (is_told or (repeat.frequency or 1) > 1):
        return replace(frequency, doubtful=True)
    return frequency
