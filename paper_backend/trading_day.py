"""When an account's day begins, which depends on the kind of prices that it has."""

from backends.brokerage import calendar
from paper_backend.repository.accounts import PriceKind
from schemas.times import new_york_midnight


def day_began(prices: PriceKind, at: float) -> float:
    """The start of the trading day that holds this moment. It is what `PriceSource.day_began` says."""
    if prices == "simulated":
        return new_york_midnight(at)
    return calendar.trading_day_began(at).timestamp()
