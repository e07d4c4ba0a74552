"""Bids, asks and marks in whole ticks, from what a market's model says. `bounds` mirrors these rules."""

import math
from decimal import Decimal
from functools import lru_cache
from typing import NamedTuple

from paper_backend.simulated.model import MarketModel
from schemas.instruments import Instrument
from schemas.rules.black_scholes import Valuation, american_valuation, value_and_delta
from schemas.rules.option_model import YEAR_SECONDS, expiry_of


class Ticks(NamedTuple):
    """An instrument's prices, per share."""

    bid: int
    ask: int
    mark: int


class Option(NamedTuple):
    """An option's terms, in the units of a model."""

    symbol: str
    sign: int
    """1 for a call, and -1 for a put."""
    strike: float
    whole_strike: int
    """The strike in whole ticks. A fraction is rounded in the holder's favour."""
    expiry: int

    def exercise_value(self, spot: float) -> float:
        return max(0, self.sign * (spot - self.whole_strike))


def option_of(model: MarketModel, instrument: Instrument) -> Option:
    return _option_of(instrument, model.grid(instrument.symbol).tick)


@lru_cache(maxsize=16_384)
def _option_of(instrument: Instrument, tick: Decimal) -> Option:
    assert instrument.strike and instrument.expiration
    strike = instrument.strike / tick
    expiry = expiry_of(instrument.expiration)
    if instrument.option_type == "call":
        return Option(instrument.symbol, 1, float(strike), math.floor(strike), expiry)
    return Option(instrument.symbol, -1, float(strike), math.ceil(strike), expiry)


def option_half_spread(value: float) -> int:
    return max(1, round(value / 200))


def price_in_ticks(model: MarketModel, instrument: Instrument, second: int) -> Ticks:
    if instrument.is_option:
        return _option_price(model, option_of(model, instrument), second)
    mark = round(model.spot(instrument.symbol, second))
    half_spread = model.grid(instrument.symbol).half_spread
    return Ticks(bid=mark - half_spread, ask=mark + half_spread, mark=mark)


def _option_price(model: MarketModel, option: Option, second: int) -> Ticks:
    """After its expiry, an option keeps the price that it had then."""
    spot = model.spot(option.symbol, min(second, option.expiry))
    if second < option.expiry:
        years = (option.expiry - second) / YEAR_SECONDS
        discounted_strike = option.strike * math.exp(-model.interest_rate * years)
        volatility = model.volatility(option.symbol, option.strike, option.expiry, second)
        value, _ = value_and_delta(option.sign, spot, discounted_strike, volatility * math.sqrt(years))
    else:
        value = max(0, option.sign * (spot - option.strike))
    exercise_value = int(option.exercise_value(round(spot)))
    mark = max(round(value), exercise_value)
    half_spread = option_half_spread(value)
    return Ticks(bid=max(mark - half_spread, exercise_value), ask=mark + half_spread, mark=mark)


def volatility_and_greeks(model: MarketModel, option: Option, second: int) -> tuple[float, Valuation]:
    """The greeks are for prices in dollars."""
    second = min(second, option.expiry)
    volatility = model.volatility(option.symbol, option.strike, option.expiry, second)
    ticks_per_dollar = int(1 / model.grid(option.symbol).tick)
    return volatility, american_valuation(
        call=option.sign > 0,
        spot=model.spot(option.symbol, second) / ticks_per_dollar,
        strike=option.strike / ticks_per_dollar,
        years=(option.expiry - second) / YEAR_SECONDS,
        volatility=volatility,
        rate=model.interest_rate,
    )
