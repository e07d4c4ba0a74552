"""From a listed option's terms and a moment to its value, and from its price back to a volatility."""

import math
from datetime import date, datetime, time
from decimal import Decimal
from functools import lru_cache
from typing import NamedTuple

from schemas.instruments import Instrument
from schemas.rules.black_scholes import Valuation, american_valuation, value_and_delta
from schemas.times import NEW_YORK

DAY_SECONDS = 86_400
YEAR_SECONDS = 365 * DAY_SECONDS
INTEREST_RATE = 0.04
LOWEST_VOLATILITY = 1e-4
HIGHEST_VOLATILITY = 20.0
_VOLATILITY_TOLERANCE = 1e-6
_LOWEST_SPOT = 1e-9
"""The formula takes the logarithm of the underlying's price, which may have fallen to 0."""


class Moment(NamedTuple):
    """All that an option's value depends on, apart from its volatility."""

    time: float
    underlying_price: Decimal


@lru_cache(maxsize=1024)
def expiry_of(expiration: date) -> int:
    """The moment at which the options of that day expire: 16:00 in New York."""
    return int(datetime.combine(expiration, time(16), NEW_YORK).timestamp())


def greek(value: float) -> Decimal:
    """A greek or a volatility, as answers show it."""
    return Decimal(f"{value:.4f}") + 0  # adding 0 turns -0.0000 into 0.0000


class OptionModel(NamedTuple):
    """One option at one moment: all the inputs of the formula but the volatility."""

    call: bool
    spot: float
    strike: float
    years: float
    rate: float

    @classmethod
    def at(cls, option: Instrument, moment: Moment, rate: float = INTEREST_RATE) -> "OptionModel":
        assert option.strike and option.expiration
        return cls(
            call=option.option_type == "call",
            spot=max(float(moment.underlying_price), _LOWEST_SPOT),
            strike=float(option.strike),
            years=(expiry_of(option.expiration) - moment.time) / YEAR_SECONDS,
            rate=rate,
        )

    def valuation(self, volatility: float) -> Valuation:
        return american_valuation(
            call=self.call, spot=self.spot, strike=self.strike, years=self.years, volatility=volatility, rate=self.rate
        )

    def lowest_value(self) -> float:
        """What it is worth with no volatility: its exercise value, and for a call the interest on its strike."""
        return self.valuation(LOWEST_VOLATILITY).value

    def implied_volatility(self, price: float, highest: float = HIGHEST_VOLATILITY) -> float | None:
        """None if even `highest` gives less than that price. A price at or under `lowest_value` gets the lowest."""
        if price <= self.lowest_value():
            return LOWEST_VOLATILITY
        if price > self.valuation(highest).value:
            return None
        # The price is above the exercise value, so the European formula alone decides. Its core is far quicker.
        sign = 1 if self.call else -1
        discounted_strike = self.strike * math.exp(-self.rate * self.years)
        root_of_years = math.sqrt(self.years)
        low = LOWEST_VOLATILITY
        high = highest
        while high - low > _VOLATILITY_TOLERANCE:
            middle = (low + high) / 2
            value, _ = value_and_delta(sign, self.spot, discounted_strike, middle * root_of_years)
            if value < price:
                low = middle
            else:
                high = middle
        return high
