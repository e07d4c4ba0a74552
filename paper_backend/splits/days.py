"""Between ex-dates and moments. Each is cached, because a read asks the same for every position."""

from datetime import date, datetime
from functools import lru_cache

from backends.brokerage import calendar
from schemas.times import NEW_YORK


@lru_cache(maxsize=64)
def day_of(moment: float) -> date:
    """The trading day that quotes then referred to."""
    return calendar.trading_day_began(moment).date()


@lru_cache(maxsize=64)
def start_of(day: date) -> float:
    """From this moment on an ex-date, trades are in new shares."""
    return datetime.combine(day, calendar.PRE_MARKET_OPEN, NEW_YORK).timestamp()


@lru_cache(maxsize=64)
def open_of(day: date) -> float:
    return datetime.combine(day, calendar.OPEN, NEW_YORK).timestamp()
