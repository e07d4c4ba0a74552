"""Asking a platform's three optional routes that tell an account's past."""

from collections.abc import Mapping, Sequence
from decimal import Decimal
from itertools import pairwise
from typing import TypeVar

import msgspec

from backends.api_client import ApiClient, Query
from runtime.clocks import Clocks, Now
from schemas import wire
from schemas.activity import ActivityPage, ValuationPage
from schemas.times import Clock, UtcTime

T = TypeVar("T")

ACTIVITY = "/activity"
VALUATIONS = "/valuations"
PAST_PRICES = "/prices"
NO_SUCH_ROUTE = (404, 405, 501)
MAX_TIMES = 64
"""In one request for past prices."""
MISSING_FOR = 600.0
"""The seconds for which a route that was not found is not asked again. A platform may be upgraded."""


class PastPricesReply(msgspec.Struct, frozen=True):
    """One price for each time that was asked for."""

    prices: list[Decimal | None]


class PastClient:
    """Asks the routes, checks their replies, and remembers which of them the platform lacks."""

    def __init__(self, api: ApiClient, prefix: str, headers: Mapping[str, str], clock: Clock) -> None:
        self._api = api
        self._prefix = prefix
        self._headers = headers
        self._clocks = Clocks(clock)
        self._missed_at: dict[str, Now] = {}

    def is_missing(self, route: str) -> bool:
        return route in self._missed_at and self._clocks.age(self._missed_at[route]) < MISSING_FOR

    async def activity(self, cursor: str | None) -> ActivityPage | None:
        """None if the platform has no such route."""
        page = await self._get(ACTIVITY, ActivityPage, {} if cursor is None else {"cursor": cursor})
        if page is not None and page.more and page.cursor == cursor:
            raise self._bad_reply(ACTIVITY, "it says that there is more, and its `cursor` has not moved")
        return page

    async def valuations(self, after: UtcTime | None, before: UtcTime) -> ValuationPage:
        query = {"before": before.isoformat()}
        if after is not None:
            query["after"] = after.isoformat()
        page = await self._get(VALUATIONS, ValuationPage, query) or ValuationPage()
        times = [valuation.at for valuation in page.valuations]
        if page.more and not times:
            raise self._bad_reply(VALUATIONS, "it says that there is more, and has no valuation to go on from")
        if after is not None and times:
            times.insert(0, after)
        if any(earlier >= later for earlier, later in pairwise([*times, before])):
            raise self._bad_reply(VALUATIONS, "its valuations are not in order between the two times")
        return page

    async def prices_at(self, symbol: str, times: Sequence[UtcTime]) -> list[Decimal | None]:
        prices: list[Decimal | None] = []
        for start in range(0, len(times), MAX_TIMES):
            batch = times[start : start + MAX_TIMES]
            query = {"symbol": symbol, "times": ",".join(time.isoformat() for time in batch)}
            reply = await self._get(PAST_PRICES, PastPricesReply, query, user_input=True)
            if reply is None:
                return [None] * len(times)
            if len(reply.prices) != len(batch):
                raise self._bad_reply(PAST_PRICES, f"it has {len(reply.prices)} prices for {len(batch)} times")
            if not all(price is None or wire.is_amount(price) for price in reply.prices):
                raise self._bad_reply(PAST_PRICES, "a price is not a usable number")
            prices += reply.prices
        return prices

    async def _get(self, route: str, kind: type[T], query: Query, *, user_input: bool = False) -> T | None:
        reply = await self._api.get_reply(self._prefix + route, self._headers, query)
        if reply.status in NO_SUCH_ROUTE:
            self._missed_at[route] = self._clocks.now()
            return None
        return self._api.decode(reply, kind, user_input=user_input)

    def _bad_reply(self, route: str, cause: str) -> Exception:
        return self._api.bad_reply(f"GET {self._prefix}{route}", cause)
