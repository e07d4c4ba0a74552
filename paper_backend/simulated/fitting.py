"""Finding the anchors with which the simulated market has given prices at one second, as nearly as it can."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import NamedTuple

from paper_backend.repository.copies import Anchor, Anchors, VolatilityFactor
from paper_backend.simulated.factor_market import FactorMarket
from schemas.instruments import Instrument
from schemas.rules.black_scholes import value_and_delta
from schemas.rules.holdings import CENT, PRICE_STEP
from schemas.rules.option_model import YEAR_SECONDS, expiry_of

SMALLEST_TICK = Decimal("0.000001")
LOWEST_PRICE = 2 * SMALLEST_TICK
"""Of a stock, whose bid must be above 0."""

_MARKET = FactorMarket()
_MUTUAL_FUND = re.compile("[A-Z]{4}X")
_FACTORS = (0.05, 20.0)
"""The least and the most that implied volatility is multiplied by."""
_STRIKE_MULTIPLE = 1000
"""A stock's price is looked for within this factor of an option's strike."""
_CLOSE_ENOUGH = 0.25
"""In ticks. A value this near to a price is rounded to it."""
_LEVELS_TRIED = 8
_HALVINGS = 50

TargetPrices = Mapping[Instrument, Decimal | None]
"""By the instrument's key. None leaves the price to the market. No option has expired."""


class _Strike(NamedTuple):
    """The call, the put or both of one strike and expiry, which share an implied volatility. Amounts are in ticks."""

    expiry: int
    strike: float
    prices: dict[int, float]
    """By sign: 1 for the call, and -1 for the put."""


class _Fit(NamedTuple):
    """The volatilities that suit one price of the stock."""

    spot: int
    factors: tuple[VolatilityFactor, ...]
    miss: int
    """The ticks by which the options' prices are off, in all."""

    def badness(self) -> tuple[int, float]:
        return self.miss, sum(abs(math.log(each.factor)) for each in self.factors)


def fit_anchors(targets: TargetPrices, second: int) -> Anchors:
    by_symbol: dict[str, dict[Instrument, Decimal]] = defaultdict(dict)
    anchors = {}
    for key, price in targets.items():
        if not key.is_option and is_money_market_fund(key.symbol, price):
            anchors[key.symbol] = Anchor(_scale(key.symbol, 100, second), CENT, half_spread=0, fixed_price=100)
        elif price is not None:
            by_symbol[key.symbol][key] = price
    for symbol, prices in by_symbol.items():
        if symbol not in anchors:
            anchors[symbol] = _anchor(symbol, prices, second)
    return anchors


def is_money_market_fund(symbol: str, price: Decimal | None) -> bool:
    """A mutual fund's ticker has five letters and ends in X, and by custom a money-market fund's ends in XX."""
    if not _MUTUAL_FUND.fullmatch(symbol):
        return False
    return symbol.endswith("XX") if price is None else price == 1


def _anchor(symbol: str, prices: dict[Instrument, Decimal], second: int) -> Anchor:
    stock_price = prices.get(Instrument(symbol))
    tick = _tick(stock_price, list(prices.values()))
    options = _Options(symbol, _strikes(prices, tick), second)
    if stock_price is None:
        fit = min(map(options.fit, options.likely_spots()), key=_Fit.badness)
    else:
        fit = options.fit(round(stock_price / tick))
    # Under a dollar, a cent would be a large part of the price.
    half_spread = int(CENT / tick) if fit.spot * tick >= 1 else 1
    return Anchor(_scale(symbol, fit.spot, second), tick, half_spread, volatility=fit.factors)


def _scale(symbol: str, spot: int, second: int) -> float:
    return spot / _MARKET.unrounded_spot(symbol, second)


