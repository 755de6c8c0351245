"""The times of day that an order names, which tell a morning dose from an equal one at night."""

import re
from collections.abc import Iterable

from app.fhir.elements import Dosage, Timing, repeat_in, wordings

_MOST_TIMES, _LONGEST_TEXT = 24, 300
# Plain words, and the codes of FHIR's event timing.
_WORDING = re.compile(
    r"\b(?:(?P<morning>morning|breakfast|q?am|morn|wake|[ap]?cm)"
    r"|(?P<midday>noon|lunch|afternoon|aft)"
    r"|(?P<evening>evening|dinner|supper|q?pm|eve|[ap]?cv)"
    r"|(?P<night>bedtime|night|nightly|q?hs))\b",
    re.IGNORECASE,
)
_CLOCK = re.compile(r"\d\d:\d\d")


def times_of_day(dosages: Iterable[Dosage]) -> tuple[str, ...]:
    times: set[str] = set()
    for dosage in dosages:
        timing = dosage.timing or Timing()
        read = [*timing.extracted, *([dosage.extracted.frequency] if dosage.extracted else [])]
        repeat, written = repeat_in(timing), [time for each in read for time in each.times_of_day]
        times.update(
            at[0] for time in (*repeat.time_of_day, *written) if (at := _CLOCK.match(time))
        )
        for text in (*repeat.when, *wordings(timing.code), *written):
            times.update(word.lastgroup or "" for word in _WORDING.finditer(text[:_LONGEST_TEXT]))
    return tuple(sorted(times)[:_MOST_TIMES])
