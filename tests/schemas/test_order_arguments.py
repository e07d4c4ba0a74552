"""The arguments of limit, stop, dollar, short and spread orders."""

import json
from datetime import date
from decimal import Decimal
from typing import Any

import pytest

from schemas import wire
from schemas.errors import Failure
from schemas.orders import Leg, Order
from schemas.rules.order_validation import validate_order

BUY = {"symbol": "SPY", "side": "buy", "quantity": 2}
PUT = {"option_type": "put", "strike": 540, "expiration": "2026-06-18"}
LEGS = [PUT | {"side": "buy"}, PUT | {"side": "sell_short", "strike": 530}]
SPREAD = {"legs": LEGS}
PUT_TERMS = {"option_type": "put", "expiration": date(2026, 6, 18)}
PARSED_LEGS = (
    Leg(side="buy", strike=Decimal(540), **PUT_TERMS),
    Leg(side="sell_short", strike=Decimal(530), **PUT_TERMS),
)
LIMIT = {"order_type": "limit", "limit_price": 200}
ABSENT = [None, "", "null", 0, 0.0, "0"]


def second_leg(**changes):
    return {"legs": [LEGS[0], LEGS[1] | changes]}


ACCEPTED = [
    ({"limit_price": 200}, LIMIT),
    ({"limit_price": "$200.00", "order_type": " LIMIT", "stop_price": 0}, LIMIT),
    ({"limit_price": 0.0001}, LIMIT | {"limit_price": Decimal("0.0001")}),
    ({"stop_price": 190, "limit_price": 0}, {"order_type": "stop", "stop_price": 190}),
    *(
        (
            {"stop_price": 190, "limit_price": 200, "order_type": spelling},
            {"order_type": "stop_limit", "stop_price": 190, "limit_price": 200},
        )
        for spelling in (None, "stop-limit", "Stop Limit", "STOP_LIMIT", "stopLimit")
    ),
    *(
        (LIMIT | {"time_in_force": spelling}, LIMIT | {"time_in_force": "gtc"})
        for spelling in ("GTC", "good_till_cancelled", "Good til canceled")
    ),
    ({"time_in_force": "gtc"}, {}),
    ({"order_type": "market", "limit_price": 0, "stop_price": 0}, {}),
    *(({"legs": empty}, {}) for empty in ([], "[]")),
    *(
        (dict.fromkeys(["order_type", "limit_price", "stop_price", "time_in_force", "amount", "legs"], filler), {})
        for filler in ABSENT
    ),
    ({"quantity": 0.5}, {"quantity": Decimal("0.5")}),
    ({"quantity": 1e-9}, {"quantity": Decimal("0.000000001")}),
    *(({"quantity": filler, "amount": 500.25}, {"quantity": None, "amount": Decimal("500.25")}) for filler in ABSENT),
    ({"side": "Sell Short"}, {"side": "sell_short"}),
    (SPREAD, {"legs": PARSED_LEGS}),
    ({"legs": json.dumps(LEGS)}, {"legs": PARSED_LEGS}),
    (SPREAD | {"side": None}, {"legs": PARSED_LEGS}),
    (SPREAD | {"order_type": "market", "limit_price": 0}, {"legs": PARSED_LEGS}),
    (SPREAD | {"strike": 0, "amount": 0, "stop_price": 0, "limit_price": ""}, {"legs": PARSED_LEGS}),
    (
        second_leg(strike=550) | LIMIT | {"side": "sell_short"},
        LIMIT | {"legs": (PARSED_LEGS[0], Leg(side="sell_short", strike=Decimal(550), **PUT_TERMS)), "side": "sell"},
    ),
    (second_leg(symbol="spy", ratio=0, quantity=None), {"legs": PARSED_LEGS}),
    (
        second_leg(ratio="2"),
        {"legs": (PARSED_LEGS[0], Leg(side="sell_short", strike=Decimal(530), ratio=2, **PUT_TERMS))},
    ),
]


@pytest.mark.parametrize(("given", "terms"), ACCEPTED)
def test_an_order_has_the_terms_that_were_meant_and_its_json_gives_it_back(given, terms):
    order = validate_order(BUY | given)
    assert order == Order(**BUY | terms)
    assert validate_order(wire.decode(wire.encode(order), dict[str, Any])) == order


@pytest.mark.parametrize(
    ("given", "name"),
    [
        *(({"limit_price": value}, "limit_price") for value in (-1, "1.00001", 10_000_001, True, "cheap", 1e-40)),
        *(({"order_type": "limit", "limit_price": value}, "limit_price") for value in ABSENT),
        ({"order_type": "stop", "stop_price": 0}, "stop_price"),
        ({"order_type": "stop_limit", "stop_price": 190}, "limit_price"),
        ({"order_type": "market", "limit_price": 200}, "limit_price"),
        ({"order_type": "stop", "stop_price": 190, "limit_price": 200}, "limit_price"),
        (LIMIT | {"stop_price": 190}, "stop_price"),
        ({"order_type": "trailing_stop"}, "order_type"),
        ({"time_in_force": "ioc"}, "time_in_force"),
        *(({"quantity": value}, "quantity") for value in (None, 0, 1e-10, 1 / 3, float("inf"), 1_000_000_000.5)),
        ({"quantity": 1.5, "side": "sell_short"}, "quantity"),
        (SPREAD | {"quantity": 1.5}, "quantity"),
        ({"amount": 500}, "amount"),
        *(
            ({"quantity": None, "amount": 500} | more, "amount")
            for more in (
                PUT,
                LIMIT,
                SPREAD,
                {"stop_price": 1},
                {"side": "sell_short"},
                {"amount": 0.001},
                {"amount": -5},
            )
        ),
        *(({"legs": value}, "legs") for value in (LEGS[:1], LEGS * 3, LEGS[0], "[{", "[" * 5000, True)),
        ({"legs": [LEGS[0], "put"]}, "legs[1]"),
        (second_leg(strike="540.0"), "legs[1]"),
        (second_leg(strike=None), "legs[1].strike"),
        (second_leg(side="write"), "legs[1].side"),
        (second_leg(option_type=""), "legs[1].option_type"),
        (second_leg(expiration="June"), "legs[1].expiration"),
        (second_leg(symbol="QQQ"), "legs[1].symbol"),
        (second_leg(quantity=2), "legs[1].quantity"),
        *((second_leg(ratio=value), "legs[1].ratio") for value in (1.5, -1, 101)),
        (second_leg(ratio=2) | {"quantity": 500_000_001}, "legs[1].ratio"),
        (SPREAD | {"strike": 540}, "strike"),
        (SPREAD | {"stop_price": 1}, "stop_price"),
        (SPREAD | {"order_type": "stop"}, "order_type"),
        (SPREAD | {"limit_price": 0}, "limit_price"),
        (SPREAD | {"limit_price": "0.00", "order_type": "limit"}, "limit_price"),
        (SPREAD | {"limit_price": 1, "side": None}, "side"),
    ],
)
def test_a_wrong_or_ambiguous_term_is_refused_by_name(given, name):
    with pytest.raises(Failure) as refusal:
        validate_order(BUY | given)
    assert refusal.value.code == "invalid_request"
    assert str(refusal.value).startswith(f"`{name}`")