def _tick(stock_price: Decimal | None, prices: list[Decimal]) -> Decimal:
    """The largest that can express all the prices, and in which a cheap stock can still move."""
    if stock_price is not None and stock_price < CENT:
        return SMALLEST_TICK
    if stock_price is not None and stock_price < 1:
        return PRICE_STEP
    for tick in (CENT, Decimal("0.001")):
        if all(price % tick == 0 for price in prices):
            return tick
    return PRICE_STEP


def _strikes(prices: dict[Instrument, Decimal], tick: Decimal) -> list[_Strike]:
    found: dict[tuple[int, float], dict[int, float]] = defaultdict(dict)
    for (_, option_type, strike, expiration), price in prices.items():
        if strike and expiration:
            sign = 1 if option_type == "call" else -1
            found[expiry_of(expiration), float(strike / tick)][sign] = round(price / tick)
    return [_Strike(expiry, strike, by_sign) for (expiry, strike), by_sign in sorted(found.items())]


class _Options:
    """The options on one symbol that have a price to meet."""

    def __init__(self, symbol: str, strikes: list[_Strike], second: int) -> None:
        self._symbol = symbol
        self._strikes = strikes
        self._second = second
        self._market_spot = _MARKET.unrounded_spot(symbol, second)

    def likely_spots(self) -> list[int]:
        """The stock's price as some of the strikes suggest it. A call and a put together tell it exactly."""
        pairs_first = sorted(self._strikes, key=lambda each: (-len(each.prices), -sum(each.prices.values())))
        return [max(round(self._spot_for(strike)), 2) for strike in pairs_first[:_LEVELS_TRIED]]

    def fit(self, spot: int) -> _Fit:
        factors = []
        miss = 0.0
        for strike in self._strikes:
            volatility = self._total_volatility(strike, spot)
            factor = _factor_for(strike, spot, volatility)
            factors.append(VolatilityFactor(strike.expiry, strike.strike, factor))
            for sign, price in strike.prices.items():
                miss += abs(round(_value(sign, spot, strike, factor * volatility)) - price)
        return _Fit(spot, tuple(factors), round(miss))

    def _spot_for(self, strike: _Strike) -> float:
        if len(strike.prices) == 2:
            return strike.strike + strike.prices[1] - strike.prices[-1]
        [(sign, price)] = strike.prices.items()

        def rising_value(spot: float) -> float:
            return sign * _value(sign, spot, strike, self._total_volatility(strike, spot))

        goal = sign * max(price, _CLOSE_ENOUGH)
        return _solve(rising_value, goal, strike.strike / _STRIKE_MULTIPLE, strike.strike * _STRIKE_MULTIPLE)

    def _total_volatility(self, strike: _Strike, spot: float) -> float:
        """The market's, over the time left, if the stock were anchored at that price."""
        market_strike = strike.strike * self._market_spot / spot
        volatility = _MARKET.volatility(self._symbol, market_strike, strike.expiry, self._second)
        return volatility * math.sqrt((strike.expiry - self._second) / YEAR_SECONDS)


def _factor_for(strike: _Strike, spot: int, total_volatility: float) -> float:
    """A call and a put are fitted by their sum. Where a wide range of factors would do, it stays near to 1."""

    def value(factor: float) -> float:
        return sum(_value(sign, spot, strike, factor * total_volatility) for sign in strike.prices)

    least, most = _FACTORS
    goal = max(sum(strike.prices.values()), value(least) + _CLOSE_ENOUGH / 2)
    if abs(value(1) - goal) < _CLOSE_ENOUGH:
        return 1.0
    return _solve(value, goal, least, most)


def _value(sign: int, spot: float, strike: _Strike, total_volatility: float) -> float:
    return value_and_delta(sign, spot, strike.strike, total_volatility)[0]


def _solve(rising: Callable[[float], float], goal: float, low: float, high: float) -> float:
    """Where between two positive numbers the function meets the goal, or else the end that comes nearest."""
    for _ in range(_HALVINGS):
        middle = math.sqrt(low * high)
        if rising(middle) < goal:
            low = middle
        else:
            high = middle
    return high
