"""GET requests to Schwab, with the current access token."""

from datetime import UTC, datetime
from typing import TypeVar

from backends.http import ApiClient, HttpPool, Query, Reply
from backends.schwab.tokens import LOG_IN, TokenRefresher
from schemas.logins import SchwabLogin
from schemas.times import Clock

T = TypeVar("T")


class SchwabClient:
    def __init__(self, pool: HttpPool, login: SchwabLogin, clock: Clock, *, limit: int | None = None) -> None:
        """With `limit`, no more requests than that are sent in a minute."""
        self.login, self.tokens = login, TokenRefresher(login, clock)
        self.api = ApiClient(pool, login.api_url, name="Schwab", advice=LOG_IN, clock=clock, limit=limit)

    async def get(self, path: str, kind: type[T], query: Query | None = None, *, asked: bool = False) -> T:
        return self.api.read(await self.ask(path, query), kind, asked=asked)

    async def ask(self, path: str, query: Query | None = None) -> Reply:
        refused = None
        while True:
            token = await self.tokens.access(refused=refused)
            ours = token.access_token, token.refresh_token, self.login.client_id, self.login.client_secret
            self.api.secrets = tuple(dict.fromkeys((*ours, *self.api.secrets)))[:8]  # the previous ones too
            headers = {"Authorization": f"Bearer {token.access_token}", "Accept": "application/json"}
            if (reply := await self.api.ask(path, headers, query)).status != 401 or refused:
                return reply
            refused = token.access_token


def query_time(seconds: float) -> str:
    """The one spelling that Schwab takes."""
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
