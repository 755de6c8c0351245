"""What an Observation or a DiagnosticReport that could not be decoded may have been about."""

from typing import Any

from app.errors import InvalidInput
from app.fhir.decoding import Json, decode, decode_any, encode
from app.fhir.elements import Concept
from app.site import Site
from app.terminology.measurements import measurements
from app.timeline.coding import Coding


def measurements_in(json: Json, site: Site) -> set[str]:
    """The concepts that it may hold a result of: all of them, when a code cannot be read."""
    codes = measurement_codes_in(json, site)
    return set(measurements() if codes is None else codes)


def measurement_codes_in(json: Json, site: Site) -> dict[str, Concept] | None:
    """The code of each test in it that a rule reads, by concept. None when one cannot be read."""
    try:
        return _of_resource(decode_any(json, ""), site)
    except InvalidInput:
        return None


def _of_resource(resource: dict[str, Any], site: Site) -> dict[str, Concept]:
    found: dict[str, Concept] = {}
    if resource.get("resourceType") == "Observation":
        found.update(_of_code(part, site) for part in (resource, *_parts(resource, "component")))
    for inner in (*_parts(resource, "contained"), *_parts(resource, "members")):
        found |= _of_resource(inner, site)
    return {concept: code for concept, code in found.items() if concept}


def _parts(resource: dict[str, Any], field: str) -> list[dict[str, Any]]:
    return decode(encode(resource.get(field) or []), list[dict[str, Any]], field)


def _of_code(part: dict[str, Any], site: Site) -> tuple[str, Concept]:
    try:
        code, is_whole = decode(encode(part.get("code")), Concept, "code"), True
    except InvalidInput:
        code, is_whole = _readable_part_of(part.get("code")), False
    coded = site.codes.resolve(code.coding, code.text)
    # What was lost may have been all that named a known test.
    if coded is None or not (is_whole or coded.measurement or coded.standard):
        raise InvalidInput("code: it does not say which test this is")
    return coded.measurement, code


def _readable_part_of(code: object) -> Concept:
    codings = code.get("coding") if isinstance(code, dict) else None
    return Concept(
        coding=tuple(
            Coding(*(_text(coding, field) for field in ("system", "code", "display")))
            for coding in (codings if isinstance(codings, list) else [codings])
        ),
        text=_text(code, "text"),
    )


def _text(element: object, field: str) -> str:
    value = element.get(field) if isinstance(element, dict) else None
    return value if isinstance(value, str) else ""
