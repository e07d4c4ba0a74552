"""`IssuerKeys`: the public keys of an OAuth provider, found through its metadata and kept for a while."""

import asyncio
import contextlib
import logging
import math
import time
from typing import Any, TypeVar
from urllib.parse import urlsplit

import jwt
import msgspec

from backends.api_client import ApiClient
from backends.http import HttpPool
from portfolio.deadline import Deadline
from runtime.variables import is_https_or_loopback
from schemas.errors import Failure, printable
from schemas.times import Clock

log = logging.getLogger(__name__)

T = TypeVar("T")

RENEW_AFTER = 300.0
TRUST_FOR = 3600.0
"""While the provider is away, its last keys are used for this long."""
ASK_AGAIN_AFTER = 2.0
"""However many tokens name a key that is not known, the provider is asked no more often than this."""
FETCH_SECONDS = 10.0
WAIT_FOR_RENEWAL = 2.0
"""How long a token with a known key waits to learn whether the provider still has that key."""
MOST_KEYS = 100
_NAME = "The OAuth provider"


class _Metadata(msgspec.Struct):
    issuer: str
    jwks_uri: str


class _KeySet(msgspec.Struct):
    keys: list[dict[str, Any]]


class IssuerKeys:
    """A key that the provider adds is found at its first use. One that it withdraws is dropped within minutes."""

    def __init__(self, issuer: str, pool: HttpPool, monotonic: Clock = time.monotonic) -> None:
        self.issuer = issuer
        """Once the metadata has been read, as that spells it: tokens have the same, final slash and all."""
        self._pool = pool
        self._monotonic = monotonic
        self._keys: list[dict[str, Any]] = []
        self._fetched_at = -math.inf
        self._asked_at = -math.inf
        self._fetching: asyncio.Task[None] | None = None
        self._last_try_failed = False

    async def find(self, key_id: str | None, algorithm: str, deadline: Deadline) -> list[jwt.PyJWK]:
        """Those that may have signed a token. Raises `backend_unavailable` if that cannot be known."""
        arrived_at = self._monotonic()
        if not self._matching(key_id, algorithm):
            await self._renew(deadline)
            if self._fetched_at < arrived_at and not self._last_try_failed and not self._matching(key_id, algorithm):
                await self._renew(deadline)  # that fetch began before the token came, so it may have missed its key
        elif self._age() >= RENEW_AFTER and self._last_try_failed:
            self._begin_fetch()
        elif self._age() >= RENEW_AFTER:
            await self._renew(deadline.halved().within(WAIT_FOR_RENEWAL))
        found = self._matching(key_id, algorithm)
        if not found and self._fetched_at < arrived_at:
            raise Failure("backend_unavailable", f"{_NAME}'s keys cannot be had, so the token was not checked.", 5)
        return found

    async def read_once(self, deadline: Deadline) -> None:
        """So that `issuer` is spelled as the provider spells it, if it can be reached."""
        if self._fetched_at == -math.inf:
            await self._renew(deadline)

    async def _renew(self, deadline: Deadline) -> None:
        await asyncio.wait([self._begin_fetch()], timeout=max(0, deadline.left()))

    async def check(self, timeout: float) -> None:
        """Raises a `Failure` that says why the provider gives no keys."""
        try:
            async with asyncio.timeout(timeout):
                found = await self._get((await self._metadata()).jwks_uri, _KeySet)
        except TimeoutError:
            raise Failure("backend_unavailable", f"{_NAME} does not answer.") from None
        if not found.keys:
            raise Failure("bad_backend_reply", f"{_NAME} lists none.")

    def close(self) -> None:
        if self._fetching is not None:
            self._fetching.cancel()

    def _age(self) -> float:
        return self._monotonic() - self._fetched_at

    def _matching(self, key_id: str | None, algorithm: str) -> list[jwt.PyJWK]:
        if self._age() >= TRUST_FOR:
            return []
        found = []
        for key in self._keys:
            is_for_it = key.get("use", "sig") == "sig" and key.get("alg", algorithm) == algorithm
            if is_for_it and key_id in (None, key.get("kid")):
                with contextlib.suppress(jwt.PyJWTError, ValueError, TypeError, KeyError):  # of another type, or broken
                    found.append(jwt.PyJWK(key, algorithm))
        return found

    def _begin_fetch(self) -> asyncio.Task[None]:
        if self._fetching is None or self._fetching.done():
            self._fetching = asyncio.create_task(self._fetch())
        return self._fetching

    async def _fetch(self) -> None:
        # It waits rather than refuses, so that a token signed with a key that is a second old still passes.
        await asyncio.sleep(max(0, self._asked_at + ASK_AGAIN_AFTER - self._monotonic()))
        self._asked_at = self._monotonic()
        try:
            async with asyncio.timeout(FETCH_SECONDS):
                metadata = await self._metadata()
                keys = await self._get(metadata.jwks_uri, _KeySet)
        except (Failure, TimeoutError) as error:
            reason = printable(str(error), 500) or "It does not answer."
            log.warning("The keys of FOLIOCAST_OAUTH_ISSUER cannot be read. %s", reason)
            self._last_try_failed = True
            return
        self.issuer = metadata.issuer
        self._keys = keys.keys[:MOST_KEYS]
        self._fetched_at = self._asked_at
        self._last_try_failed = False

    async def _metadata(self) -> _Metadata:
        """At each of the places that the MCP specification lists, in its order."""
        issuer = self.issuer.rstrip("/")
        path = urlsplit(issuer).path
        origin = issuer.removesuffix(path)
        places = [
            f"{origin}/.well-known/oauth-authorization-server{path}",
            f"{origin}/.well-known/openid-configuration{path}",
            f"{issuer}/.well-known/openid-configuration",
        ]
        *others, last = dict.fromkeys(places)
        for place in others:
            with contextlib.suppress(Failure):
                return self._checked(await self._get(place, _Metadata))
        return self._checked(await self._get(last, _Metadata))

    def _checked(self, metadata: _Metadata) -> _Metadata:
        if metadata.issuer.rstrip("/") != self.issuer.rstrip("/"):
            raise Failure("bad_backend_reply", f"It calls itself {printable(metadata.issuer)}.")
        if not is_https_or_loopback(metadata.jwks_uri):
            raise Failure("bad_backend_reply", "Its `jwks_uri` must begin with https://, unless it is on loopback.")
        return metadata

    async def _get(self, url: str, kind: type[T]) -> T:
        parts = urlsplit(url)
        origin = f"{parts.scheme}://{parts.netloc}"
        client = ApiClient(self._pool, origin, name=_NAME, advice="Check FOLIOCAST_OAUTH_ISSUER.")
        return await client.get(url.removeprefix(origin), kind, {"Accept": "application/json"})
