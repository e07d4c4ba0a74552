"""Market 2's implied volatility, by strike, by time to expiry and by the market's fear.

The smile has the shape known as SSVI, whose option prices allow no arbitrage between strikes or expirations.
"""

import math

from paper_backend.simulated.market_factor import MARKET_VOLATILITY
from paper_backend.simulated.model import Range
from paper_backend.simulated.profiles import Profile

_PREMIUM = 1.03
"""Options are priced a little above the volatility that follows."""
_LEAST_VOLATILITY = 0.02
_OWN_SHARE_OF_FEAR = 0.2
"""How much of the market's fear spreads to a symbol's own variance."""
_FEAR_YEARS = 0.25
"""Half of the present fear is in an option with this long to run."""
_MARKET_SKEW = -0.7
# Times (1 + the size of the skew), this must stay under 2, or far strikes allow arbitrage.
_CURVATURE = 1.1
_STEEPEST_YEARS = 7 / 365
"""The smile steepens as expiry nears, but no further than at this time before it."""


class Surface:
    """One symbol's implied volatilities. `moneyness` is the logarithm of the strike over the stock's price."""

    def __init__(self, profile: Profile) -> None:
        market_variance = (_PREMIUM * profile.beta * MARKET_VOLATILITY) ** 2
        own_variance = (_PREMIUM * profile.own_volatility) ** 2
        self._usual_variance = max(market_variance + own_variance, _LEAST_VOLATILITY**2)
        self._fearful_variance = market_variance + _OWN_SHARE_OF_FEAR * own_variance
        # Protection against a falling market is dear: puts on most symbols, but calls on an inverse fund.
        correlation = math.copysign(math.sqrt(market_variance / self._usual_variance), profile.beta)
        self._skew = _MARKET_SKEW * correlation

    def at_the_money(self, years: float, fear: float) -> float:
        return math.sqrt(self._variance(years, fear))

    def volatility(self, moneyness: float, years: float, fear: float) -> float:
        variance = self._variance(years, fear)
        return math.sqrt(variance * self._smile(moneyness * self._steepness(variance * years)))

    def volatility_range(self, moneyness: Range, years: Range, fear: Range) -> Range:
        least_variance = min(self._variance(years[0], fear[0]), self._variance(years[1], fear[0]))
        most_variance = max(self._variance(years[0], fear[1]), self._variance(years[1], fear[1]))
        flattest = self._steepness(most_variance * years[1])
        steepest = self._steepness(least_variance * years[0])
        left = min(moneyness[0] * flattest, moneyness[0] * steepest)
        right = max(moneyness[1] * flattest, moneyness[1] * steepest)
        # The smile is convex, and lowest at minus twice the skew.
        least_smile = self._smile(min(max(-2 * self._skew, left), right))
        most_smile = max(self._smile(left), self._smile(right))
        return math.sqrt(least_variance * least_smile), math.sqrt(most_variance * most_smile)

    def _variance(self, years: float, fear: float) -> float:
        """Yearly, at the money."""
        return self._usual_variance + self._fearful_variance * (fear * fear - 1) / (1 + years / _FEAR_YEARS)

    def _steepness(self, total_variance: float) -> float:
        floored = total_variance + self._usual_variance * _STEEPEST_YEARS
        return _CURVATURE / math.sqrt(floored * (1 + total_variance))

    def _smile(self, distance: float) -> float:
        """The variance at that distance from the money, as a multiple of the variance at the money."""
        skew = self._skew
        return (1 + skew * distance + math.sqrt((distance + skew) ** 2 + 1 - skew * skew)) / 2
