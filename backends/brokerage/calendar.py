"""The New York Stock Exchange's hours, holidays and early closes."""

from datetime import date, datetime, time, timedelta
from functools import cache

import holidays

from schemas.market import MarketSession
from schemas.times import NEW_YORK

OPEN, CLOSE, EARLY_CLOSE = time(9, 30), time(16), time(13)
QUOTES_ROLL = time(4)
"""Pre-market trading begins, and from then on a quote's previous close is the last session's."""


@cache
def _days(category: str) -> holidays.HolidayBase:
    return holidays.financial_holidays("NYSE", categories=category)


def is_trading_day(day: date) -> bool:
    return day.weekday() < 5 and day not in _days("public")


def closes_at(day: date) -> datetime:
    return datetime.combine(day, EARLY_CLOSE if day in _days("half_day") else CLOSE, NEW_YORK)


def session(now: float) -> MarketSession:
    moment = datetime.fromtimestamp(now, NEW_YORK)
    if not is_trading_day(day := moment.date()):
        return "CLOSED_WEEKEND" if day.weekday() >= 5 else "CLOSED_HOLIDAY"
    if moment.time() < OPEN:
        return "PRE_MARKET"
    if moment < closes_at(day):
        return "OPEN"
    return "CLOSED_EARLY" if day in _days("half_day") else "POST_MARKET"


def next_open(now: float) -> datetime:
    moment = datetime.fromtimestamp(now, NEW_YORK)
    day = moment.date() + timedelta(days=moment.time() >= OPEN)
    while not is_trading_day(day):
        day += timedelta(days=1)
    return datetime.combine(day, OPEN, NEW_YORK)


def trading_day_began(now: float) -> datetime:
    """The start of the trading day that quotes now refer to. On a weekend it is Friday's."""
    moment = datetime.fromtimestamp(now, NEW_YORK)
    day = moment.date() - timedelta(days=moment.time() < QUOTES_ROLL)
    while not is_trading_day(day):
        day -= timedelta(days=1)
    return datetime.combine(day, QUOTES_ROLL, NEW_YORK)
