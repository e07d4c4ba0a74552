"""Haug's figures are from The Complete Guide to Option Pricing Formulas (1998), as QuantLib's tests quote it."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from schemas.rules.option_model import LOWEST_VOLATILITY, OptionModel

HAUG_CALL = OptionModel(call=True, spot=60, strike=65, years=0.25, rate=0.08)
# A yield is the same as a lower price for the stock.
HAUG_PUT = OptionModel(call=False, spot=100 * math.exp(-0.05 * 0.5), strike=95, years=0.5, rate=0.10)
DEEP_PUT = OptionModel(call=False, spot=40, strike=45, years=1 / 12, rate=0.0488)


@pytest.mark.parametrize(("model", "price", "volatility"), [(HAUG_CALL, 2.1334, 0.30), (HAUG_PUT, 2.4648, 0.20)])
def test_haug_s_prices_imply_his_volatilities(model, price, volatility):
    assert model.implied_volatility(price) == pytest.approx(volatility, abs=1e-5)


def test_a_deep_put_is_worth_its_exercise_value_and_that_price_implies_no_volatility():
    assert DEEP_PUT.valuation(0.20).value == 5
    assert DEEP_PUT.implied_volatility(5) == LOWEST_VOLATILITY


def test_no_volatility_makes_a_call_worth_more_than_its_stock():
    assert HAUG_CALL.implied_volatility(61) is None


@given(st.booleans(), st.floats(50, 200), st.floats(0.001, 3), st.floats(0.05, 3))
def test_an_implied_volatility_gives_the_price_back(call, strike, years, volatility):
    model = OptionModel(call=call, spot=100, strike=strike, years=years, rate=0.04)
    price = model.valuation(volatility).value
    assert model.valuation(model.implied_volatility(price)).value == pytest.approx(price, abs=1e-4)
