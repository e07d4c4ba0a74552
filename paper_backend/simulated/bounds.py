"""A lower bound on a weighted sum of bids and asks over a window of time. Everything is in ticks.

Bounding each leg by a number would be far too loose for a spread, whose legs move together. So each leg is bounded by
a function of the stock's price, the functions are added, and only their sum is minimized. There are two such bounds:

- The exercise value plus a whole number of ticks. This is exact, rounding included, far in or out of the money.
- A straight line. An option's value is convex in the stock's price, so it lies above a tangent and below a chord. This
  is close near the money, but must allow half a tick for rounding.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from paper_backend.simulated.model import MarketModel, Range
from paper_backend.simulated.pricing import Option, option_half_spread
from schemas.rules.black_scholes import value_and_delta
from schemas.rules.option_model import YEAR_SECONDS

_MARGIN = 1e-11
"""An option's value is widened by this part of the stock's price and strike: more than floating point can lose."""


class Term(NamedTuple):
    """`weight` times the ask or the bid of a stock, or of an option on it."""

    option: Option | None
    weight: int
    at_ask: bool


class _Line(NamedTuple):
    intercept: float
    slope: float


class _TermBound(NamedTuple):
    """Bounds on a term's price: from below if its weight is positive, and otherwise from above."""

    term: Term
    premium: int
    """The price less the exercise value. A stock's exercise value is its mark."""
    line: _Line | None
    """In the stock's price. None if the premium is the same all through the window, which nothing can improve on."""


def least_sum(model: MarketModel, symbol: str, terms: Sequence[Term], start: int, end: int) -> float:
    """The terms all belong to `symbol`, and none has expired by `end`."""
    spots = model.spot_range(symbol, start, end)
    bounds = _bounds(model, symbol, terms, spots, start, end)
    # The sums are straight between strikes, so they are least at a strike or at an end.
    low = round(spots[0])
    high = round(spots[1])
    marks = [low, high]
    marks += [term.option.whole_strike for term in terms if term.option and low < term.option.whole_strike < high]
    slope = sum(bound.term.weight * bound.line.slope for bound in bounds if bound.line)
    least_by_premiums = math.inf
    least_by_lines = math.inf
    for mark in marks:
        by_premiums = 0.0
        by_lines = -abs(slope) * model.quote_error  # the lines are in the price before it is rounded to the mark
        for (option, weight, _), premium, line in bounds:
            price = premium + (option.exercise_value(mark) if option else mark)
            by_premiums += weight * price
            by_lines += weight * (line.intercept + line.slope * mark if line else price)
        least_by_premiums = min(least_by_premiums, by_premiums)
        least_by_lines = min(least_by_lines, by_lines)
    return max(least_by_premiums, least_by_lines)


def _bounds(
    model: MarketModel, symbol: str, terms: Sequence[Term], spots: Range, start: int, end: int
) -> list[_TermBound]:
    bounds = []
    windows = []
    for term in terms:
        if term.option is None:
            half_spread = model.grid(symbol).half_spread
            bounds.append(_TermBound(term, half_spread if term.at_ask else -half_spread, line=None))
        else:
            windows.append(_OptionWindow(model, term, spots, start, end))
    while windows:
        window = windows.pop()
        twin = next((other for other in windows if _are_twins(model, window.term, other.term)), None)
        if twin is None:
            bounds.append(window.bound())
        else:
            windows.remove(twin)
            bounds += _twin_bounds(window, twin)
    return bounds


def _are_twins(model: MarketModel, one: Term, other: Term) -> bool:
    """Whether they are a call and a put, one bought and one sold, that always have the same time value."""
    assert one.option and other.option
    if model.interest_rate or model.quote_error or one.weight != -other.weight:
        return False
    return one.option == other.option._replace(symbol=one.option.symbol, sign=-other.option.sign)


def _twin_bounds(one: "_OptionWindow", other: "_OptionWindow") -> list[_TermBound]:
    """Twins are rounded alike. Without that knowledge, a box spread a cent from its limit is checked every second."""
    at_each_end = [
        [_TermBound(window.term, window.premium_bound(time_value), line=None) for window in (one, other)]
        for time_value in one.time_values()
    ]
    return min(at_each_end, key=lambda pair: sum(bound.term.weight * bound.premium for bound in pair))


