"""What can be asked. This module is light, since the tools are listed before the database is loaded."""

from typing import NamedTuple

from schemas.rules.history.times import Period, When

TRADES_IN_A_PAGE = 50


class PerformanceRequest(NamedTuple):
    """Give `period`, or either time or both. With none of them it is a month, and with only `end` all before it."""

    period: Period | None = None
    start: When | None = None
    end: When | None = None
    benchmark: str | None = None


class TradesRequest(NamedTuple):
    """No symbols means all."""

    symbols: tuple[str, ...] = ()
    start: When | None = None
    end: When | None = None
    offset: int = 0
    size: int = TRADES_IN_A_PAGE
