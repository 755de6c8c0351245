"""Reading query results, and telling "there is none" from "we do not know"."""

from dataclasses import dataclass, field

from app.cds.queries import PREFETCH_QUERIES, QUERY_FOR_TYPE, PrefetchQuery, query_for_key
from app.cds.requests import HookRequest
from app.errors import InvalidInput
from app.fhir.decoding import NULL, Json, type_of
from app.fhir.envelopes import Bundle, EntryError, RawEntry, read_bundle, unpack
from app.fhir.parsing import EntryParser, ParsedBatch
from app.fhir.resources import RESOURCE_TYPES
from app.site import Site

NOT_SUPPLIED = "not supplied by the EHR"


@dataclass(frozen=True)
class MissingPrefetch:
    """Something that could not be had whole."""

    query: PrefetchQuery | None
    cause: str
    next_url: str = ""

    @property
    def label(self) -> str:
        return self.query.label if self.query else "part of the record"

    def __str__(self) -> str:
        return f"{self.label.capitalize()}: {self.cause}."


@dataclass
class Prefetched:
    parsed: ParsedBatch
    answered: set[PrefetchQuery] = field(default_factory=set)
    failed: list[MissingPrefetch] = field(default_factory=list)
    partial: list[MissingPrefetch] = field(default_factory=list)

    def gaps(self, stored: bool) -> list[MissingPrefetch]:
        """What is still wanted. The feed supplies what was left out for a stored patient."""
        if stored:
            return self.failed + [g for g in self.partial if g.query and g.query.must_be_whole]
        spoken_for = self.answered | {gap.query for gap in self.failed}
        absent = [
            MissingPrefetch(query, NOT_SUPPLIED)
            for query in PREFETCH_QUERIES
            if query not in spoken_for
        ]
        return self.failed + self.partial + absent


def read_prefetch(request: HookRequest, site: Site) -> Prefetched:
    found = Prefetched(ParsedBatch(site))
    raw_entries: list[RawEntry | EntryError] = []
    for key, json in request.prefetch.items():
        # The key is the caller's text, and may be anything.
        place = f"prefetch.{key[:64]}"
        if json == NULL:
            found.answered |= _queries_met(key, [], None)
            continue
        result = open_result(json, place)
        if result is None:
            found.failed.append(MissingPrefetch(query_for_key(key), "the EHR's query failed"))
            continue
        contents, bundle = result
        raw_entries += contents
        queries = _queries_met(key, contents, bundle)
        found.answered |= queries
        if bundle and bundle.next_url:
            query = min(queries, key=PREFETCH_QUERIES.index, default=None)
            found.partial.append(
                MissingPrefetch(query, "only the first page was supplied", bundle.next_url)
            )
    EntryParser(found.parsed).take(raw_entries)
    if found.parsed.problems:
        raise InvalidInput(found.parsed.problems[0].message)
    return found


def open_result(json: Json, place: str) -> tuple[list[RawEntry | EntryError], Bundle | None] | None:
    """None for a bare OperationOutcome, which is how a failed query is reported."""
    resource_type = type_of(json, place)
    if resource_type == "OperationOutcome":
        return None
    if resource_type != "Bundle":
        return [RawEntry(place, 0, resource_type, json)], None
    bundle = read_bundle(json, place)
    return list(unpack(bundle, place)), bundle


def _queries_met(
    key: str, contents: list[RawEntry | EntryError], bundle: Bundle | None
) -> set[PrefetchQuery]:
    """By the types that a result holds or says it searched for; failing both, by its key."""
    types = {raw_entry.resource_type for raw_entry in contents if isinstance(raw_entry, RawEntry)}
    for link in bundle.link if bundle else ():
        if link.relation == "self":
            types.add(link.url.partition("?")[0].rstrip("/").rpartition("/")[2])
    if types.isdisjoint(RESOURCE_TYPES):
        return set(filter(None, [query_for_key(key)]))
    return {QUERY_FOR_TYPE[name] for name in types if name in QUERY_FOR_TYPE}
