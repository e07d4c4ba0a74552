"""The platform's routes for market data, answered from the price source."""

from weakref import WeakKeyDictionary

from starlette.requests import Request

from paper_backend.caller import Caller
from paper_backend.errors import RequestRefused
from paper_backend.prices import PriceSource
from schemas.market import Pulse, Quotes
from schemas.rules import arguments
from schemas.rules.pulse import INDEX_FUNDS, derive_pulse
from schemas.times import Clock, UtcTime


class MarketRoutes:
    """The handlers for market data, which each caller gets from the market that its account lives in."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._last_pulses: WeakKeyDictionary[PriceSource, Pulse] = WeakKeyDictionary()

    async def quote(self, request: Request, caller: Caller) -> object:
        symbol = arguments.symbol("symbol", request.path_params["symbol"])
        quotes = await caller.source.quotes([symbol])
        if symbol not in quotes:
            raise RequestRefused(f"There is no quote for {symbol}. Check the symbol.", 404)
        return quotes[symbol]

    async def quotes(self, request: Request, caller: Caller) -> object:
        symbols = arguments.symbols("symbols", request.query_params.get("symbols"), arguments.MAX_QUOTES)
        return Quotes.of(symbols, await caller.source.quotes(symbols))

    async def chain(self, request: Request, caller: Caller) -> object:
        return await caller.source.chain(arguments.chain({**request.query_params, **request.path_params}))

    async def status(self, request: Request, caller: Caller) -> object:
        return {"session": caller.source.session(self._clock())}

    async def pulse(self, request: Request, caller: Caller) -> object:
        quotes = await caller.source.quotes(INDEX_FUNDS)
        now = self._clock()
        previous = self._last_pulses.get(caller.source)
        pulse = derive_pulse(quotes, caller.source.session(now), UtcTime.at(now), previous)
        self._last_pulses[caller.source] = pulse
        return pulse
