"""Reading the result of one FHIR query, and telling "there is none" from "we do not know"."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from app.cds.queries import QUERY_FOR_TYPE, MissingPrefetch, PrefetchQuery
from app.errors import InvalidInput, TooLarge
from app.fhir.decoding import Json, decode, type_of
from app.fhir.elements import Concept, Element
from app.fhir.envelopes import EntryError, RawEntry, read_bundle, unpack
from app.fhir.parsing import EntryParser, ParsedBatch
from app.fhir.resources import RESOURCE_TYPES
from app.fhir.salvage import results_without_values, salvage
from app.fhir.unreadable import measurements_in
from app.site import Site
from app.storage.identity import patient_key
from app.timeline.coding import Coding

FAILED = "the query failed"
NOT_WHOLE = "the server says that the result is not whole"
NOT_VALID = "some were not valid FHIR"

# The issue types with which a search is still whole, unless their severity says otherwise.
_HARMLESS_ISSUES = ("informational", "not-found", "processing", "value", "code-invalid")
_WITHHOLDING_LABELS = ("REDACTED", "MASKED", "SUBSETTED")
# Epic adds this to most searches, so it is a reason for doubt only when nothing was found.
_EPIC_MAY_BE_PARTIAL = "4119"
# What a search may bring along, and Wardcast does not read.
_COMPANIONS = (
    "Provenance", "Practitioner", "PractitionerRole", "Organization", "RelatedPerson", "Specimen",
    "Substance", "Device", "EpisodeOfCare", "ValueSet", "CodeSystem",
)  # fmt: skip
_READ_WITH = {"Medication": "MedicationRequest", "DiagnosticReport": "Observation"}


class _Issue(Element):
    severity: str = ""
    code: str = ""
    details: Concept | None = None


class _Outcome(Element):
    issue: list[_Issue] = []


class _Search(Element):
    mode: str = ""


class _Match(Element):
    search: _Search | None = None


class _Labels(Element):
    security: list[Coding] = []
    tag: list[Coding] = []


class _Totals(Element):
    meta: _Labels | None = None
    total: int = 0
    entry: list[_Match] = []


@dataclass
class QueryResult:
    """The resources that a query gave, and whether they are all of them."""

    entries: list[RawEntry] = field(default_factory=list)
    search: str = ""
    """The Bundle's `self` link."""
    next_url: str = ""
    failure: str = ""
    """Why there may be more than `entries` and the pages that follow."""
    total: int = 0
    """How many matches the server counted, on all pages."""
    matches: int = 0
    errors: list[str] = field(default_factory=list)
    """Where it was not valid FHIR, for whoever must mend that."""

    @property
    def searched_type(self) -> str:
        return self.search.partition("?")[0].rstrip("/").rpartition("/")[2]

    @property
    def types(self) -> set[str]:
        return {entry.resource_type for entry in self.entries}

    @property
    def has_stray_types(self) -> bool:
        """A resource that is not read may be a misspelt or an older form of one that is."""
        return bool(self.types.difference(RESOURCE_TYPES, _COMPANIONS))


def open_result(json: Json, place: str) -> QueryResult:
    try:
        return _opened(json, place)
    except TooLarge:
        raise
    except InvalidInput as error:
        return QueryResult(failure="the result was not valid FHIR", errors=[str(error)])


def _opened(json: Json, place: str) -> QueryResult:
    resource_type = type_of(json, place)
    if resource_type == "OperationOutcome":
        return QueryResult(failure=FAILED)
    if resource_type != "Bundle":
        return QueryResult([RawEntry(place, 0, resource_type, json)], matches=1)
    bundle = read_bundle(json, place)
    result = QueryResult(next_url=bundle.next_url)
    for link in bundle.link:
        if link.relation == "self":
            result.search = link.url
    modes: dict[int, str] = {}
    try:
        totals = decode(json, _Totals, place)
        result.total, modes = (
            totals.total,
            {n: e.search.mode for n, e in enumerate(totals.entry) if e.search},
        )
        labels = [*totals.meta.security, *totals.meta.tag] if totals.meta else []
        if any(label.code in _WITHHOLDING_LABELS for label in labels):
            result.failure = NOT_WHOLE
    except InvalidInput:
        result.failure = NOT_VALID
    outcomes = []
    for entry in unpack(bundle, place):
        if isinstance(entry, EntryError) or entry.json is None:
            result.failure = NOT_VALID
            result.errors += [entry.message] if isinstance(entry, EntryError) else []
        elif entry.resource_type == "OperationOutcome":
            outcomes.append(entry.json)
        else:
            result.entries.append(entry)
            is_included = modes.get(entry.position) == "include"
            result.matches += not (is_included or entry.resource_type == "Medication")
    for outcome in outcomes:
        result.failure = _failure_in(outcome, result.matches) or result.failure
    return result


def _failure_in(outcome: Json, matches: int) -> str:
    try:
        issues = decode(outcome, _Outcome, "").issue
    except InvalidInput:
        return FAILED
    if any(issue.severity not in ("warning", "information") for issue in issues):
        return FAILED
    if any(issue.code not in _HARMLESS_ISSUES for issue in issues):
        return NOT_WHOLE
    codes = {coding.code for issue in issues if issue.details for coding in issue.details.coding}
    return NOT_WHOLE if _EPIC_MAY_BE_PARTIAL in codes and not matches else ""


def take_entries(entries: Iterable[RawEntry], into: ParsedBatch) -> list[RawEntry]:
    """Parses the entries, and what can be read of malformed ones. Returns those that are lost.

    Each entry of `into` then has its position among `entries`.
    """
    numbered = [replace(entry, position=number) for number, entry in enumerate(entries)]
    parser, taken, before = EntryParser(into), len(into.entries), len(into.problems)
    parser.take(numbered)
    malformed = {p.position: salvage(numbered[p.position]) for p in into.problems[before:]}
    before = len(into.problems)
    parser.take(filter(None, malformed.values()))
    lost = {position for position, kept in malformed.items() if kept is None}
    lost.update(problem.position for problem in into.problems[before:])
    if not into.unsigned:
        lost.update(entry.position for entry in into.entries[taken:] if entry.about_nobody)
    return [numbered[position] for position in sorted(lost)]


def take_found(
    entries: Iterable[RawEntry], into: ParsedBatch, patient_id: str
) -> list[MissingPrefetch]:
    """Parses what a query found. A lost resource that no safety check reads leaves no gap."""
    lost, stand_ins = [], []
    for entry in take_entries(entries, into):
        is_result = entry.resource_type in ("Observation", "DiagnosticReport")
        if is_result and (
            results := results_without_values(entry, patient_key(patient_id), into.site)
        ):
            stand_ins += results
        else:
            lost.append(entry)
    lost += take_entries(stand_ins, into)
    queries = (query_of(entry.resource_type, entry.json, into.site) for entry in lost)
    return [MissingPrefetch(query, NOT_VALID) for query in dict.fromkeys(queries) if query]


def query_of(resource_type: str, json: Json | None, site: Site) -> PrefetchQuery | None:
    """The query that a resource belongs to, if a safety check might read the resource."""
    query = QUERY_FOR_TYPE.get(_READ_WITH.get(resource_type, resource_type))
    is_result = query is QUERY_FOR_TYPE["Observation"]
    if is_result and json is not None and not measurements_in(json, site):
        return None
    return query if query and query.for_safety else None
