"""A symbol's price at past times, from a broker's daily bars and its latest quote."""

from bisect import bisect_right
from collections.abc import Sequence
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import NamedTuple

from backends.brokerage import calendar
from backends.protocol import PriceFeed, QuoteSource
from schemas.times import NEW_YORK, NewYorkTime, UtcTime

OLDEST_CLOSE = timedelta(days=7)
"""An older close is no price: the symbol has stopped trading, or bars are missing."""
BAR_DELAY = timedelta(minutes=20)
"""How long after the close a day's bar is taken to be whole. Free data is 15 minutes late."""
LATEST_COVERS = timedelta(minutes=20)
"""How long ago a time may be for the latest price to stand for it."""
SPLIT_SUSPECTED = Decimal("0.15")
"""A quote whose previous close is this far from the last bar's is not adjusted as the bars are."""


class BarEnd(NamedTuple):
    """A closing price, and the moment from which it was known."""

    at: datetime
    price: Decimal


def first_day_needed(times: Sequence[UtcTime]) -> date:
    return NewYorkTime.of(min(times) - OLDEST_CLOSE).date()


async def stock_prices_at(feed: PriceFeed, symbol: str, times: Sequence[UtcTime], now: float) -> list[Decimal | None]:
    """`PastPrices.prices_at`, for what trades in the hours of the New York Stock Exchange."""
    if not times:
        return []
    closes = await feed.closes(symbol, first_day_needed(times))
    bars = [BarEnd(calendar.closes_at(close.day), close.price) for close in closes]
    whole = sorted(bar for bar in bars if bar.at + BAR_DELAY <= UtcTime.at(now))
    return await prices_from(whole, feed, symbol, times, session_began=_session_began(NewYorkTime.at(now)), now=now)


async def prices_from(
    bars: Sequence[BarEnd],
    source: QuoteSource,
    symbol: str,
    times: Sequence[UtcTime],
    *,
    session_began: datetime | None,
    now: float,
) -> list[Decimal | None]:
    """`bars` are whole, and oldest first. A time after `session_began` has none yet.

    Of those times only the last gets the latest price, if it is recent. Two that shared it would show no change.
    """
    if not bars or session_began is None or max(times) <= session_began:
        return [_last_close(bars, time) for time in times]
    prices = {time: _last_close(bars, time) for time in times if time <= session_began}
    last = max(times)
    if UtcTime.at(now) - last <= LATEST_COVERS:
        prices[last] = await _latest(bars, source, symbol, session_began)
    return [prices.get(time) for time in times]


def _session_began(now: datetime) -> datetime | None:
    """The open of the session whose bar is not whole yet, if there is one."""
    today = now.date()
    opened = datetime.combine(today, calendar.OPEN, NEW_YORK)
    if calendar.is_trading_day(today) and opened <= now < calendar.closes_at(today) + BAR_DELAY:
        return opened
    return None


def _last_close(bars: Sequence[BarEnd], time: datetime) -> Decimal | None:
    count = bisect_right(bars, time, key=lambda bar: bar.at)
    if count == 0 or time - bars[count - 1].at > OLDEST_CLOSE:
        return None
    return bars[count - 1].price


async def _latest(bars: Sequence[BarEnd], source: QuoteSource, symbol: str, session_began: datetime) -> Decimal | None:
    quote = (await source.quotes([symbol])).get(symbol)
    if quote is None or quote.last is None:
        return None
    if quote.as_of and quote.as_of < session_began:
        return _last_close(bars, session_began)
    if quote.change is not None:
        previous_close = quote.last - quote.change
        if abs(previous_close / bars[-1].price - 1) > SPLIT_SUSPECTED:
            return None
    return quote.last
