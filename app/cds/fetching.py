"""Filling the gaps in a prefetch from the EHR's FHIR server, inside a time budget."""

import asyncio
from collections.abc import Sequence
from urllib.parse import quote, urljoin

from app.cds.outbound import FetchFailed, Outbound
from app.cds.prefetch import MissingPrefetch, open_result
from app.cds.queries import PrefetchQuery
from app.cds.requests import HookRequest
from app.errors import InvalidInput
from app.fhir.entries import shared_names
from app.fhir.parsing import EntryParser, ParsedBatch

_MOST_PAGES = 50
_MOST_MEDICATIONS = 100


class Fetch:
    """One call's reading. What arrives before the deadline is added to `parsed`."""

    def __init__(self, outbound: Outbound, request: HookRequest, parsed: ParsedBatch) -> None:
        self._outbound = outbound
        self._parsed = parsed
        self._base = request.fhir_server.rstrip("/")
        self._patient = quote(request.patient_id, safe="")
        grant = request.fhir_authorization
        self._token = (self._base, grant.access_token) if grant else None

    async def fill(self, gaps: Sequence[MissingPrefetch], seconds: float) -> list[MissingPrefetch]:
        """Returns the gaps that remain."""
        deadline = asyncio.get_running_loop().time() + seconds
        left = await asyncio.gather(*(self._fill(gap, deadline) for gap in gaps))
        # An order whose Medication cannot be had is reported as a drug that was not recognised.
        await asyncio.gather(*(self._read(url, None, deadline) for url in self._medications()))
        return [gap for gap in left if gap is not None]

    async def _fill(self, gap: MissingPrefetch, deadline: float) -> MissingPrefetch | None:
        if gap.next_url:
            return await self._read(gap.next_url, gap.query, deadline)
        if gap.query is None:
            return gap
        return await self._read(gap.query.url(self._patient), gap.query, deadline)

    async def _read(
        self, url: str, query: PrefetchQuery | None, deadline: float
    ) -> MissingPrefetch | None:
        page_url, spoilt = f"{self._base}/", False
        try:
            async with asyncio.timeout_at(deadline):
                for _ in range(_MOST_PAGES):
                    page_url = urljoin(page_url, url)
                    result = open_result(await self._outbound.get(page_url, self._token), "")
                    if result is None:
                        return MissingPrefetch(query, "the FHIR server's query failed")
                    raw_entries, bundle = result
                    problems = len(self._parsed.problems)
                    EntryParser(self._parsed).take(raw_entries)
                    spoilt |= len(self._parsed.problems) > problems
                    if not (url := bundle.next_url if bundle else ""):
                        return (
                            MissingPrefetch(query, "some were not valid FHIR") if spoilt else None
                        )
        except TimeoutError:
            return MissingPrefetch(query, "the FHIR server did not finish in time")
        except FetchFailed as failure:
            return MissingPrefetch(query, str(failure))
        except (InvalidInput, ValueError):
            return MissingPrefetch(query, "the FHIR server's reply was not valid FHIR")
        return MissingPrefetch(query, "there were too many pages")

    def _medications(self) -> list[str]:
        entries = self._parsed.entries
        wanted = {name for e in entries if e.resource for name in shared_names(e.resource)}
        missing = sorted(wanted - {entry.key for entry in entries})
        return [quote(key) for key in missing if key.startswith("Medication/")][:_MOST_MEDICATIONS]
