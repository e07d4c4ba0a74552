"""A broker's prices for the paper ledger: batched, briefly cached, and tradable only while the exchange is open."""

import re
from collections.abc import Collection, Sequence
from datetime import date, datetime
from decimal import Decimal

from backends.brokerage import calendar
from backends.cache import Cache
from backends.protocol import PriceFeed
from paper_backend.errors import RequestRefused
from paper_backend.repository.accounts import PriceKind
from runtime.tasks import together
from schemas.instruments import Instrument
from schemas.market import Chain, ChainRequest, MarketSession, Price, Quote
from schemas.times import NEW_YORK, Clock

PRICE_TTL = 2.0
"""Long enough for the five calls of a rebuild, and a second try, to share their prices."""
CHAIN_TTL = 5.0
TIMEOUT = 4.0
CLOSE_IS_FINAL_AFTER = 20 * 60
"""Seconds after the exchange closes until a closing price is trusted for settling."""

_ROOT_WITH_SHARE_CLASS = re.compile(r"([A-Z]+)([ABC])")


class RealPrices:
    """The `PriceSource` that asks a broker's feed, and keeps the exchange's hours."""

    kind: PriceKind = "real"
    timeline = None

    def __init__(self, feed: PriceFeed, clock: Clock) -> None:
        self.name = feed.name
        self.feed = feed
        self._clock = clock
        self._stocks = Cache[str, Quote](ttl=PRICE_TTL, size=20_000, timeout=TIMEOUT, clock=clock)
        self._options = Cache[Instrument, Price](ttl=PRICE_TTL, size=20_000, timeout=TIMEOUT, clock=clock)
        self._chains = Cache[ChainRequest, Chain](ttl=CHAIN_TTL, size=64, timeout=2 * TIMEOUT, clock=clock)
        self._closes = Cache[tuple[str, date], Decimal | None](ttl=600, size=1024, timeout=TIMEOUT, clock=clock)

    async def prices(self, instruments: Collection[Instrument]) -> dict[Instrument, Price]:
        symbols = sorted(instrument.symbol for instrument in instruments if not instrument.is_option)
        options = sorted(instrument for instrument in instruments if instrument.is_option)
        quotes, option_prices = await together(
            self.quotes(symbols), self._options.many(options, self.feed.option_prices)
        )
        stock_prices = {Instrument(symbol): _price(quote) for symbol, quote in quotes.items()}
        return stock_prices | option_prices

    async def quotes(self, symbols: Sequence[str]) -> dict[str, Quote]:
        return await self._stocks.many(symbols, self.feed.quotes)

    async def chain(self, request: ChainRequest) -> Chain:
        return await self._chains.one(request, lambda: self.feed.chain(request))

    async def close(self, symbol: str, day: date) -> Decimal | None:
        """The closing price of a day, for settling options. None until it is final."""
        if self._clock() < self.expires_at(day) + CLOSE_IS_FINAL_AFTER:
            return None
        return await self._closes.one((symbol, day), lambda: self._fetch_close(symbol, day))

    def session(self, now: float) -> MarketSession:
        return calendar.session(now)

    def check_open(self, now: float) -> None:
        session = calendar.session(now)
        if session != "OPEN":
            raise RequestRefused(
                f"The market is closed ({session}). It next opens at {calendar.next_open(now).isoformat()}.", 409
            )

    def day_began(self, now: float) -> float:
        return calendar.trading_day_began(now).timestamp()

    def session_began(self, now: float) -> float:
        return datetime.combine(calendar.trading_day_began(now).date(), calendar.OPEN, NEW_YORK).timestamp()

    def day_order_ends(self, now: float) -> float:
        """An order that is placed while the market is closed is for the next session."""
        in_session = calendar.session(now) == "OPEN"
        opened = calendar.trading_day_began(now) if in_session else calendar.next_open(now)
        return calendar.closes_at(opened.date()).timestamp()

    def expires_at(self, expiration: date) -> float:
        return calendar.closes_at(expiration).timestamp()

    async def _fetch_close(self, symbol: str, day: date) -> Decimal | None:
        """An option can be bought by its root, such as BRKB, under which a broker does not know the stock."""
        close = await self.feed.close(symbol, day)
        root = _ROOT_WITH_SHARE_CLASS.fullmatch(symbol)
        if close is None and root:
            return await self.feed.close(f"{root[1]}.{root[2]}", day)
        return close


def _price(quote: Quote) -> Price:
    middle = (quote.bid + quote.ask) / 2 if quote.bid and quote.ask else None
    close = None if quote.last is None or quote.change is None else quote.last - quote.change
    return Price(
        bid=quote.bid,
        ask=quote.ask,
        mark=quote.last or middle,
        previous_close=close,
        as_of=quote.as_of,
        delayed=quote.delayed is True,
    )
