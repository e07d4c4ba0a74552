"""What Schwab asks of the body of an order. A body that breaks a rule gets a 400."""

import re
from decimal import Decimal

from aiohttp import web

from tests.harness.broker_trading import json_error

INSTRUCTIONS = {
    "EQUITY": {
        "BUY": ("buy", True),
        "SELL": ("sell", False),
        "SELL_SHORT": ("sell", True),
        "BUY_TO_COVER": ("buy", False),
    },
    "OPTION": {
        "BUY_TO_OPEN": ("buy", True),
        "SELL_TO_CLOSE": ("sell", False),
        "SELL_TO_OPEN": ("sell", True),
        "BUY_TO_CLOSE": ("buy", False),
    },
}
"""By type of asset, the side of each instruction and whether it opens."""
_SINGLE_PRICES = {"MARKET": (), "LIMIT": ("price",), "STOP": ("stopPrice",), "STOP_LIMIT": ("price", "stopPrice")}
_SPREAD_PRICES = {"MARKET": (), "NET_DEBIT": ("price",), "NET_CREDIT": ("price",), "NET_ZERO": ()}
_REQUIRED = {"orderStrategyType", "session", "duration", "orderType", "orderLegCollection"}
_OPTIONAL = {"complexOrderStrategyType", "quantity", "price", "stopPrice"}


def demand(condition, problem):
    if not condition:
        message = "A validation error occurred while processing the request."
        raise json_error(web.HTTPBadRequest, message=message, errors=[problem])


def check_body(body):
    """Only the kinds of order that foliocast can ask for are known. Any other field is refused."""
    demand(isinstance(body, dict) and _REQUIRED <= set(body) <= _REQUIRED | _OPTIONAL, "Invalid request data")
    demand((body["orderStrategyType"], body["session"]) == ("SINGLE", "NORMAL"), "Invalid strategy or session")
    demand(body["duration"] in ("DAY", "GOOD_TILL_CANCEL"), "Invalid duration")
    demand(body["duration"] == "DAY" or body["orderType"] != "MARKET", "A market order must be a day order")
    legs = body["orderLegCollection"]
    demand(isinstance(legs, list) and 1 <= len(legs) <= 4, "An order has 1 to 4 legs")
    for leg in legs:
        _check_leg(leg)
    in_options = all(leg["instrument"]["assetType"] == "OPTION" for leg in legs)
    prices = _SPREAD_PRICES if len(legs) > 1 else _SINGLE_PRICES
    demand(body["orderType"] in prices, "Invalid orderType for these legs")
    for name in "price", "stopPrice":
        demand((name in body) == (name in prices[body["orderType"]]), f"{name} does not fit the orderType")
        if name in body:
            demand(re.fullmatch(r"\d+(\.\d{1,4})?", str(body[name])), f"Invalid {name}")
            price = Decimal(str(body[name]))
            demand(price > 0, f"{name} must be greater than zero")
            demand(price == round(price, 2) or (price < 1 and not in_options), f"{name} has too many decimals")
    strategy = body.get("complexOrderStrategyType", "NONE")
    demand(strategy in (("VERTICAL", "CUSTOM") if len(legs) > 1 else ("NONE",)), "Invalid complexOrderStrategyType")
    demand(len(legs) == 1 or in_options, "The legs of a spread must be options")
    demand(strategy != "VERTICAL" or _is_vertical(legs), "The legs are not a vertical spread")


def _check_leg(leg):
    demand(set(leg) == {"instruction", "quantity", "instrument"}, "Invalid leg")
    demand(set(leg["instrument"]) == {"assetType", "symbol"}, "Invalid instrument")
    kind = leg["instrument"]["assetType"]
    demand(leg["instruction"] in INSTRUCTIONS.get(kind, {}), "The instruction does not fit the assetType")
    is_padded = re.fullmatch(r"[A-Z0-9 ]{6}\d{6}[CP]\d{8}", leg["instrument"]["symbol"]) is not None
    demand(is_padded == (kind == "OPTION"), "The symbol does not fit the assetType")
    quantity = leg["quantity"]
    demand(type(quantity) in (int, float) and quantity > 0 and quantity % 1 == 0, "The quantity must be whole")


def _is_vertical(legs):
    series = {leg["instrument"]["symbol"][:13] for leg in legs}
    sides = {leg["instruction"].split("_")[0] for leg in legs}
    return (len(legs), len(series), len(sides), len({leg["quantity"] for leg in legs})) == (2, 1, 2, 1)
