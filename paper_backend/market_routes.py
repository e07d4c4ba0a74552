"""The platform's routes for market data, answered from the price source."""

from starlette.requests import Request

from paper_backend.errors import RequestRefused
from paper_backend.ledger import Ledger
from paper_backend.prices import PriceSource
from schemas.market import Pulse, Quotes
from schemas.rules import arguments
from schemas.rules.pulse import INDEX_FUNDS, derive_pulse
from schemas.times import Clock, UtcTime


class MarketRoutes:
    """The handlers for market data. Like every handler they are given the caller's ledger, but they need none."""

    def __init__(self, source: PriceSource, clock: Clock) -> None:
        self._source = source
        self._clock = clock
        self._last_pulse: Pulse | None = None

    async def quote(self, request: Request, ledger: Ledger) -> object:
        symbol = arguments.symbol("symbol", request.path_params["symbol"])
        quotes = await self._source.quotes([symbol])
        if symbol not in quotes:
            raise RequestRefused(f"There is no quote for {symbol}. Check the symbol.", 404)
        return quotes[symbol]

    async def quotes(self, request: Request, ledger: Ledger) -> object:
        symbols = arguments.symbols("symbols", request.query_params.get("symbols"), arguments.MAX_QUOTES)
        return Quotes.of(symbols, await self._source.quotes(symbols))

    async def chain(self, request: Request, ledger: Ledger) -> object:
        return await self._source.chain(arguments.chain({**request.query_params, **request.path_params}))

    async def status(self, request: Request, ledger: Ledger) -> object:
        return {"session": self._source.session(self._clock())}

    async def pulse(self, request: Request, ledger: Ledger) -> object:
        quotes = await self._source.quotes(INDEX_FUNDS)
        now = self._clock()
        self._last_pulse = derive_pulse(quotes, self._source.session(now), UtcTime.at(now), self._last_pulse)
        return self._last_pulse
