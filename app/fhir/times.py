"""FHIR dates and times, which may lack a zone or give only a day, month or year."""

import re
from datetime import UTC, datetime, timedelta, tzinfo

_FORMAT = re.compile(
    r"\d{4}(?:-(?P<month>\d\d)(?:-(?P<day>\d\d)"
    r"(?P<clock>[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,30})?)?(?:Z|[+-]\d\d:?\d\d)?)?)?)?",
    re.ASCII,
)
# Sources write years such as 0001 and 9999 for "never"; this keeps arithmetic on them in range.
_FIRST_YEAR, _LAST_YEAR = 1800, 9000
_LAST_PLACEHOLDER_YEAR = 1900


class FhirTime:
    """A FHIR date or time, which may be as coarse as a year and may lack a zone."""

    __slots__ = ("_first", "_instant", "_next", "text", "vague")

    def __init__(self, text: str) -> None:
        if (match := _FORMAT.fullmatch(text)) is None:
            raise ValueError("Expected a date such as 2024-03-01 or 2024-03-01T08:30:00Z")
        self.text = text
        self.vague = match["clock"] is None
        whole = f"{text}-01-01"[:10] if self.vague else text.replace(":59:60", ":59:59")
        try:
            first = datetime.fromisoformat(whole)
        except ValueError:
            raise ValueError("There is no such date or time") from None
        if not _FIRST_YEAR <= first.year <= _LAST_YEAR:
            first = first.replace(min(max(first.year, _FIRST_YEAR), _LAST_YEAR), 1, 1)
        self._first = first
        self._next = _next_period(first, match) if self.vague else None
        self._instant = first.timestamp() if first.tzinfo else None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, FhirTime) and other.text == self.text

    def __hash__(self) -> int:
        return hash(self.text)

    @property
    def is_placeholder(self) -> bool:
        """Such as 0001-01-01, 1900-01-01 and 1970-01-01, which systems write for "no date"."""
        is_epoch = self._instant == 0 or self.text.startswith("1970-01-01")
        return is_epoch or self._first.year <= _LAST_PLACEHOLDER_YEAR

    def earliest(self, zone: tzinfo = UTC) -> float:
        if self._instant is not None:
            return self._instant
        return self._first.replace(tzinfo=zone).timestamp()

    def latest(self, zone: tzinfo = UTC) -> float:
        """The end of the period it names, which is when a fact so dated was surely known."""
        if self._instant is not None:
            return self._instant
        last = self._next or self._first
        # A wall-clock time occurs twice on the night the clocks go back.
        return max(last.replace(tzinfo=zone, fold=fold).timestamp() for fold in (0, 1))


def real(time: FhirTime | None) -> FhirTime | None:
    return None if time is None or time.is_placeholder else time


def _next_period(first: datetime, stated: re.Match[str]) -> datetime:
    if stated["day"]:
        return first + timedelta(days=1)
    if stated["month"]:
        return (first + timedelta(days=31)).replace(day=1)
    return first.replace(year=first.year + 1)
