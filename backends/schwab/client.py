"""Requests to Schwab, with the current access token."""

import copy
from datetime import UTC, datetime
from typing import Self, TypeVar

from backends.api_client import ApiClient, Query, Reply
from backends.brokerage.time_limit import TimeLimit
from backends.http import HttpPool
from backends.schwab.broker import SchwabLogin
from backends.schwab.token_file import TokenFile
from backends.schwab.tokens import LOG_IN, TokenRefresher
from schemas.errors import Failure
from schemas.times import Clock

T = TypeVar("T")

MAX_SECRETS = 8
MAX_ROWS = 3000
"""Schwab does not page. It cuts a list off here."""


class SchwabClient:
    """Sends one login's requests, and renews its access token when that runs out or is refused."""

    def __init__(self, pool: HttpPool, login: SchwabLogin, clock: Clock, *, limit: int | None = None) -> None:
        """With `limit`, no more requests than that are sent in a minute."""
        self.login = login
        self.tokens = TokenRefresher(login, clock)
        self.api = ApiClient(pool, login.api_url, name="Schwab", advice=LOG_IN, clock=clock, limit=limit)
        self._lacking_products: set[str] = set()
        """Those that have refused a new token, and have accepted nothing since. Another new token would not help."""

    def with_own_throttle(self) -> Self:
        """A client with the same tokens, which this one's 429s do not hold back, nor the reverse."""
        other = copy.copy(self)
        other.api = self.api.with_own_throttle()
        return other

    async def get(self, path: str, kind: type[T], query: Query | None = None, *, user_input: bool = False) -> T:
        """Send a GET, and decode its reply as `kind`. `ApiClient` explains `user_input`."""
        reply = await self.get_reply(path, query)
        return self.api.decode(reply, kind, user_input=user_input)

    async def get_reply(self, path: str, query: Query | None = None) -> Reply:
        """Send a GET, and return its reply. After a 401 it is sent once more, with a new token.

        Schwab's API is two products, and an app that lacks one gets a 401 on its routes whatever the token. So a second
        401 raises a `Failure` that names the product.
        """
        product = "Market Data" if path.startswith("/marketdata/") else "Accounts and Trading"
        token = await self.tokens.valid_token()
        reply = await self._get_with(token, path, query)
        if _refuses_token(reply) and product not in self._lacking_products:
            token = await self.tokens.valid_token(refused=token.access_token)
            reply = await self._get_with(token, path, query)
        if _refuses_token(reply):
            self._lacking_products.add(product)
            message = (
                f"Schwab refused even a new token for {reply.route} (401), so your app seems to lack the product "
                f'"{product} Production". Add it to the app in Schwab\'s developer portal.'
            )
            raise Failure("unauthorized", message)
        if reply.status == 200:
            self._lacking_products.discard(product)
        return reply

    async def send(self, method: str, path: str, body: object, time_limit: TimeLimit) -> Reply:
        """Send a request that may change the account, and return its reply whatever the status.

        It is sent a second time only after Schwab's own 401, which shows that the first was not acted on.
        """
        async with time_limit.reading():
            token = await self.tokens.valid_token()
        reply = await self.api.send_once(method, path, self._headers(token), body=body, timeout=time_limit.left())
        if not _refuses_token(reply):
            return reply
        async with time_limit.reading():
            token = await self.tokens.valid_token(refused=token.access_token)
        return await self.api.send_once(method, path, self._headers(token), body=body, timeout=time_limit.left())

    async def _get_with(self, token: TokenFile, path: str, query: Query | None) -> Reply:
        return await self.api.get_reply(path, self._headers(token), query)

    def _headers(self, token: TokenFile) -> dict[str, str]:
        """The token also joins the secrets that no error repeats."""
        # A reply may still echo an earlier token, so the latest few stay among the secrets.
        current = [token.access_token, token.refresh_token, self.login.client_id, self.login.client_secret]
        newest_first = dict.fromkeys([*current, *self.api.secrets])
        self.api.secrets = tuple(newest_first)[:MAX_SECRETS]
        return {"Authorization": f"Bearer {token.access_token}", "Accept": "application/json"}


def _refuses_token(reply: Reply) -> bool:
    return reply.status == 401 and not reply.blocked_on_the_way


def query_time(seconds: float) -> str:
    """A time in the only form that Schwab takes in a query: `2026-03-18T15:00:00.123Z`."""
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
