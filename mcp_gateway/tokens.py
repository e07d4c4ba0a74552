"""Finds the desk of a bearer token. Wrong tokens cost a bounded number of backend calls and a bounded memory."""

import hashlib
import re
from collections.abc import Callable, Mapping

from cachetools import LRUCache, TTLCache

from mcp_gateway.desk import Desk
from portfolio.deadline import Deadline
from schemas.errors import Failure
from schemas.times import Clock

MAX_TOKENS = 10_000
REFUSE_FOR = 10.0
GUESSES, GUESSES_PER_SECOND = 20, 0.5
"""How many unknown tokens the backend is asked about in vain: at once, and from then on."""

Admit = Callable[[], None]


def _digest(token: str) -> bytes:
    """Tokens are looked up by digest, so the time that a look-up takes says nothing about them."""
    return hashlib.sha256(token.encode()).digest()


def _refusal() -> Failure:
    return Failure("unauthorized", "The bearer token is missing or refused. Send `Authorization: Bearer TOKEN`.")


class Tokens:
    def __init__(
        self, configured: Mapping[str, Desk], platform_desk: Callable[[str, Admit], Desk] | None, clock: Clock
    ) -> None:
        """`platform_desk` makes the desk of a token that the settings do not name, if there is a backend to ask."""
        self._configured = {_digest(token): desk for token, desk in configured.items()}
        self._platform_desk, self._clock = platform_desk, clock
        self._accepted: LRUCache[bytes, Desk] = LRUCache(MAX_TOKENS)
        self._refused: TTLCache[bytes, bool] = TTLCache(MAX_TOKENS, REFUSE_FOR, clock)
        self._on_trial: dict[bytes, Desk] = {}
        self._guesses_left, self._counted_at = float(GUESSES), clock()

    async def desk(self, token: str, call: Deadline) -> Desk:
        digest = _digest(token)
        if digest in self._refused or not re.fullmatch("[!-~]{1,8192}", token):
            raise _refusal()
        known = self._configured.get(digest) or self._accepted.get(digest)
        if known and not known.backend.forwards_token:
            return known  # a broker never sees this token, so it has no say in it
        try:
            return await self._recheck(known, call) if known else await self._try(digest, token, call)
        except Failure as failure:
            if failure.code != "unauthorized":
                raise
            self._accepted.pop(digest, None)
            self._refused[digest] = True
            raise _refusal() from None

    async def _recheck(self, desk: Desk, call: Deadline) -> Desk:
        try:
            await desk.identity.account_id(call)
        except Failure as failure:
            # Any other failure is for the tool to report: it reads no account without an identity.
            if failure.code == "unauthorized":
                raise
        return desk

    async def _try(self, digest: bytes, token: str, call: Deadline) -> Desk:
        if self._platform_desk is None:
            raise _refusal()
        guessed = False

        def admit() -> None:
            nonlocal guessed
            self._spend_guess()
            guessed = True

        desk = self._on_trial[digest] = self._on_trial.get(digest) or self._platform_desk(token, admit)
        try:
            await desk.identity.account_id(call)
        finally:
            self._on_trial.pop(digest, None)
        self._guesses_left += guessed
        self._accepted[digest] = desk
        return desk

    def _spend_guess(self) -> None:
        now = self._clock()
        earned = max(0, now - self._counted_at) * GUESSES_PER_SECOND
        self._guesses_left, self._counted_at = min(GUESSES, self._guesses_left + earned), now
        if self._guesses_left < 1:
            message = "Too many unknown tokens were tried, so this one was not checked. Wait, then try again."
            raise Failure("rate_limited", message, 1 / GUESSES_PER_SECOND)
        self._guesses_left -= 1
