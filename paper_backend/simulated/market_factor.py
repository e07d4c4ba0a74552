"""What all symbols of market 2 have in common: the market's move, and its fear.

The move is a logarithm. It is the sum of a random walk, of sharp falls from which the market recovers, and of a trend.
"""

import math
from bisect import bisect_right
from functools import cache, lru_cache
from random import Random

from paper_backend.simulated.model import Range, scaled
from paper_backend.simulated.walk import shared_walk
from schemas.rules.option_model import DAY_SECONDS, YEAR_SECONDS

MARKET_VOLATILITY = 0.165
"""Yearly, and without the falls."""
REFERENCE_TIME = 1_779_480_000
"""2026-05-22 at 16:00 in New York, when each symbol is at the level of its profile."""

_FALLS_SEED = 1
_FALLS_END = 230 * YEAR_SECONDS
# The trend is 6% a year at the reference time. It flattens over the decades, or inverse funds would fall to nothing.
_TREND_LIMIT = 0.72
_TREND_SECONDS = 12 * YEAR_SECONDS


class _Falls:
    """Straight lines through the corners of each fall: a gap within one second, a slide, a rebound and a recovery."""

    def __init__(self) -> None:
        random = Random(_FALLS_SEED)

        def days(least: float, most: float) -> int:
            return int(DAY_SECONDS * (least + (most - least) * random.random()))

        self._times = [0]
        self._values = [0.0]
        while self._times[-1] < _FALLS_END:
            depth = 0.07 + 0.23 * random.random() ** 2
            self._add_corner(days(90, 600), 0)
            self._add_corner(1, -depth / 6)
            self._add_corner(int(days(25, 50) * depth), -depth)
            self._add_corner(days(20, 45), -depth / 2)
            self._add_corner(days(60, 200), 0)

    def _add_corner(self, seconds_later: int, value: float) -> None:
        self._times.append(self._times[-1] + seconds_later)
        self._values.append(value)

    def at(self, second: int) -> float:
        after = bisect_right(self._times, second)
        if after in (0, len(self._times)):
            return 0.0
        part = (second - self._times[after - 1]) / (self._times[after] - self._times[after - 1])
        return self._values[after - 1] + part * (self._values[after] - self._values[after - 1])

    def range(self, start: int, end: int) -> Range:
        values = self._values[bisect_right(self._times, start) : bisect_right(self._times, end)]
        values += (self.at(start), self.at(end))
        return min(values), max(values)


@cache
def _falls() -> _Falls:
    return _Falls()


def _trend(second: int) -> float:
    return _TREND_LIMIT * math.tanh((second - REFERENCE_TIME) / _TREND_SECONDS)


def _swing(second: int) -> float:
    """The move without its trend."""
    return MARKET_VOLATILITY * shared_walk().at(second) + _falls().at(second)


@lru_cache(maxsize=64)
def _swing_range(start: int, end: int) -> Range:
    walk = scaled(shared_walk().range(start, end), MARKET_VOLATILITY)
    falls = _falls().range(start, end)
    return walk[0] + falls[0], walk[1] + falls[1]


@lru_cache(maxsize=64)
def move(second: int) -> float:
    return _swing(second) + _trend(second)


def move_range(start: int, end: int) -> Range:
    low, high = _swing_range(start, end)
    return low + _trend(start), high + _trend(end)


@lru_cache(maxsize=64)
def fear(second: int) -> float:
    """The volatility that the market expects in the next days, as a multiple of the usual one."""
    return _fear_at(MARKET_VOLATILITY * shared_walk().average.at(second) - _swing(second))


@lru_cache(maxsize=64)
def fear_range(start: int, end: int) -> Range:
    average = scaled(shared_walk().average.range(start, end), MARKET_VOLATILITY)
    swing = _swing_range(start, end)
    return _fear_at(average[0] - swing[1]), _fear_at(average[1] - swing[0])


def _fear_at(drop: float) -> float:
    """`drop` is how far the market is under its recent average. The result is 1 at 0, 1.4 at 5% and 3.3 at 20%."""
    return 0.61 + 6.5 * (drop + math.hypot(drop, 0.06))
