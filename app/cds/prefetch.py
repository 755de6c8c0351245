"""Reading query results, and telling "there is none" from "we do not know"."""

from dataclasses import dataclass, field

from app.cds.needs import NEED_FOR_TYPE, NEEDS, Need, need_for_key
from app.cds.requests import HookRequest
from app.errors import InvalidInput
from app.fhir.decoding import NULL, Json, type_of
from app.fhir.envelopes import Bundle, Parcel, Problem, read_bundle, unpack
from app.fhir.intake import Document, Intake
from app.fhir.resources import RESOURCE_TYPES
from app.terminology.site import Site

NOT_SUPPLIED = "not supplied by the EHR"


@dataclass(frozen=True)
class Gap:
    """Something that could not be had whole."""

    need: Need | None
    cause: str
    next_url: str = ""

    @property
    def label(self) -> str:
        return self.need.label if self.need else "part of the record"

    def __str__(self) -> str:
        return f"{self.label.capitalize()}: {self.cause}."


@dataclass
class Prefetched:
    intake: Intake
    answered: set[Need] = field(default_factory=set)
    failed: list[Gap] = field(default_factory=list)
    partial: list[Gap] = field(default_factory=list)

    def gaps(self, stored: bool) -> list[Gap]:
        """What is still wanted. The feed supplies what was left out for a stored patient."""
        if stored:
            return self.failed + [g for g in self.partial if g.need and g.need.must_be_whole]
        spoken_for = self.answered | {gap.need for gap in self.failed}
        absent = [Gap(need, NOT_SUPPLIED) for need in NEEDS if need not in spoken_for]
        return self.failed + self.partial + absent


def read_prefetch(request: HookRequest, site: Site) -> Prefetched:
    found = Prefetched(Intake(site))
    parcels: list[Parcel | Problem] = []
    for key, json in request.prefetch.items():
        # The key is the caller's text, and may be anything.
        place = f"prefetch.{key[:64]}"
        if json == NULL:
            found.answered |= _needs_met(key, [], None)
            continue
        result = open_result(json, place)
        if result is None:
            found.failed.append(Gap(need_for_key(key), "the EHR's query failed"))
            continue
        contents, bundle = result
        parcels += contents
        needs = _needs_met(key, contents, bundle)
        found.answered |= needs
        if bundle and bundle.next_url:
            need = min(needs, key=NEEDS.index, default=None)
            found.partial.append(Gap(need, "only the first page was supplied", bundle.next_url))
    Document(found.intake).take(parcels)
    if found.intake.problems:
        raise InvalidInput(found.intake.problems[0].message)
    return found


def open_result(json: Json, place: str) -> tuple[list[Parcel | Problem], Bundle | None] | None:
    """None for a bare OperationOutcome, which is how a failed query is reported."""
    resource_type = type_of(json, place)
    if resource_type == "OperationOutcome":
        return None
    if resource_type != "Bundle":
        return [Parcel(place, 0, resource_type, json)], None
    bundle = read_bundle(json, place)
    return list(unpack(bundle, place)), bundle


def _needs_met(key: str, contents: list[Parcel | Problem], bundle: Bundle | None) -> set[Need]:
    """By the types that a result holds or says it searched for; failing both, by its key."""
    types = {parcel.resource_type for parcel in contents if isinstance(parcel, Parcel)}
    for link in bundle.link if bundle else ():
        if link.relation == "self":
            types.add(link.url.partition("?")[0].rstrip("/").rpartition("/")[2])
    if types.isdisjoint(RESOURCE_TYPES):
        return set(filter(None, [need_for_key(key)]))
    return {NEED_FOR_TYPE[name] for name in types if name in NEED_FOR_TYPE}
