"""What an Observation or a DiagnosticReport that could not be decoded may have been about."""

from typing import Any

from app.errors import InvalidInput
from app.fhir.decoding import Json, decode, decode_any, encode
from app.fhir.elements import Concept
from app.site import Site
from app.terminology.measurements import measurements


def measurements_in(json: Json, site: Site) -> set[str]:
    """The concepts that it may hold a result of: all of them, when a code cannot be read."""
    try:
        return _of_resource(decode_any(json, ""), site)
    except InvalidInput:
        return set(measurements())


def _of_resource(resource: dict[str, Any], site: Site) -> set[str]:
    found: set[str] = set()
    if resource.get("resourceType") == "Observation":
        found.update(_of_code(part, site) for part in (resource, *_parts(resource, "component")))
    for inner in (*_parts(resource, "contained"), *_parts(resource, "members")):
        found |= _of_resource(inner, site)
    return found - {""}


def _parts(resource: dict[str, Any], field: str) -> list[dict[str, Any]]:
    return decode(encode(resource.get(field) or []), list[dict[str, Any]], field)


def _of_code(part: dict[str, Any], site: Site) -> str:
    code = decode(encode(part.get("code")), Concept, "code")
    if (coded := site.codes.resolve(code.coding, code.text)) is None:
        raise InvalidInput("code: it has neither a code nor a name")
    return coded.measurement
