"""The `[nicu]` section of a site profile."""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator

from app.site.fields import Section

NoteField = Literal[
    "weight",
    "birth_weight",
    "gestational_age_at_birth",
    "oral_intake",
    "tube_intake",
    "apnea_bradycardia",
    "oxygen_flow",
    "ventilator",
    "on_caffeine",
    "on_infusion",
]


def _checked(pattern: str) -> str:
    try:
        groups = re.compile(pattern).groupindex
    except re.error as error:
        raise ValueError(f"not a regular expression: {error}") from None
    if pattern and not groups.keys() & {"value", "yes", "no"}:
        raise ValueError("the pattern needs a group named value, yes or no, as in (?P<value>...)")
    return pattern


_Pattern = Annotated[str, AfterValidator(_checked)]


def _after(label: str, answer: str) -> str:
    """A label that opens a line or a clause: "Birth weight" is then not read as "weight"."""
    return (
        rf"(?:^|[;|,.] ) ?(?:[-*] )?(?:{label})(?: \((?:last |past )?24 ?h\w*\))? ?[:=] ?{answer}"
    )


_NUMBER = r"(?P<value>\d+(?:[.,]\d+)?)(?![.,]?\d)"
_MASS = rf"{_NUMBER} ?(?P<unit>kg|grams?|gm?)\b"
# A volume per kilogram, per hour or per feed is not the day's total.
_VOLUME = rf"(?:{_NUMBER} ?(?P<unit>ml|cc)\b(?:/day)?(?! ?(?:/|per|q\d|every|x))|(?P<no>none)\b)"
_YES_OR_NO = r"(?:(?P<yes>yes|on)|(?P<no>no|none|off))\b"

DEFAULT_NOTE_PATTERNS: dict[NoteField, str] = {
    "weight": _after("(?:current |today's )?(?:weight|wt)", _MASS),
    "birth_weight": _after("birth ?(?:weight|wt)|bw", _MASS),
    "gestational_age_at_birth": _after(
        "(?:gestational age|ga) at birth|birth ga",
        r"(?P<value>\d\d(?:\.\d+)?)(?!\d)(?: ?w(?:eeks|ks?)?,?)?"
        r"(?:(?: ?\+ ?| ?(?:and )?(?=\d ?(?:d|/7)))(?P<days>[0-6])(?!\d))?",
    ),
    "oral_intake": _after("(?:oral|po) (?:feeds?|intake)|po", _VOLUME),
    "tube_intake": _after("(?:tube|gavage|ng|og) (?:feeds?|intake)|gavage", _VOLUME),
    "apnea_bradycardia": _after(
        "(?:a&b'?s?|a/b|apnea(?:/| and )bradycardia)(?: events)?",
        r"(?:(?P<value>\d+)|(?P<no>none))\b",
    ),
    "oxygen_flow": _after(
        "oxygen|o2", rf"(?:{_NUMBER} ?(?P<unit>m?l/min|lpm)\b|(?P<no>room air|ra|none|off)\b)"
    ),
    "ventilator": _after("ventilator|vent", _YES_OR_NO),
    "on_caffeine": _after("caffeine", _YES_OR_NO),
    "on_infusion": _after("infusions?|infused medications?|drips", _YES_OR_NO),
}


class NicuSettings(Section):
    """`[nicu]`: which units are neonatal, and how numbers are read from their notes."""

    units: tuple[str, ...] = (
        "NICU",
        "neonatal",
        "neonatology",
        "newborn intensive care",
        "intensive care nursery",
        "special care nursery",
    )
    """Words or phrases, any of which marks a unit's name as neonatal intensive care."""
    note_patterns: dict[NoteField, _Pattern] = {}
    """Each replaces the default pattern of its field; an empty one turns the field off."""
