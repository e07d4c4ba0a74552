"""Market 2: each price follows the market by its beta, and has a random walk of its own."""

import hashlib
import math
from functools import lru_cache

from paper_backend.simulated import market_factor
from paper_backend.simulated.implied_volatility import Surface
from paper_backend.simulated.model import CENTS, VOLATILITY_SECONDS, Grid, Range, scaled
from paper_backend.simulated.profiles import VIX, WELL_KNOWN, profile_of
from paper_backend.simulated.walk import shared_walk
from schemas.rules.option_model import YEAR_SECONDS
from schemas.symbols import symbol_key

_LEAST_CENTS = 2
"""So that the bid, which is a cent lower, is above 0."""
_MARGIN = 1e-12
"""A range is widened by this part of the price, which is more than floating point can lose."""
_VIX_YEARS = 30 / 365


class _Stock:
    """One symbol's price in cents, before it is rounded."""

    def __init__(self, key: str) -> None:
        profile = profile_of(key)
        digest = hashlib.sha256(f"walk of {profile.walk or key}".encode()).digest()
        self.surface = Surface(profile)
        self.shares_per_second = 20 + digest[0]
        self._beta = profile.beta
        self._own_volatility = profile.own_volatility
        self._walk = shared_walk()
        self._shift = int.from_bytes(digest[1:6])
        """The symbol's own walk is the shared one, read this many seconds later."""
        self._level = 1.0
        self._level = 100 * profile.level / self.at(market_factor.REFERENCE_TIME)

    def at(self, second: int) -> float:
        own = self._own_volatility * self._walk.at(second + self._shift)
        return self._level * math.exp(self._beta * market_factor.move(second) + own)

    def range(self, start: int, end: int) -> Range:
        low, high = scaled(market_factor.move_range(start, end), self._beta)
        if self._own_volatility:
            own = scaled(self._walk.range(start + self._shift, end + self._shift), self._own_volatility)
            low += own[0]
            high += own[1]
        return self._level * math.exp(low), self._level * math.exp(high)


class _VolatilityIndex(_Stock):
    """VIX: the implied volatility, in percent, of an SPX option that is at the money and has 30 days to run."""

    _SPX = Surface(WELL_KNOWN["SPX"])

    def at(self, second: int) -> float:
        return self._at_fear(market_factor.fear(second))

    def range(self, start: int, end: int) -> Range:
        low, high = market_factor.fear_range(start, end)
        return self._at_fear(low), self._at_fear(high)

    def _at_fear(self, fear: float) -> float:
        return 100 * 100 * self._SPX.at_the_money(_VIX_YEARS, fear)


@lru_cache(maxsize=16_384)
def _stock(symbol: str) -> _Stock:
    key = symbol_key(symbol)
    return _VolatilityIndex(key) if key == VIX else _Stock(key)


@lru_cache(maxsize=64)
def _price_range(symbol: str, start: int, end: int) -> Range:
    """Cached because each leg of a spread asks for it."""
    low, high = _stock(symbol).range(start, end)
    return low * (1 - _MARGIN), high * (1 + _MARGIN)


def _last_revision(second: int) -> int:
    return second - second % VOLATILITY_SECONDS


class FactorMarket:
    """The `MarketModel` of market 2.

    Implied volatility stands still between its revisions. Then only the stock's price and the time move a spread's
    legs, and a search can tell closely how far they offset each other.
    """

    # Paper cash earns no interest and paper stocks pay no dividend. Any other rate would allow arbitrage, and would
    # make some puts worth less the later they expire.
    interest_rate = 0.0
    quote_error = 0.0

    def grid(self, symbol: str) -> Grid:
        return CENTS

    def unrounded_spot(self, symbol: str, second: int) -> float:
        return _stock(symbol).at(second)

    def unrounded_spot_range(self, symbol: str, start: int, end: int) -> Range:
        return _price_range(symbol, start, end)

    def spot(self, symbol: str, second: int) -> float:
        cents = round(_stock(symbol).at(second))
        return cents if cents > _LEAST_CENTS else _LEAST_CENTS

    def spot_range(self, symbol: str, start: int, end: int) -> Range:
        low, high = _price_range(symbol, start, end)
        return max(round(low), _LEAST_CENTS), max(round(high), _LEAST_CENTS)

    def volatility(self, symbol: str, strike: float, expiry: int, second: int) -> float:
        stock = _stock(symbol)
        revised = _last_revision(second)
        moneyness = math.log(strike / stock.at(revised))
        return stock.surface.volatility(moneyness, (expiry - revised) / YEAR_SECONDS, market_factor.fear(revised))

    def volatility_range(self, symbol: str, strike: float, expiry: int, start: int, end: int) -> Range:
        first = _last_revision(start)
        last = _last_revision(end)
        if first == last:
            volatility = self.volatility(symbol, strike, expiry, start)
            return volatility, volatility
        low, high = _price_range(symbol, first, end)
        return _stock(symbol).surface.volatility_range(
            moneyness=(math.log(strike / high), math.log(strike / low)),
            years=((expiry - last) / YEAR_SECONDS, (expiry - first) / YEAR_SECONDS),
            fear=market_factor.fear_range(first, end),
        )

    def shares_per_second(self, symbol: str) -> int:
        return _stock(symbol).shares_per_second
