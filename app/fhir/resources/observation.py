"""Results and vital signs."""

import re
from typing import Literal

from app.fhir.elements import Concept, Concepts, Element, Period, Quantity, Range
from app.fhir.resources.base import Fact
from app.fhir.times import FhirTime
from app.site import Site

NUMBER_IN_TEXT = re.compile(
    r"(?:(?P<comparator>[<>]=?|[≤≥])\s?)?"
    r"(?P<number>[-+]?(?:\d{1,8}(?:[.,]\d{1,9})?|\.\d{1,9}))"
    # A date or a blood pressure is not a number with the unit "/12".
    r"(?:\s?(?P<unit>(?:(?<=\s)10[*^]\d|(?!/\d)[^\s\d.,:@-])[^\s@]{0,19}(?: m[2²])?))?"
)
_LONGEST_BARE_UNIT = 4
_QUALITATIVE = frozenset(
    {"positive", "negative", "pos", "neg", "detected", "not detected", "reactive", "nonreactive"}
    | {"normal", "abnormal", "trace", "yes", "no", "present", "absent", "none"}
)


class Measurement(Element):
    code: Concept | None = None
    value_quantity: Quantity | None = None
    value_integer: int | None = None
    value_boolean: bool | None = None
    value_string: str = ""
    value_codeable_concept: Concept | None = None
    interpretation: Concepts | None = None
    reference_range: list[Range] = []


class Observation(Fact):
    may_use_shared = False

    status: Literal[
        "", "registered", "preliminary", "final", "amended", "corrected", "cancelled",
        "entered-in-error", "unknown",
    ] = ""  # fmt: skip
    effective_date_time: FhirTime | None = None
    effective_instant: FhirTime | None = None
    effective_period: Period | None = None
    issued: FhirTime | None = None
    component: list[Measurement] = []
    # The fields of a Measurement again: a struct can have only one base with fields.
    code: Concept | None = None
    value_quantity: Quantity | None = None
    value_integer: int | None = None
    value_boolean: bool | None = None
    value_string: str = ""
    value_codeable_concept: Concept | None = None
    interpretation: Concepts | None = None
    reference_range: list[Range] = []

    def measurements(self) -> list["Observation | Measurement"]:
        return [self, *self.component]

    def missing_field(self) -> str | None:
        return "code" if self.code is None else None

    def drop_free_text(self, site: Site) -> None:
        super().drop_free_text(site)
        for measurement in self.measurements():
            if text := " ".join(measurement.value_string.split()):
                is_result = _is_number(text, site) or text.lower() in _QUALITATIVE
                measurement.value_string = text if is_result else ""
            if (answer := measurement.value_codeable_concept) is not None:
                answer.text = answer.text if answer.text.lower() in _QUALITATIVE else ""


def _is_number(text: str, site: Site) -> bool:
    """The word after a number must look like a unit, since it could also be a street."""
    if (match := NUMBER_IN_TEXT.fullmatch(text)) is None:
        return False
    unit = match["unit"] or ""
    return len(unit) <= _LONGEST_BARE_UNIT or "/" in unit or site.units.knows(unit)
