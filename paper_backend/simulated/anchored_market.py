"""Market 2 as one account sees it: some symbols are at other levels, and move by the same percentages."""

from bisect import bisect_left
from collections import defaultdict

from paper_backend.repository.copies import Anchor, Anchors, VolatilityFactor
from paper_backend.simulated.factor_market import FactorMarket
from paper_backend.simulated.model import CENTS, Grid, Range, scaled
from schemas.symbols import symbol_key


class _Symbol:
    """An anchor, in the form in which prices are worked out from it."""

    def __init__(self, anchor: Anchor) -> None:
        self.scale = anchor.scale
        self.grid = Grid(anchor.tick, anchor.half_spread)
        self._fixed_price = anchor.fixed_price
        self._factors: dict[int, list[VolatilityFactor]] = defaultdict(list)
        for factor in sorted(anchor.volatility):
            self._factors[factor.expiry].append(factor)

    def spot(self, market_spot: float) -> int:
        """It never falls as `market_spot` rises, so it also turns a bound into a bound."""
        if self._fixed_price is not None:
            return self._fixed_price
        return max(round(market_spot * self.scale), self.grid.half_spread + 1)

    def volatility_factor(self, strike: float, expiry: int) -> float:
        """Straight between that expiry's anchored strikes and level beyond them, so that its chain has no step."""
        factors = self._factors.get(expiry)
        if not factors:
            return 1.0
        place = bisect_left(factors, strike, key=lambda each: each.strike)
        if place == 0:
            return factors[0].factor
        if place == len(factors):
            return factors[-1].factor
        below = factors[place - 1]
        above = factors[place]
        share = (strike - below.strike) / (above.strike - below.strike)
        return below.factor + share * (above.factor - below.factor)


_UNANCHORED = _Symbol(Anchor(scale=1.0, tick=CENTS.tick, half_spread=CENTS.half_spread))


class AnchoredMarket:
    """A `MarketModel`. A symbol with no anchor has the very prices of the market that it wraps."""

    def __init__(self, market: FactorMarket, anchors: Anchors) -> None:
        self.interest_rate = market.interest_rate
        self.quote_error = market.quote_error
        self._market = market
        self._symbols = {key: _Symbol(anchor) for key, anchor in anchors.items()}

    def grid(self, symbol: str) -> Grid:
        return self._symbol(symbol).grid

    def spot(self, symbol: str, second: int) -> float:
        return self._symbol(symbol).spot(self._market.unrounded_spot(symbol, second))

    def spot_range(self, symbol: str, start: int, end: int) -> Range:
        anchored = self._symbol(symbol)
        low, high = self._market.unrounded_spot_range(symbol, start, end)
        return anchored.spot(low), anchored.spot(high)

    def volatility(self, symbol: str, strike: float, expiry: int, second: int) -> float:
        anchored = self._symbol(symbol)
        volatility = self._market.volatility(symbol, strike / anchored.scale, expiry, second)
        return volatility * anchored.volatility_factor(strike, expiry)

    def volatility_range(self, symbol: str, strike: float, expiry: int, start: int, end: int) -> Range:
        anchored = self._symbol(symbol)
        bounds = self._market.volatility_range(symbol, strike / anchored.scale, expiry, start, end)
        return scaled(bounds, anchored.volatility_factor(strike, expiry))

    def shares_per_second(self, symbol: str) -> int:
        return self._market.shares_per_second(symbol)

    def _symbol(self, symbol: str) -> _Symbol:
        return self._symbols.get(symbol_key(symbol), _UNANCHORED)
