"""The value and the greeks of a European option on a stock that pays no dividend."""

import math
from statistics import NormalDist
from typing import NamedTuple

_NORMAL = NormalDist()


class Valuation(NamedTuple):
    """Per share. `theta` is per day; `vega` and `rho` are per point."""

    value: float
    delta: float
    gamma: float
    theta: float
    vega: float
    rho: float


def valuation(*, call: bool, spot: float, strike: float, years: float, volatility: float, rate: float) -> Valuation:
    sign = 1 if call else -1
    if years <= 0:
        intrinsic = max(0, sign * (spot - strike))
        return Valuation(intrinsic, sign if intrinsic else 0, 0, 0, 0, 0)
    spread = volatility * math.sqrt(years)
    d1 = (math.log(spot / strike) + rate * years) / spread + spread / 2
    shares, density = sign * _NORMAL.cdf(sign * d1), _NORMAL.pdf(d1)
    borrowed = sign * strike * math.exp(-rate * years) * _NORMAL.cdf(sign * (d1 - spread))
    return Valuation(
        value=spot * shares - borrowed,
        delta=shares,
        gamma=density / (spot * spread),
        theta=(-spot * density * spread / (2 * years) - rate * borrowed) / 365,
        vega=spot * density * math.sqrt(years) / 100,
        rho=years * borrowed / 100,
    )
