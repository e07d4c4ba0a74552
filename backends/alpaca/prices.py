"""Alpaca's market data as quotes, prices and contracts. Alpaca calls the latest prices of one symbol its "snapshot"."""

from datetime import datetime, timedelta
from decimal import Decimal
from typing import NamedTuple

from backends.alpaca.symbols import Kind
from backends.brokerage import calendar
from backends.brokerage.positions import GREEKS
from backends.brokerage.rows import Row
from schemas.market import Contract, Price, Quote
from schemas.times import NewYorkTime, UtcTime

SOURCE = "alpaca"


class _Today(NamedTuple):
    previous_close: Decimal | None
    volume: int | None


def _today(snapshot: Row, now: float, *, always_open: bool = False) -> _Today:
    """Until a symbol's first trade of the day, its `dailyBar` is still that of the last day on which it traded."""
    bar = snapshot.child("dailyBar")
    began = bar.time("t", UtcTime)
    if began and _is_over(began, now, always_open=always_open):
        return _Today(bar.positive("c"), 0)
    return _Today(snapshot.child("prevDailyBar").positive("c"), bar.count("v"))


def _is_over(bar_began: datetime, now: float, *, always_open: bool) -> bool:
    if always_open:
        return now >= (bar_began + timedelta(days=1)).timestamp()
    # A daily bar begins at midnight in New York, which has the same date in UTC.
    return bar_began.date() < calendar.trading_day_began(now).date()


def quote(symbol: str, kind: Kind, snapshot: Row, now: float) -> Quote:
    if kind == "index":  # it has only a value
        return Quote(symbol=symbol, last=snapshot.positive("v"), as_of=snapshot.time("t", NewYorkTime), source=SOURCE)
    last = snapshot.child("latestTrade").positive("p")
    today = _today(snapshot, now, always_open=kind == "coin")
    change = None
    change_pct = None
    if last and today.previous_close:
        change = last - today.previous_close
        change_pct = round(100 * change / today.previous_close, 4)
    return Quote(
        symbol=symbol,
        last=last,
        bid=snapshot.child("latestQuote").positive("bp"),
        ask=snapshot.child("latestQuote").positive("ap"),
        volume=today.volume,
        change=change,
        change_pct=change_pct,
        as_of=_as_of(snapshot),
        source=SOURCE,
    )


def _as_of(snapshot: Row) -> NewYorkTime | None:
    """The time of the last trade, unless that would make a bid and an ask of an earlier day look new."""
    traded = snapshot.child("latestTrade").time("t", NewYorkTime)
    quoted = snapshot.child("latestQuote").time("t", NewYorkTime)
    if traded and quoted and quoted.date() < traded.date():
        return quoted
    return traded or quoted


def option_price(snapshot: Row, now: float, *, delayed: bool) -> Price:
    latest_quote = snapshot.child("latestQuote")
    latest_trade = snapshot.child("latestTrade")
    bid, ask = _bid_and_ask(snapshot)
    mark = latest_trade.positive("p")
    if ask and bid is not None:
        mark = (bid + ask) / 2
    greeks = snapshot.child("greeks")
    return Price(
        bid=bid,
        ask=ask,
        mark=mark,
        previous_close=_today(snapshot, now).previous_close,
        delta=greeks.number("delta"),
        gamma=greeks.number("gamma"),
        theta=greeks.number("theta"),
        vega=greeks.number("vega"),
        iv=snapshot.positive("impliedVolatility"),
        as_of=latest_quote.time("t", NewYorkTime) or latest_trade.time("t", NewYorkTime),
        delayed=delayed,
    )


def contract(strike: Decimal, snapshot: Row, now: float, open_interest: int | None) -> Contract:
    bid, ask = _bid_and_ask(snapshot)
    greeks = snapshot.child("greeks")
    return Contract(
        strike=strike,
        bid=bid,
        ask=ask,
        last=snapshot.child("latestTrade").positive("p"),
        volume=_today(snapshot, now).volume,
        open_interest=open_interest,
        iv=snapshot.positive("impliedVolatility"),
        **{name: greeks.number(name) for name in (*GREEKS, "rho")},
    )


def _bid_and_ask(option: Row) -> tuple[Decimal | None, Decimal | None]:
    bid = option.child("latestQuote").number("bp")
    ask = option.child("latestQuote").positive("ap")
    if not bid and not ask:
        return None, None  # a bid of 0 is a price only if there is an ask
    return bid, ask
