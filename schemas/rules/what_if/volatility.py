"""The volatility at which the model gives an option's present price."""

import math
from decimal import Decimal
from typing import NamedTuple

from schemas.rules.option_model import HIGHEST_VOLATILITY, LOWEST_VOLATILITY, OptionModel

HALF_CENT = 0.005 + 1e-9
"""How far rounding can have moved a price."""
_HIGHEST_TOTAL_VOLATILITY = 2.0
"""Over the time left. In an option's last minutes, a price of one cent can imply any yearly figure."""


class Fit(NamedTuple):
    """What to reprice an option with."""

    volatility: float
    rate: float


def fit(model: OptionModel, price: float, stated_iv: Decimal | None) -> Fit | None:
    """For an option that has not expired. None if its price is more than any volatility gives.

    A price in whole cents fits a range of volatilities, which far from the money is wide. `stated_iv`, the feed's
    figure, only chooses within that range.
    """
    highest = max(HIGHEST_VOLATILITY, _HIGHEST_TOTAL_VOLATILITY / math.sqrt(model.years))
    if price < model.lowest_value() - HALF_CENT and model.call:
        # The market pays less than the interest on the strike, as it does where dividends offset that.
        model = model._replace(rate=0.0)
    stated = None
    if stated_iv is not None and LOWEST_VOLATILITY <= stated_iv <= highest:
        stated = float(stated_iv)
    if stated is not None and abs(model.valuation(stated).value - price) <= HALF_CENT:
        return Fit(stated, model.rate)

    lowest_value = model.lowest_value()
    has_time_value = price > lowest_value + 1e-9
    if has_time_value:
        volatility = model.implied_volatility(price, highest)
        return None if volatility is None else Fit(volatility, model.rate)
    if stated is None:
        return Fit(LOWEST_VOLATILITY, model.rate)
    top_of_range = model.implied_volatility(lowest_value + HALF_CENT, highest) or highest
    return Fit(min(stated, top_of_range), model.rate)
