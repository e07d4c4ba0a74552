"""What a spread's legs allow, whatever the account and the market."""

import pytest

from schemas.errors import Failure
from schemas.rules.order_validation import validate_order

JULY = "2026-07-17"


def leg(weight, option_type, strike, expiration="2026-06-18"):
    side = "buy" if weight > 0 else "sell_short"
    return {"side": side, "ratio": abs(weight), "option_type": option_type, "strike": strike, "expiration": expiration}


def order(side, legs, limit=1.4):
    return validate_order({"symbol": "SPY", "side": side, "quantity": 1, "limit_price": limit, "legs": legs})


def reverse(legs):
    return [each | {"side": "sell" if each["side"] == "buy" else "buy"} for each in legs]


DEBITS = {
    "put vertical": [leg(1, "put", 620), leg(-1, "put", 615)],
    "call vertical": [leg(1, "call", 615), leg(-1, "call", 620)],
    "straddle": [leg(1, "call", 620), leg(1, "put", 620)],
    "butterfly": [leg(1, "call", 610), leg(-2, "call", 620), leg(1, "call", 630)],
    "iron condor": [leg(-1, "put", 600), leg(1, "put", 610), leg(1, "call", 630), leg(-1, "call", 640)],
    "box": [leg(1, "call", 610), leg(-1, "call", 620), leg(1, "put", 620), leg(-1, "put", 610)],
}
UNDECIDED = {
    "calendar": [leg(-1, "put", 620), leg(1, "put", 620, JULY)],
    "diagonal": [leg(-1, "put", 620), leg(1, "put", 615, JULY)],
    "risk reversal": [leg(-1, "put", 600), leg(1, "call", 640)],
    "call ratio": [leg(1, "call", 610), leg(-2, "call", 620)],
    "put ratio": [leg(1, "put", 620), leg(-2, "put", 610)],
    "broken wing": [leg(1, "call", 610), leg(-2, "call", 620), leg(1, "call", 640)],
}


@pytest.mark.parametrize("name", DEBITS)
@pytest.mark.parametrize(("right", "wrong"), [("buy", "sell"), ("sell", "buy")])
def test_a_limit_on_the_wrong_side_of_its_legs_is_refused_with_the_right_one(name, right, wrong):
    legs = DEBITS[name] if right == "buy" else reverse(DEBITS[name])
    with pytest.raises(Failure, match=rf"^`side` is {wrong}.* 1\.4, use the side {right}\.") as refusal:
        order(wrong, legs)
    assert refusal.value.code == "invalid_request"
    assert order(right, legs).side == right
    assert order(wrong, legs, limit=None).order_type == "market"


@pytest.mark.parametrize("name", UNDECIDED)
@pytest.mark.parametrize("side", ["buy", "sell"])
def test_legs_that_may_cost_or_pay_take_either_side(name, side):
    for legs in UNDECIDED[name], reverse(UNDECIDED[name]):
        assert order(side, legs).side == side


@pytest.mark.parametrize(
    "stock", [{}, {"quantity": 100}, {"option_type": "Stock", "strike": 620}, {"asset_type": "stock", "strike": 0}]
)
def test_a_stock_leg_is_told_that_legs_are_options(stock):
    with pytest.raises(Failure, match=r"^`legs\[0\]` names no option\. Legs are options only"):
        order("buy", [{"side": "buy"} | stock, leg(-1, "call", 620)])
