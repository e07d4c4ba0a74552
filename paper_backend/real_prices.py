"""A broker's prices for the paper ledger: batched, briefly cached, and tradable only while the exchange is open."""

from collections.abc import Collection, Sequence
from datetime import date
from decimal import Decimal

from backends.brokerage import calendar
from backends.cache import Cache
from backends.protocol import PriceFeed
from paper_backend.accounts import PriceKind
from paper_backend.books import Refused
from runtime.tasks import together
from schemas.instruments import Instrument
from schemas.market import Chain, ChainRequest, MarketSession, Price, Quote
from schemas.times import Clock

PRICE_TTL, CHAIN_TTL = 2.0, 5.0
"""The five calls of a rebuild, and a second try, share their prices."""
TIMEOUT = 4.0
CLOSE_IS_FINAL_AFTER = 20 * 60


class RealPrices:
    kind: PriceKind = "real"

    def __init__(self, feed: PriceFeed, clock: Clock) -> None:
        self.name, self._feed, self._clock = feed.name, feed, clock
        self._stocks = Cache[str, Quote](ttl=PRICE_TTL, size=20_000, timeout=TIMEOUT, clock=clock)
        self._options = Cache[Instrument, Price](ttl=PRICE_TTL, size=20_000, timeout=TIMEOUT, clock=clock)
        self._chains = Cache[ChainRequest, Chain](ttl=CHAIN_TTL, size=64, timeout=2 * TIMEOUT, clock=clock)
        self._closes = Cache[tuple[str, date], Decimal | None](ttl=600, size=1024, timeout=TIMEOUT, clock=clock)

    async def prices(self, instruments: Collection[Instrument]) -> dict[Instrument, Price]:
        quotes, options = await together(
            self.quotes(sorted(held.symbol for held in instruments if not held.is_option)),
            self._options.many(sorted(held for held in instruments if held.is_option), self._feed.option_prices),
        )
        return {Instrument(symbol): _price(quote) for symbol, quote in quotes.items()} | options

    async def quotes(self, symbols: Sequence[str]) -> dict[str, Quote]:
        return await self._stocks.many(symbols, self._feed.quotes)

    async def chain(self, request: ChainRequest) -> Chain:
        return await self._chains.one(request, lambda: self._feed.chain(request))

    async def close(self, symbol: str, day: date) -> Decimal | None:
        if self._clock() < self.expires_at(day) + CLOSE_IS_FINAL_AFTER:
            return None
        return await self._closes.one((symbol, day), lambda: self._feed.close(symbol, day))

    def session(self, now: float) -> MarketSession:
        return calendar.session(now)

    def check_open(self, now: float) -> None:
        if (session := calendar.session(now)) != "OPEN":
            raise Refused(
                f"The market is closed ({session}). It next opens at {calendar.next_open(now).isoformat()}.", 409
            )

    def day_began(self, now: float) -> float:
        return calendar.trading_day_began(now).timestamp()

    def expires_at(self, expiration: date) -> float:
        return calendar.closes_at(expiration).timestamp()


def _price(quote: Quote) -> Price:
    middle = (quote.bid + quote.ask) / 2 if quote.bid and quote.ask else None
    close = None if quote.last is None or quote.change is None else quote.last - quote.change
    return Price(bid=quote.bid, ask=quote.ask, mark=quote.last or middle, previous_close=close)
