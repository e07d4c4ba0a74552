"""Schwab's market data as quotes, prices and contracts."""

from decimal import Decimal

from msgspec import UNSET
from msgspec.structs import replace

from backends.brokerage import calendar
from backends.brokerage.positions import GREEKS
from backends.brokerage.rows import Row
from schemas.market import Contract, Price, Quote
from schemas.times import NewYorkTime

SOURCE = "schwab"
NOT_KNOWN = -999
"""What Schwab writes for a figure that it does not have."""


def quote(symbol: str, entry: Row, now: float) -> Quote:
    """`entry` is one symbol's part of the reply to a request for quotes."""
    row = entry.child("quote")
    traded_at = row.time("tradeTime", NewYorkTime)
    found = Quote(
        symbol=symbol,
        last=row.positive("lastPrice") or row.positive("nAV"),  # a mutual fund has only its net asset value
        bid=row.positive("bidPrice"),
        ask=row.positive("askPrice"),
        volume=row.count("totalVolume"),
        change=row.number("netChange"),
        change_pct=row.number("netPercentChange"),
        as_of=row.time("quoteTime", NewYorkTime) or traded_at,
        source=SOURCE,
        delayed=True if _is_delayed(entry) else UNSET,
    )
    if _is_of_the_last_session(traded_at, now):
        return replace(found, volume=0, change=Decimal(0), change_pct=Decimal(0))
    return found


def option_price(entry: Row, now: float) -> Price:
    """`entry` is one option's part of the reply to a request for quotes."""
    row = entry.child("quote")
    bid = _known(row, "bidPrice")
    ask = row.positive("askPrice")
    if not bid and not ask:
        bid = None  # a bid of 0 is a price only if there is an ask
    estimated_mark = row.positive("lastPrice")
    if ask and bid is not None:
        estimated_mark = (bid + ask) / 2
    mark = row.positive("mark") or estimated_mark
    # An option's mark moves with its quotes, whether or not it trades.
    as_of = row.time("quoteTime", NewYorkTime) or row.time("tradeTime", NewYorkTime)
    return Price(
        bid=bid,
        ask=ask,
        mark=mark,
        previous_close=mark if _is_of_the_last_session(as_of, now) else row.positive("closePrice"),
        delta=_known(row, "delta"),
        gamma=_known(row, "gamma"),
        theta=_known(row, "theta"),
        vega=_known(row, "vega"),
        iv=_volatility(row),
        underlying_price=row.positive("underlyingPrice"),
        as_of=as_of,
        delayed=_is_delayed(entry),
    )


def contract(strike: Decimal, row: Row, now: float) -> Contract:
    """`row` is one option in a chain."""
    not_traded_today = _is_of_the_last_session(row.time("tradeTimeInLong", NewYorkTime), now)
    return Contract(
        strike=strike,
        bid=_known(row, "bid"),
        ask=_known(row, "ask"),
        last=row.positive("last"),
        volume=0 if not_traded_today else row.count("totalVolume"),
        open_interest=row.count("openInterest"),
        iv=_volatility(row),
        **{name: _known(row, name) for name in (*GREEKS, "rho")},
    )


def _is_of_the_last_session(time: NewYorkTime | None, now: float) -> bool:
    """Until a symbol's first activity of the day, its change, close and volume may still be the last session's."""
    if time is None:
        return False
    today = calendar.trading_day_began(now).date()
    return time.date() < today and time.date() >= calendar.previous_trading_day(today)


def _is_delayed(entry: Row) -> bool:
    return entry.fields.get("realtime") is False


def _volatility(row: Row) -> Decimal | None:
    """As a ratio. Schwab gives a percentage."""
    percent = row.positive("volatility")
    return None if percent is None else percent.scaleb(-2)


def _known(row: Row, field: str) -> Decimal | None:
    number = row.number(field)
    return None if number == NOT_KNOWN else number
