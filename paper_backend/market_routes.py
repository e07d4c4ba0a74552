"""The platform's routes for market data, answered from the price source."""

from starlette.requests import Request

from paper_backend.books import Books, Refused
from paper_backend.prices import PriceSource
from schemas.market import Pulse, Quotes
from schemas.rules import arguments
from schemas.rules.pulse import INDEX_FUNDS, derive_pulse
from schemas.times import Clock, UtcTime


class MarketRoutes:
    def __init__(self, source: PriceSource, clock: Clock) -> None:
        self._source, self._clock = source, clock
        self._last_pulse: Pulse | None = None

    async def quote(self, request: Request, books: Books) -> object:
        symbol = arguments.symbol("symbol", request.path_params["symbol"])
        if (quote := (await self._source.quotes([symbol])).get(symbol)) is None:
            raise Refused(f"There is no quote for {symbol}. Check the symbol.", 404)
        return quote

    async def quotes(self, request: Request, books: Books) -> object:
        symbols = arguments.symbols("symbols", request.query_params.get("symbols"), arguments.MAX_QUOTES)
        return Quotes.of(symbols, await self._source.quotes(symbols))

    async def chain(self, request: Request, books: Books) -> object:
        return await self._source.chain(arguments.chain({**request.query_params, **request.path_params}))

    async def status(self, request: Request, books: Books) -> object:
        return {"session": self._source.session(self._clock())}

    async def pulse(self, request: Request, books: Books) -> object:
        quotes, now = await self._source.quotes(INDEX_FUNDS), self._clock()
        self._last_pulse = derive_pulse(quotes, self._source.session(now), UtcTime.at(now), self._last_pulse)
        return self._last_pulse
