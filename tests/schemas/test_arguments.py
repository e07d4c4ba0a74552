from datetime import date
from decimal import Decimal

import pytest

from schemas.errors import Failure
from schemas.orders import Order
from schemas.rules.order_validation import validate_order

BUY = {"symbol": "SPY", "side": "buy", "quantity": 2}
PUT = {"option_type": "put", "strike": 540.5, "expiration": "2026-06-18"}


@pytest.mark.parametrize(
    "given",
    [
        {"symbol": " spy ", "side": " Buy", "quantity": "2"},
        {"quantity": 2.0},
        {"quantity": " 2.0 "},
        {"option_type": None, "strike": "", "expiration": None},
        {"option_type": "none", "strike": "0.0"},
    ],
)
def test_what_is_unambiguous_is_accepted(given):
    assert validate_order(BUY | given) == Order(**BUY)


def test_an_option():
    order = validate_order(BUY | {"option_type": "PUT ", "strike": "540.50", "expiration": "2026/06/18"})
    assert order == Order(**BUY, option_type="put", strike=Decimal("540.5"), expiration=date(2026, 6, 18))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(
            ("quantity", value)
            for value in (0, -1, 1.5, "1.5", True, None, "", "1,00", "1e3", [2], 10**30, float("nan"))
        ),
        *(("side", value) for value in ("short", True, None)),
        *(("symbol", value) for value in ("", "../account", "SPY?x=1", "SPY AAPL", "ſpy", 5, None)),  # noqa: RUF001
        *(("strike", value) for value in (0, True, "540.0001", None)),
        *(("expiration", value) for value in ("06/07/2026", "2026-02-30", 20260618, None)),
        ("option_type", "straddle"),
        ("option_type", "none"),
        ("symbol", "SPY260618C00540000"),
        ("max_price", 500),
    ],
)
def test_the_rest_is_refused_by_name(name, value):
    with pytest.raises(Failure, match=f"`{name}`") as refusal:
        validate_order(BUY | PUT | {name: value})
    assert refusal.value.code == "invalid_request"
