"""Requests to other servers: small, JSON, and only ever to a listed address."""

from collections.abc import Sequence
from urllib.parse import unquote

import httpx

from app.errors import InvalidInput
from app.fhir.decoding import check_nesting
from app.fhir.payloads import without_byte_order_mark

_MOST_REDIRECTS = 3
_LARGEST_REPLY = 32 * 2**20


class FetchFailed(Exception):
    """The message is fit for a card: it holds no URL and no token."""

    def __init__(self, cause: str, status: int | None = None) -> None:
        super().__init__(cause)
        self.status = status


def is_under(url: str, base: str) -> bool:
    try:
        target, root = httpx.URL(url), httpx.URL(base)
        same_server = (target.scheme, target.host, target.port) == (
            root.scheme, root.host, root.port
        )  # fmt: skip
    except (httpx.InvalidURL, ValueError):
        return False
    # Servers differ on what an encoded or parameterised dot segment means.
    segments = unquote(target.path).replace("\\", "/").split("/")
    climbs = any(segment.partition(";")[0] == ".." for segment in segments)
    inside = (target.path + "/").startswith(root.path.rstrip("/") + "/")
    return same_server and inside and not climbs and not target.userinfo


class Outbound:
    """An HTTP client that reads only from the listed base URLs."""

    def __init__(self, listed: Sequence[str]) -> None:
        self._listed = listed
        # Loading certificates takes a tenth of a second, which a hook call cannot spare.
        self._client = httpx.AsyncClient(timeout=None) if listed else None

    def allows(self, url: str) -> bool:
        return any(is_under(url, base) for base in self._listed)

    async def get(self, url: str, token: tuple[str, str] | None = None) -> bytes:
        """`token` is a base URL and the bearer token that may be sent under it alone."""
        for _ in range(_MOST_REDIRECTS + 1):
            if self._client is None or not self.allows(url):
                raise FetchFailed("the server pointed to an address that is not allowed")
            headers = {"Accept": "application/fhir+json, application/json"}
            if token and is_under(url, token[0]):
                headers["Authorization"] = f"Bearer {token[1]}"
            try:
                # Built by hand, so that one call's cookies never travel with another's.
                request = httpx.Request("GET", url, headers=headers)
                response = await self._client.send(request, stream=True)
                try:
                    if response.next_request is None:
                        return await _content(response)
                    url = str(response.next_request.url)
                finally:
                    await response.aclose()
            except (httpx.HTTPError, httpx.InvalidURL):
                raise FetchFailed("the server could not be reached") from None
        raise FetchFailed("the server redirected too often")

    async def close(self) -> None:
        if self._client is not None:
            await self._client.aclose()


async def _content(response: httpx.Response) -> bytes:
    if response.status_code != httpx.codes.OK:
        raise FetchFailed(f"the server answered {response.status_code}", response.status_code)
    content = bytearray()
    async for chunk in response.aiter_bytes():
        content += chunk
        if len(content) > _LARGEST_REPLY:
            raise FetchFailed("the server's reply was too large")
    json = without_byte_order_mark(bytes(content))
    try:
        check_nesting(json, "")
    except InvalidInput:
        raise FetchFailed("the server's reply was nested too deeply") from None
    return json
