"""Bearer tokens over HTTP. Wrong ones cost a bounded number of backend calls and a bounded memory."""

import hashlib
import time
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

from cachetools import LRUCache, TTLCache

from mcp_gateway.grants import Grant
from portfolio.deadline import Deadline
from portfolio.groups.service import AccountOrGroup
from portfolio.service import AccountService
from runtime.variables import fits_in_a_header
from schemas.errors import Failure

if TYPE_CHECKING:
    from mcp_gateway.oauth import OAuthTokens

MAX_TOKENS = 10_000
REFUSE_FOR = 10.0
"""For this long, a token that the backend refused is refused without asking again."""
GUESSES = 20
GUESSES_PER_SECOND = 0.5
"""How many unknown tokens the backend is asked about in vain: at once, and from then on."""

ServiceForToken = Callable[[str, Callable[[], None]], AccountService]
"""Makes the service of a token that the settings do not name, with its `before_first_check`."""


class BearerAuth:
    """Finds what a bearer token grants, or refuses the token. It knows none until `configure`."""

    def __init__(self, oauth: "OAuthTokens | None" = None, monotonic: Callable[[], float] = time.monotonic) -> None:
        self._oauth = oauth
        self._service_for_token: ServiceForToken | None = None
        self._by_subject: Mapping[str, AccountOrGroup] = {}
        self._guesses = _GuessLimit(monotonic)
        # All five are keyed by the token's digest, so the time that a look-up takes says nothing about any token.
        self._configured: dict[bytes, Grant] = {}
        # Tokens that the settings once had. Their platform may still take them, and must not see those of our own.
        self._withdrawn: set[bytes] = set()
        self._accepted: LRUCache[bytes, AccountService] = LRUCache(MAX_TOKENS)
        self._refused: TTLCache[bytes, bool] = TTLCache(MAX_TOKENS, REFUSE_FOR, monotonic)
        # Unknown tokens that the backend is being asked about. Requests that bring the same one share the answer.
        self._being_checked: dict[bytes, AccountService] = {}

    def configure(
        self,
        by_token: Mapping[str, Grant],
        by_subject: Mapping[str, AccountOrGroup],
        service_for_token: ServiceForToken | None,
    ) -> None:
        """In place of what it had. Without `service_for_token`, no token is accepted that the settings do not name."""
        configured = {_digest(token): grant for token, grant in by_token.items()}
        for digest in configured.keys() - self._configured.keys():
            self._refused.pop(digest, None)  # its client may have been quicker than the reload
        self._withdrawn = (self._withdrawn | self._configured.keys()) - configured.keys()
        self._configured = configured
        self._by_subject = by_subject
        if service_for_token is not self._service_for_token:
            self._accepted.clear()
        self._service_for_token = service_for_token

    async def authenticate(self, token: str, deadline: Deadline) -> Grant:
        """Raises `unauthorized`, and `Forbidden` for a valid OAuth token that grants nothing."""
        digest = _digest(token)
        if digest in self._refused or digest in self._withdrawn or not fits_in_a_header(token):
            raise _refusal()
        known = self._configured.get(digest)
        if known is None and self._oauth is not None and self._oauth.looks_like_jwt(token):
            return await self._oauth.grant(token, self._by_subject, deadline)
        if known is None and digest in self._accepted:
            known = Grant(self._accepted[digest])
        try:
            if known is None:
                return Grant(await self._check_unknown(digest, token, deadline))
            # A read token, a group's, or a broker's account's, is the operator's secret. No backend has a say in it.
            if known.may_write and not known.scope.is_group and known.scope.forwards_token:
                await _raise_if_revoked(known.scope, deadline)
            return known
        except Failure as failure:
            if failure.code != "unauthorized":
                raise
            self._accepted.pop(digest, None)
            self._refused[digest] = True
            raise _refusal() from None

    async def _check_unknown(self, digest: bytes, token: str, deadline: Deadline) -> AccountService:
        if self._service_for_token is None:
            raise _refusal()
        spent_a_guess = False

        def spend_guess() -> None:
            nonlocal spent_a_guess
            self._guesses.spend()
            spent_a_guess = True

        if digest not in self._being_checked:
            self._being_checked[digest] = self._service_for_token(token, spend_guess)
        service = self._being_checked[digest]
        try:
            await service.token_check.account_id(deadline)
        finally:
            self._being_checked.pop(digest, None)
        if spent_a_guess:
            self._guesses.refund()  # only wrong tokens count
        self._accepted[digest] = service
        return service


class _GuessLimit:
    """A token bucket of questions to the backend about unknown tokens."""

    def __init__(self, monotonic: Callable[[], float]) -> None:
        self._monotonic = monotonic
        self._left = float(GUESSES)
        self._counted_at = monotonic()

    def spend(self) -> None:
        now = self._monotonic()
        earned = (now - self._counted_at) * GUESSES_PER_SECOND
        self._left = min(GUESSES, self._left + earned)
        self._counted_at = now
        if self._left < 1:
            message = "Too many unknown tokens were tried, so this one was not checked. Wait, then try again."
            raise Failure("rate_limited", message, 1 / GUESSES_PER_SECOND)
        self._left -= 1

    def refund(self) -> None:
        self._left += 1


async def _raise_if_revoked(service: AccountService, deadline: Deadline) -> None:
    try:
        await service.token_check.account_id(deadline)
    except Failure as failure:
        # Any other failure is left for the tool to report. It checks again before it reads or trades.
        if failure.code == "unauthorized":
            raise


def _digest(token: str) -> bytes:
    return hashlib.sha256(token.encode()).digest()


def _refusal() -> Failure:
    return Failure("unauthorized", "The bearer token is missing or refused. Send `Authorization: Bearer TOKEN`.")
