"""Whose records lack something, because a feed's write was refused."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from app.errors import InvalidInput
from app.fhir.decoding import check_nesting, decode, decode_any, encode, intended_type
from app.fhir.entries import Entry
from app.fhir.envelopes import BundleEntry, RawEntry
from app.fhir.parsing import EntryParser, ParsedBatch
from app.fhir.payloads import is_ndjson, without_byte_order_mark
from app.fhir.references import digest
from app.fhir.resources import Fact
from app.fhir.resources.base import target_of
from app.fhir.salvage import salvage
from app.fhir.unreadable import measurements_in
from app.site import Site

UNKNOWN_TYPE = ""
_RESULT_TYPES = ("Observation", "DiagnosticReport")
_SAFETY_TYPES = (
    "AllergyIntolerance", "MedicationRequest", "MedicationStatement", "Condition", "Procedure",
    *_RESULT_TYPES, UNKNOWN_TYPE,
)  # fmt: skip


@dataclass(frozen=True, slots=True)
class SentResource:
    """A resource in a refused body that a safety check may have needed."""

    resource_type: str
    owner: str
    """Empty when it names no patient that can be read."""
    entry: Entry
    """If it is malformed, this holds only its id and its version."""
    is_malformed: bool


def sent_in(body: bytes, parsed: ParsedBatch, sent_to_id: str = "") -> list[SentResource]:
    """Reads the body again, forgivingly. `parsed` is empty, and gives the parser its settings."""
    found = [each for document in _documents(body) for each in _resources(document, {})]
    if sent_to_id and len(found) == 1:
        found[0][0].setdefault("id", sent_to_id)
    raws = [_raw(number, *each) for number, each in enumerate(found)]
    wanted = {raw.position for raw in raws if _may_matter(raw, parsed.site)}
    parser = EntryParser(parsed)
    parser.take(raws)
    malformed = wanted - {entry.position for entry in parsed.entries} - parsed.existing_at.keys()
    parser.take(_identity_of(raws[number], found[number][0]) for number in sorted(malformed))
    return [
        SentResource(raws[e.position].resource_type, _owner(e), e, e.position in malformed)
        for e in parsed.entries
        if e.position in wanted and (e.position in malformed or not e.about_nobody)
    ]


def _documents(body: bytes) -> Iterator[object]:
    body = without_byte_order_mark(body)
    first_line, _, rest = body.lstrip().partition(b"\n")
    for json in body.split(b"\n") if is_ndjson(first_line, rest) else [body]:
        with suppress(InvalidInput):
            check_nesting(json, "")
            yield decode_any(json, "")


def _resources(value: object, entry: dict[str, Any]) -> Iterator[tuple[dict[str, Any], object]]:
    """Each resource with the Bundle entry that it came in, whatever is wrong around it."""
    if isinstance(value, dict) and isinstance(entries := value.get("entry"), list):
        for inner in entries:
            if isinstance(inner, dict):
                yield from _resources(inner.get("resource"), inner)
    elif isinstance(value, dict):
        yield value, {name: entry[name] for name in ("fullUrl", "request") if name in entry}


def _raw(position: int, fields: dict[str, Any], entry: object) -> RawEntry:
    name = fields.get("resourceType")
    resource_type = intended_type(name) if isinstance(name, str) else UNKNOWN_TYPE
    raw = RawEntry("", position, resource_type, encode(fields))
    if resource_type != name:
        return raw
    with suppress(InvalidInput):
        raw.entry = decode(encode(entry), BundleEntry, "")
    return raw


def _may_matter(raw: RawEntry, site: Site) -> bool:
    if raw.resource_type in _RESULT_TYPES:
        fields = decode_any(raw.json or "{}", "") | {"resourceType": raw.resource_type}
        return bool(measurements_in(encode(fields), site))
    return raw.resource_type in _SAFETY_TYPES


def _identity_of(raw: RawEntry, fields: dict[str, Any]) -> RawEntry:
    """A void resource with the same id, version and patient. Being void, it needs no more."""
    resource_type = raw.resource_type or "Condition"
    patient = fields.get("subject") or fields.get("patient")
    void = {"status": "entered-in-error", "verificationStatus": "entered-in-error"}
    kept = {"id": fields.get("id"), "meta": fields.get("meta"), "subject": patient}
    kept |= {"patient": patient, "identifier": [{"value": digest(encode(fields))}]}
    stub = replace(raw, resource_type=resource_type, json=encode(kept | void))
    return salvage(stub) or stub


def _owner(entry: Entry) -> str:
    """A DiagnosticReport has no `owner` without its results."""
    name = target_of(entry.resource.subject) if isinstance(entry.resource, Fact) else ""
    return name if name.startswith(("Patient/", "Patient?")) else ""
