"""The value and the greeks of a European option on a stock that pays no dividend."""

import math
from statistics import NormalDist
from typing import NamedTuple

_NORMAL = NormalDist()


class Valuation(NamedTuple):
    """An option's value and greeks, per share. `theta` is per day; `vega` and `rho` are per percentage point."""

    value: float
    delta: float
    gamma: float
    theta: float
    vega: float
    rho: float


def valuation(*, call: bool, spot: float, strike: float, years: float, volatility: float, rate: float) -> Valuation:
    """`years` is the time left to expiry. `volatility` and `rate` are yearly, and 0.2 means 20%."""
    sign = 1 if call else -1
    if years <= 0:
        intrinsic = max(0, sign * (spot - strike))
        return Valuation(value=intrinsic, delta=sign if intrinsic else 0, gamma=0, theta=0, vega=0, rho=0)
    total_volatility = volatility * math.sqrt(years)
    d1 = (math.log(spot / strike) + rate * years) / total_volatility + total_volatility / 2
    d2 = d1 - total_volatility
    density = _NORMAL.pdf(d1)
    # The option is worth as much as a portfolio of `delta` shares and a loan of `borrowed`.
    delta = sign * _NORMAL.cdf(sign * d1)
    borrowed = sign * strike * math.exp(-rate * years) * _NORMAL.cdf(sign * d2)
    return Valuation(
        value=spot * delta - borrowed,
        delta=delta,
        gamma=density / (spot * total_volatility),
        theta=(-spot * density * total_volatility / (2 * years) - rate * borrowed) / 365,
        vega=spot * density * math.sqrt(years) / 100,
        rho=years * borrowed / 100,
    )
