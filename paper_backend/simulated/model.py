"""What a version of the simulated market must say. Prices are in ticks, and times in whole seconds."""

from decimal import Decimal
from typing import NamedTuple, Protocol

VOLATILITY_SECONDS = 300
"""An option's implied volatility changes only at multiples of this time."""

Range = tuple[float, float]
"""A lower and an upper bound. They need not be reached, but the closer they are the faster a search is."""


class Grid(NamedTuple):
    """The prices at which a stock and its options are quoted."""

    tick: Decimal
    """The step between prices, in dollars. It is a cent, or a cent divided by a power of ten."""
    half_spread: int
    """The ticks from the stock's price to its bid and to its ask."""


CENTS = Grid(Decimal("0.01"), half_spread=1)


class MarketModel(Protocol):
    """Each `_range` method bounds its namesake over the seconds from `start` up to and including `end`."""

    interest_rate: float
    quote_error: float
    """How far `spot` can be from a whole number of ticks."""

    def grid(self, symbol: str) -> Grid: ...

    def spot(self, symbol: str, second: int) -> float:
        """The stock's price, which is high enough for a bid above 0."""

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