class _OptionWindow:
    """What one option's bid or ask can be in a window.

    By the rules of `pricing`, it is the greater of the rounded value plus `over_value`, and the exercise value plus
    `over_exercise`. For an ask both are the half spread. For a bid they are minus the half spread, and 0.
    """

    def __init__(self, model: MarketModel, term: Term, spots: Range, start: int, end: int) -> None:
        option, _, at_ask = term
        assert option
        self.term = term
        self._option = option
        self._low, self._high = spots
        self._margin = _MARGIN * (self._high + option.strike)
        may_be_in_the_money = option.exercise_value(self._low - 1) or option.exercise_value(self._high + 1)
        self._exercise_error = model.quote_error if may_be_in_the_money else 0
        """How far the exercise value at the stock's mark can be from that at its unrounded price."""

        shortest = (option.expiry - end) / YEAR_SECONDS
        longest = (option.expiry - start) / YEAR_SECONDS
        volatility = model.volatility_range(option.symbol, option.strike, option.expiry, start, end)
        low_strike = option.strike * math.exp(-model.interest_rate * longest)
        high_strike = option.strike * math.exp(-model.interest_rate * shortest)
        # The discounted strike and the total volatility at which the option is worth the least, and the most.
        self._cheapest = high_strike if option.sign > 0 else low_strike, volatility[0] * math.sqrt(shortest)
        self._dearest = low_strike if option.sign > 0 else high_strike, volatility[1] * math.sqrt(longest)
        self._least_values = self._least_value(self._low), self._least_value(self._high)
        self._most_values = self._most_value(self._low), self._most_value(self._high)

        narrowest = option_half_spread(min(self._least_values))
        widest = option_half_spread(max(self._most_values))
        self._over_value = (narrowest, widest) if at_ask else (-widest, -narrowest)
        self._over_exercise = (narrowest, widest) if at_ask else (0, 0)

    def bound(self) -> _TermBound:
        least_time_value, most_time_value = self.time_values()
        least = self._least_premium(least_time_value)
        most = self._most_premium(most_time_value)
        if least == most:
            return _TermBound(self.term, least, line=None)
        if self.term.weight > 0:
            return _TermBound(self.term, least, self._line_below())
        return _TermBound(self.term, most, self._line_above())

    def time_values(self) -> tuple[int, int]:
        """The least and the most of the rounded value less the exercise value. It peaks at the strike."""
        exercise_at_low = self._option.exercise_value(self._low)
        exercise_at_high = self._option.exercise_value(self._high)
        least = min(self._least_values[0] - exercise_at_low, self._least_values[1] - exercise_at_high)
        if self._low < self._option.whole_strike < self._high:
            most = self._most_value(self._option.whole_strike)
        else:
            most = max(self._most_values[0] - exercise_at_low, self._most_values[1] - exercise_at_high)
        return round(least - self._exercise_error), round(most + self._exercise_error)

    def premium_bound(self, time_value: int) -> int:
        return self._least_premium(time_value) if self.term.weight > 0 else self._most_premium(time_value)

    def _least_premium(self, time_value: int) -> int:
        return max(time_value + self._over_value[0], self._over_exercise[0])

    def _most_premium(self, time_value: int) -> int:
        return max(time_value + self._over_value[1], self._over_exercise[1])

    def _line_below(self) -> _Line:
        middle = (self._low + self._high) / 2
        value, delta = value_and_delta(self._option.sign, middle, *self._cheapest)
        price = value - self._margin - 0.5 + self._over_value[0]
        return _Line(intercept=price - delta * middle, slope=delta)

    def _line_above(self) -> _Line:
        at_low = self._most_price(self._low, self._most_values[0])
        at_high = self._most_price(self._high, self._most_values[1])
        slope = (at_high - at_low) / (self._high - self._low) if self._high > self._low else 0
        return _Line(intercept=at_low - slope * self._low, slope=slope)

    def _most_price(self, spot: float, value: float) -> float:
        exercise_value = self._option.exercise_value(spot) + self._exercise_error + self._margin
        return max(value + 0.5 + self._over_value[1], exercise_value + self._over_exercise[1])

    def _least_value(self, spot: float) -> float:
        return value_and_delta(self._option.sign, spot, *self._cheapest)[0] - self._margin

    def _most_value(self, spot: float) -> float:
        return value_and_delta(self._option.sign, spot, *self._dearest)[0] + self._margin
