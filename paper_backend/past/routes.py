"""The platform's routes for an account's past."""

import contextlib
from collections.abc import Iterator

from starlette.requests import Request

from backends.platform_past import MAX_TIMES, PastPricesReply
from paper_backend.caller import Caller
from paper_backend.errors import RequestRefused
from paper_backend.past.activity import activity_page
from paper_backend.past.protocol import Past
from paper_backend.past.real import RealPast
from paper_backend.past.simulated import SimulatedPast
from paper_backend.past.valuations import Valuations
from paper_backend.prices import PriceSource
from paper_backend.real_prices import RealPrices
from schemas.errors import Failure
from schemas.rules import arguments
from schemas.times import Clock, UtcTime

EARLIEST = UtcTime.parse("0001-01-01T00:00:00+00:00")
LATEST = UtcTime.parse("9999-12-30T00:00:00+00:00")
PRICED_YEARS = range(1900, 9000)


def past_of(source: PriceSource, clock: Clock) -> Past | None:
    """None for a source that knows only the present."""
    if isinstance(source, RealPrices):
        return RealPast(source, clock)
    return None if source.timeline is None else SimulatedPast(clock)


async def activity(request: Request, caller: Caller) -> object:
    return activity_page(caller.ledger, request.query_params.get("cursor") or None)


class PricedPastRoutes:
    """The handlers that need the prices of the past."""

    def __init__(self, past: Past) -> None:
        self._past = past
        self._valuations = Valuations(past)

    async def valuations(self, request: Request, caller: Caller) -> object:
        query = request.query_params
        after = _time("after", query["after"]) if query.get("after") else EARLIEST
        before = _time("before", query["before"]) if query.get("before") else LATEST
        with _feed_failures_as_503():
            return await self._valuations.page(caller, min(after, LATEST), min(before, LATEST))

    async def prices(self, request: Request, caller: Caller) -> object:
        symbol = arguments.symbol("symbol", request.query_params.get("symbol"))
        texts = request.query_params.get("times", "").split(",")
        if len(texts) > MAX_TIMES:
            raise RequestRefused(f"`times` has {len(texts):,} times, and may have at most {MAX_TIMES}.", 422)
        times = [_time("times", text) for text in texts]
        if any(time.year not in PRICED_YEARS for time in times):
            raise RequestRefused(f"`times` must be in the years {PRICED_YEARS[0]} to {PRICED_YEARS[-1]}.", 422)
        with _feed_failures_as_503():
            return PastPricesReply(await self._past.prices_at(caller, symbol, times))


def _time(name: str, text: str) -> UtcTime:
    try:
        return UtcTime.parse(text)
    except ValueError as error:
        raise RequestRefused(f"`{name}`: {error}. In a URL, a plus sign is written %2B.", 422) from None


@contextlib.contextmanager
def _feed_failures_as_503() -> Iterator[None]:
    """After a 429 a client would hold back its five calls too."""
    try:
        yield
    except Failure as failure:
        raise RequestRefused(str(failure), 503) from None
