"""The New York Stock Exchange's hours, holidays and early closes."""

from datetime import date, datetime, time, timedelta
from functools import cache

import holidays

from schemas.market import MarketSession
from schemas.times import NEW_YORK

OPEN = time(9, 30)
CLOSE = time(16)
EARLY_CLOSE = time(13)
PRE_MARKET_OPEN = time(4)
"""From this time on, a quote's previous close is that of the last session."""


@cache
def _days(category: str) -> holidays.HolidayBase:
    return holidays.financial_holidays("NYSE", categories=category)


def _is_weekend(day: date) -> bool:
    return day.weekday() >= 5


def _closes_early(day: date) -> bool:
    return day in _days("half_day")


def is_trading_day(day: date) -> bool:
    return not _is_weekend(day) and day not in _days("public")


def closes_at(day: date) -> datetime:
    close = EARLY_CLOSE if _closes_early(day) else CLOSE
    return datetime.combine(day, close, NEW_YORK)


def session(now: float) -> MarketSession:
    moment = datetime.fromtimestamp(now, NEW_YORK)
    day = moment.date()
    if _is_weekend(day):
        return "CLOSED_WEEKEND"
    if not is_trading_day(day):
        return "CLOSED_HOLIDAY"
    if moment.time() < OPEN:
        return "PRE_MARKET"
    if moment < closes_at(day):
        return "OPEN"
    return "CLOSED_EARLY" if _closes_early(day) else "POST_MARKET"


def next_open(now: float) -> datetime:
    moment = datetime.fromtimestamp(now, NEW_YORK)
    day = moment.date()
    if moment.time() >= OPEN:
        day += timedelta(days=1)
    while not is_trading_day(day):
        day += timedelta(days=1)
    return datetime.combine(day, OPEN, NEW_YORK)


def previous_trading_day(day: date) -> date:
    day -= timedelta(days=1)
    while not is_trading_day(day):
        day -= timedelta(days=1)
    return day


def trading_day_began(now: float) -> datetime:
    """The start of the trading day that quotes now refer to. On a weekend it is Friday's."""
    moment = datetime.fromtimestamp(now, NEW_YORK)
    day = moment.date()
    if moment.time() < PRE_MARKET_OPEN:
        day -= timedelta(days=1)
    while not is_trading_day(day):
        day -= timedelta(days=1)
    return datetime.combine(day, PRE_MARKET_OPEN, NEW_YORK)
