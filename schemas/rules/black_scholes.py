"""The value and the greeks of an option, by the Black-Scholes formula."""

import math
from statistics import NormalDist
from typing import NamedTuple

_NORMAL = NormalDist()
_SQRT_2 = math.sqrt(2)


class Valuation(NamedTuple):
    """An option's value and greeks, per share. `theta` is per day; `vega` and `rho` are per percentage point."""

    value: float
    delta: float
    gamma: float
    theta: float
    vega: float
    rho: float


def value_and_delta(sign: int, spot: float, discounted_strike: float, total_volatility: float) -> tuple[float, float]:
    """The formula's core, for a call (`sign` 1) or a put (-1). `total_volatility` is over the time left, and above 0.

    The value is convex in `spot` and rises with `total_volatility`. As the strike rises, a call's falls and a put's
    rises.
    """
    d1 = math.log(spot / discounted_strike) / total_volatility + total_volatility / 2
    d2 = d1 - total_volatility
    # The option is worth as much as a portfolio of `delta` shares and a loan of `borrowed`.
    delta = sign * math.erfc(-sign * d1 / _SQRT_2) / 2
    borrowed = sign * discounted_strike * math.erfc(-sign * d2 / _SQRT_2) / 2
    return spot * delta - borrowed, delta


def valuation(
    *, call: bool, spot: float, strike: float, years: float, volatility: float, rate: float, dividend_yield: float = 0
) -> Valuation:
    """A European option. `years` is the time left. The last three arguments are yearly, and 0.2 means 20%."""
    if years <= 0:
        return _exercised(call, spot, strike)
    total_volatility = volatility * math.sqrt(years)
    dividend_discount = math.exp(-dividend_yield * years)
    net_spot = spot * dividend_discount
    discounted_strike = strike * math.exp(-rate * years)
    value, net_delta = value_and_delta(1 if call else -1, net_spot, discounted_strike, total_volatility)
    density = _NORMAL.pdf(math.log(net_spot / discounted_strike) / total_volatility + total_volatility / 2)
    in_shares = net_spot * net_delta
    borrowed = in_shares - value
    decay = net_spot * density * total_volatility / (2 * years)
    return Valuation(
        value=value,
        delta=net_delta * dividend_discount,
        gamma=dividend_discount * density / (spot * total_volatility),
        theta=(dividend_yield * in_shares - rate * borrowed - decay) / 365,
        vega=net_spot * density * math.sqrt(years) / 100,
        rho=years * borrowed / 100,
    )


def american_valuation(
    *, call: bool, spot: float, strike: float, years: float, volatility: float, rate: float, dividend_yield: float = 0
) -> Valuation:
    """The better of holding the option to expiry and exercising it now. Exercise in between is given no value."""
    held = valuation(
        call=call,
        spot=spot,
        strike=strike,
        years=years,
        volatility=volatility,
        rate=rate,
        dividend_yield=dividend_yield,
    )
    exercised = _exercised(call, spot, strike)
    if held.value >= exercised.value:
        return held
    if math.isclose(held.value, exercised.value):
        return held._replace(value=exercised.value)  # only rounding put it under, so its greeks stand
    return exercised


def _exercised(call: bool, spot: float, strike: float) -> Valuation:
    sign = 1 if call else -1
    intrinsic = max(0, sign * (spot - strike))
    return Valuation(value=intrinsic, delta=sign if intrinsic else 0, gamma=0, theta=0, vega=0, rho=0)
