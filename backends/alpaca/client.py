"""Alpaca's two HTTP hosts, which have one pair of keys and a rate limit each."""

from functools import partial
from typing import Any

import msgspec

from backends.alpaca.broker import AlpacaLogin
from backends.api_client import ApiClient, Query, Reply
from backends.brokerage.rows import Row
from backends.http import HttpPool
from schemas import wire
from schemas.errors import Failure
from schemas.times import Clock

MAX_PAGES = 50
"""A list with more pages than this is taken to be endless."""

_ADVICE = "Check ALPACA_API_KEY, ALPACA_SECRET_KEY and ALPACA_PAPER_TRADE: paper and live keys differ."
_DATA_ADVICE = f"{_ADVICE} Your data plan may also lack this feed."


class AlpacaClient:
    """A client for the trading host, one for the market data host, and the headers that both need."""

    def __init__(self, pool: HttpPool, login: AlpacaLogin, clock: Clock, *, limit: int | None = None) -> None:
        """With `limit`, each host is sent no more requests than that in a minute."""
        self.headers = {"APCA-API-KEY-ID": login.key, "APCA-API-SECRET-KEY": login.secret, "Accept": "application/json"}
        # Both hosts stand behind nginx, which answers wrong keys with its own page.
        host = partial(
            ApiClient, pool, secrets=[login.key, login.secret], clock=clock, limit=limit, refuses_with_a_page=True
        )
        self.trading = host(login.api_url, name="Alpaca", advice=_ADVICE)
        self.data = host(login.data_url, name="Alpaca's data host", advice=_DATA_ADVICE)

    async def get_list(self, path: str, query: Query | None = None) -> list[Any]:
        """A list from the trading host."""
        return await self.trading.get(path, list[Any], self.headers, query)

    async def get_object(self, path: str, query: Query | None = None) -> Row:
        """An object from the trading host."""
        return Row(await self.trading.get(path, dict[str, Any], self.headers, query))

    async def get_data(self, path: str, query: Query, *, user_input: bool = False) -> Row:
        """An object from the data host."""
        return self.decode_data(await self.data.get_reply(path, self.headers, query), user_input=user_input)

    def decode_data(self, reply: Reply, *, user_input: bool = False) -> Row:
        """A reply of the data host. One that refuses a feed which the data plan lacks is `unsupported`."""
        reason = _plan_refusal(reply)
        if reason:
            message = f"Your Alpaca data plan does not allow {reply.route} ({self.data.redact(reason)})."
            raise Failure("unsupported", f"{message} See the market data subscriptions in Alpaca's dashboard.")
        return Row(self.data.decode(reply, dict[str, Any], user_input=user_input))


def _plan_refusal(reply: Reply) -> str:
    """The reason that Alpaca gives with a 403, or "". Wrong keys get a 403 too, but only with the word "forbidden"."""
    if reply.status != 403:
        return ""
    try:
        reason = Row(wire.decode(reply.body, dict[str, Any])).text("message")
    except msgspec.DecodeError:
        return ""
    return "" if reason.lower().rstrip(".") == "forbidden" else reason
