"""GET requests to Schwab, with the current access token."""

from datetime import UTC, datetime
from typing import TypeVar

from backends.api_client import ApiClient, Query, Reply
from backends.http import HttpPool
from backends.schwab.broker import SchwabLogin
from backends.schwab.token_file import TokenFile
from backends.schwab.tokens import LOG_IN, TokenRefresher
from schemas.times import Clock

T = TypeVar("T")

MAX_SECRETS = 8


class SchwabClient:
    """Sends one login's requests, and renews its access token when that runs out or is refused."""

    def __init__(self, pool: HttpPool, login: SchwabLogin, clock: Clock, *, limit: int | None = None) -> None:
        """With `limit`, no more requests than that are sent in a minute."""
        self.login = login
        self.tokens = TokenRefresher(login, clock)
        self.api = ApiClient(pool, login.api_url, name="Schwab", advice=LOG_IN, clock=clock, limit=limit)

    async def get(self, path: str, kind: type[T], query: Query | None = None, *, user_input: bool = False) -> T:
        """Send a GET, and decode its reply as `kind`. `ApiClient` explains `user_input`."""
        reply = await self.get_reply(path, query)
        return self.api.decode(reply, kind, user_input=user_input)

    async def get_reply(self, path: str, query: Query | None = None) -> Reply:
        """Send a GET, and return its reply whatever the status. After a 401 it is sent once more, with a new token."""
        token = await self.tokens.valid_token()
        reply = await self._get_with(token, path, query)
        if reply.status != 401 or reply.blocked_on_the_way:
            return reply
        token = await self.tokens.valid_token(refused=token.access_token)
        return await self._get_with(token, path, query)

    async def _get_with(self, token: TokenFile, path: str, query: Query | None) -> Reply:
        # A reply may still echo an earlier token, so the latest few stay among the secrets.
        current = [token.access_token, token.refresh_token, self.login.client_id, self.login.client_secret]
        newest_first = dict.fromkeys([*current, *self.api.secrets])
        self.api.secrets = tuple(newest_first)[:MAX_SECRETS]
        headers = {"Authorization": f"Bearer {token.access_token}", "Accept": "application/json"}
        return await self.api.get_reply(path, headers, query)


def query_time(seconds: float) -> str:
    """A time in the only form that Schwab takes in a query: `2026-03-18T15:00:00.123Z`."""
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
