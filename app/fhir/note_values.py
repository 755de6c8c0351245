"""The numbers that a site's patterns find in a progress note."""

import re
from collections.abc import Iterator

from app.site import Site
from app.site.nicu import DEFAULT_NOTE_PATTERNS, NoteField
from app.terminology.codes import concept_unit

LONGEST_NOTE = 100_000
# A pattern sees one window at a time, so its backtracking cannot grow with the note.
_WINDOW, _STEP, _LOOKAHEAD = 600, 400, 20
_NUMBER = re.compile(r"\d{0,5}[.,]?\d{1,4}", re.ASCII)
_THOUSANDS = re.compile(r"[1-9]\d?,\d{3}")


def extract_values(note: str, site: Site) -> dict[NoteField, float]:
    """Each field's first readable mention."""
    lines = note[:LONGEST_NOTE].removeprefix("\ufeff").splitlines()
    text = "\n".join(" ".join(line.split()) for line in lines)
    values = {}
    for field, pattern in (DEFAULT_NOTE_PATTERNS | site.profile.nicu.note_patterns).items():
        found = (_value(match, field, site) for match in _matches(pattern, text))
        if (value := next((v for v in found if v is not None), None)) is not None:
            values[field] = value
    return values


def _matches(pattern: str, text: str) -> Iterator[re.Match[str]]:
    compiled = re.compile(pattern, re.IGNORECASE | re.MULTILINE)
    for start in range(0, len(text) if pattern else 0, _STEP):
        end = start + _WINDOW
        for match in compiled.finditer(text, start, end):
            # One that touches the window's edge may be cut short; the next window has it whole.
            if match.end() <= end - _LOOKAHEAD:
                yield match


def _value(match: re.Match[str], field: NoteField, site: Site) -> float | None:
    parts = {name: text for name, text in match.groupdict().items() if text}
    if "no" in parts or "yes" in parts:
        return float("no" not in parts)
    number, target = parts.get("value", ""), concept_unit(field)
    if not _NUMBER.fullmatch(number):
        return None
    unit = parts.get("unit", target)
    is_thousands = _THOUSANDS.fullmatch(number) and unit.lower() not in ("kg", "l/min", "lpm")
    value = float(number.replace(",", "" if is_thousands else "."))
    if (days := parts.get("days", "")) in tuple("123456"):
        value += int(days) / 7
    return site.units.convert(value, [unit], field, target)
