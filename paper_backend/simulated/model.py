"""What a version of the simulated market must say. Prices are in cents, and times in whole seconds."""

from typing import Protocol

YEAR_SECONDS = 365 * 86_400
VOLATILITY_SECONDS = 300
"""An option's implied volatility changes only at multiples of this time."""

Range = tuple[float, float]
"""A lower and an upper bound. They need not be reached, but the closer they are the faster a search is."""


class MarketModel(Protocol):
    """Each `_range` method bounds its namesake over the seconds from `start` up to and including `end`."""

    interest_rate: float
    quote_error: float
    """How far `spot` can be from a whole number of cents."""

    def spot(self, symbol: str, second: int) -> float:
        """The stock's price, which is at least 2 cents."""

    def spot_range(self, symbol: str, start: int, end: int) -> Range: ...

    def volatility(self, symbol: str, strike: float, expiry: int, second: int) -> float:
        """The implied volatility of the call and the put. `second` is not after `expiry`."""

    def volatility_range(self, symbol: str, strike: float, expiry: int, start: int, end: int) -> Range: ...

    def shares_per_second(self, symbol: str) -> int: ...


def scaled(bounds: Range, factor: float) -> Range:
    low, high = bounds
    if factor < 0:
        return high * factor, low * factor
    return low * factor, high * factor
