"""Haug's figures are from The Complete Guide to Option Pricing Formulas (1998), as QuantLib's tests quote it."""

import pytest

from schemas.rules.black_scholes import american_valuation, valuation

WITH_YIELD = {"spot": 100, "strike": 95, "dividend_yield": 0.05, "rate": 0.10, "years": 0.5, "volatility": 0.20}
DEEP_PUT = {"call": False, "spot": 40, "strike": 45, "rate": 0.0488, "years": 1 / 12, "volatility": 0.20}


def test_a_call_has_haug_s_value():
    call = valuation(call=True, spot=60, strike=65, rate=0.08, years=0.25, volatility=0.30)
    assert round(call.value, 4) == 2.1334


def test_a_put_on_a_stock_with_a_yield_has_haug_s_value():
    assert round(valuation(call=False, **WITH_YIELD).value, 4) == 2.4648


@pytest.mark.parametrize("call", [True, False])
def test_gamma_and_vega_are_haug_s(call):
    option = valuation(call=call, spot=55, strike=60, rate=0.10, years=0.75, volatility=0.30)
    assert round(option.gamma, 4) == 0.0278
    assert round(100 * option.vega, 4) == 18.9358  # Haug's is for a whole unit of volatility


@pytest.mark.parametrize("call", [True, False])
@pytest.mark.parametrize(
    ("greek", "of", "by", "unit"),
    [
        ("delta", "value", "spot", 1),
        ("gamma", "delta", "spot", 1),
        ("theta", "value", "years", -1 / 365),
        ("vega", "value", "volatility", 0.01),
        ("rho", "value", "rate", 0.01),
    ],
)
def test_each_greek_is_the_slope_that_it_stands_for(call, greek, of, by, unit):
    def moved(step):
        return getattr(valuation(call=call, **WITH_YIELD | {by: WITH_YIELD[by] + step}), of)

    slope = (moved(1e-5) - moved(-1e-5)) / 2e-5
    assert getattr(valuation(call=call, **WITH_YIELD), greek) == pytest.approx(slope * unit, rel=1e-5)


def test_an_american_put_is_worth_its_exercise_where_the_european_formula_says_less():
    # Exercise gives 45 - 40. The European figure was recomputed from the formula.
    assert round(valuation(**DEEP_PUT).value, 4) == 4.8399
    assert american_valuation(**DEEP_PUT).value == 5


def test_a_put_at_its_exercise_value_moves_like_short_stock():
    assert american_valuation(**DEEP_PUT)[1:] == (-1, 0, 0, 0, 0)


def test_an_american_option_that_is_worth_holding_has_the_european_figures():
    assert american_valuation(call=False, **WITH_YIELD) == valuation(call=False, **WITH_YIELD)
