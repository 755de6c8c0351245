"""Taking resources out of the Bundles that carry them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import msgspec

from app.errors import InvalidInput, PreconditionFailed, TooLarge
from app.fhir.decoding import NULL, Json, decode, type_of
from app.fhir.elements import Element, Meta
from app.fhir.times import FhirTime

MAX_ENTRIES = 200_000
_ETAG = re.compile(r'(?:W/)?"?([\w.-]{1,64})"?')


class EntryRequest(Element):
    method: Literal["", "GET", "HEAD", "POST", "PUT", "DELETE", "PATCH"] = ""
    url: str = ""
    if_none_exist: str = ""
    if_match: str = ""

    def expected_version(self, place: str) -> str:
        """The version in `ifMatch`, `*` for any, or empty when there is no such condition."""
        stated = self.if_match.strip()
        if stated in ("", "*"):
            return stated
        if not (match := _ETAG.fullmatch(stated)):
            raise InvalidInput(f'{place}: If-Match must name one version, as W/"3" does')
        return match[1]


class EntryResponse(Element):
    etag: str = ""
    last_modified: FhirTime | None = None


class BundleEntry(Element):
    full_url: str = ""
    resource: msgspec.Raw = NULL
    request: EntryRequest | None = None
    response: EntryResponse | None = None

    @property
    def version_id(self) -> str | None:
        """The version that a history gives to a delete, which has no resource to say it."""
        stated = self.response.etag if self.response else ""
        in_url = self.request.url.partition("/_history/")[2] if self.request else ""
        match = _ETAG.fullmatch(stated or in_url)
        return match[1] if match else None


class BundleLink(Element):
    relation: str = ""
    url: str = ""


class Bundle(Element):
    """A FHIR Bundle whose entries are not yet decoded, so that each can fail by itself."""

    type: Literal[
        "", "document", "message", "transaction", "transaction-response", "batch",
        "batch-response", "history", "searchset", "collection", "subscription-notification",
    ] = ""  # fmt: skip
    # Only a delete needs these three, so they are not decoded until one does.
    id: msgspec.Raw = NULL
    meta: msgspec.Raw = NULL
    timestamp: msgspec.Raw = NULL
    link: list[BundleLink] = []
    entry: list[msgspec.Raw] = []

    def sent_at(self, place: str) -> FhirTime | None:
        meta = decode(self.meta, Meta, f"{place}.meta") if self.meta != NULL else Meta()
        if self.timestamp == NULL:
            return meta.last_updated
        return decode(self.timestamp, FhirTime, f"{place}.timestamp")

    @property
    def next_url(self) -> str:
        return next((link.url for link in self.link if link.relation == "next"), "")


@dataclass(slots=True)
class RawEntry:
    """One resource or deletion that is still JSON, and where in the input it was."""

    place: str
    position: int
    """Which entry of the outermost Bundle, or which line, it came in."""
    resource_type: str
    json: Json | None
    entry: BundleEntry | None = None
    is_past: bool = False
    """It is in a history, so its request is a record of what another server did."""

    @property
    def request(self) -> EntryRequest | None:
        """What the sender asks of this server."""
        return self.entry.request if self.entry and not self.is_past else None


@dataclass(frozen=True, slots=True)
class EntryError:
    """Why one entry of the input was refused."""

    position: int
    message: str
    kind: type[InvalidInput] = InvalidInput

    @classmethod
    def of(cls, position: int, error: InvalidInput) -> "EntryError":
        is_condition = isinstance(error, PreconditionFailed)
        return cls(position, str(error), PreconditionFailed if is_condition else InvalidInput)


def read_bundle(json: Json, place: str) -> Bundle:
    bundle = decode(json, Bundle, place)
    if len(bundle.entry) > MAX_ENTRIES:
        raise TooLarge(f"{place}: a Bundle may hold at most {MAX_ENTRIES:,} entries")
    return bundle


def unpack(
    bundle: Bundle, place: str, position: int | None = None
) -> Iterator[RawEntry | EntryError]:
    numbered = list(enumerate(bundle.entry))
    is_past = bundle.type == "history"
    # A history lists the newest version first.
    for index, json in reversed(numbered) if is_past else numbered:
        outermost = index if position is None else position
        try:
            yield from _unpack_entry(json, f"{place}.entry[{index}]", outermost, is_past)
        except TooLarge:
            raise
        except InvalidInput as error:
            yield EntryError(outermost, str(error))


def _unpack_entry(
    json: Json, place: str, position: int, is_past: bool
) -> Iterator[RawEntry | EntryError]:
    entry = decode(json, BundleEntry, place)
    if entry.resource == NULL:
        yield RawEntry(place, position, "", None, entry, is_past)
        return
    place += ".resource"
    resource_type = type_of(entry.resource, place)
    if resource_type == "Bundle":
        yield from unpack(read_bundle(entry.resource, place), place, position)
    else:
        yield RawEntry(place, position, resource_type, entry.resource, entry, is_past)
