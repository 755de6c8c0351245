"""Who is calling, what they may do, and how often."""

import time
from dataclasses import dataclass
from functools import partial

from app.cds.tokens import ClientTokens
from app.errors import Forbidden, RateLimited, Unauthenticated
from app.serving.service import Service
from app.storage.keys import KEY_PREFIX, TRUSTED_FOR_SECONDS, key_digest, list_keys
from app.storage.scopes import Scope

_LONGEST_CREDENTIAL = 8192


@dataclass(frozen=True, slots=True)
class Caller:
    """Who made a request: an API key's name or a JWT's issuer, and what it may do."""

    name: str
    scopes: frozenset[Scope]
    hooks_only: bool = False
    """An EHR's JWT, which is good for hook calls and nothing else."""

    def require(self, scope: Scope | None) -> None:
        if scope and scope not in self.scopes and Scope.ADMIN not in self.scopes:
            raise Forbidden(f"This needs a key with the {scope} scope")


_ANYONE = Caller("demo", frozenset({Scope.ADMIN}))


class Authenticator:
    """Turns an `Authorization` header into a `Caller`, and applies the rate limit."""

    def __init__(self, service: Service, *, open_to_all: bool) -> None:
        self.open_to_all = open_to_all
        self._service = service
        self._tokens = ClientTokens(service)
        self._trusted: dict[str, tuple[Caller, float]] = {}
        self._allowances: dict[str, tuple[float, float]] = {}

    async def admit(self, authorization: str, path: str, *, hook_route: bool) -> Caller:
        scheme, _, credential = authorization.partition(" ")
        credential = credential.strip()
        if self.open_to_all:
            caller = _ANYONE
        elif scheme.lower() != "bearer" or not 0 < len(credential) <= _LONGEST_CREDENTIAL:
            raise Unauthenticated("NoCredential")
        elif credential.startswith(KEY_PREFIX):
            caller = await self._holder_of(key_digest(credential))
        elif hook_route:
            issuer = await self._tokens.issuer_of(credential, path)
            caller = Caller(issuer, frozenset({Scope.PREDICT}), hooks_only=True)
        else:
            raise Unauthenticated("NotAKey")
        self._spend_allowance(caller.name)
        return caller

    async def close(self) -> None:
        await self._tokens.close()

    async def _holder_of(self, digest: str) -> Caller:
        now = time.monotonic()
        trusted = self._trusted.get(digest)
        if trusted is not None and now < trusted[1]:
            return trusted[0]
        keys = await self._service.checks.run(partial(list_keys, self._service.database, digest))
        if not keys or keys[0].revoked_at is not None:
            self._trusted.pop(digest, None)
            raise Unauthenticated("RevokedKey" if keys else "UnknownKey")
        caller = Caller(keys[0].name, keys[0].scopes)
        self._trusted[digest] = caller, now + TRUSTED_FOR_SECONDS
        return caller

    def _spend_allowance(self, name: str) -> None:
        """A token bucket that holds one second's worth."""
        rate, now = self._service.settings.rate_limit, time.monotonic()
        left, counted_at = self._allowances.get(name, (rate, now))
        left = min(rate, left + (now - counted_at) * rate)
        if left < 1:
            raise RateLimited(f"A caller may make {rate:,} requests a second")
        self._allowances[name] = left - 1, now
