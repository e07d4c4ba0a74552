"""What Alpaca asks of the body of an order. A body that breaks a rule gets a 422."""

import functools
import json
import math
import os
import re
from decimal import Decimal
from pathlib import Path

from aiohttp import web
from jsonschema import Draft4Validator

from tests.harness.alpaca_queries import TERMS_LENGTH
from tests.harness.broker_trading import json_error
from tests.harness.openapi import as_json_schema

INTENTS = ("buy_to_open", "buy_to_close", "sell_to_open", "sell_to_close")
_PRICES = {
    "market": (),
    "limit": ("limit_price",),
    "stop": ("stop_price",),
    "stop_limit": ("limit_price", "stop_price"),
}
_SHARED_FIELDS = {"type", "time_in_force", "client_order_id", "order_class", "qty", "limit_price", "stop_price"}
_LEG_FIELDS = {"symbol", "side", "position_intent"}


def demand(condition, message, code=42210000):
    if not condition:
        raise json_error(web.HTTPUnprocessableEntity, code=code, message=message)


def check_body(body):
    """Only the kinds of order that foliocast can ask for are known. Any other field is refused."""
    demand(isinstance(body, dict), "request body format is invalid", 40010000)
    demand(body.get("type") in _PRICES, "invalid order type", 40010001)
    demand(body.get("time_in_force") in ("day", "gtc"), "invalid time_in_force", 40010001)
    demand(len(body.get("client_order_id", "")) <= 128, "client_order_id must be no more than 128 characters")
    for name in "limit_price", "stop_price":
        demand((name in body) == (name in _PRICES[body["type"]]), f"{name} does not fit a {body['type']} order")
    if body.get("order_class") == "mleg":
        _check_spread(body)
    else:
        _check_single(body)
    if os.environ.get("REFERENCE_DIR"):
        problems = [error.message for error in _published_rules(os.environ["REFERENCE_DIR"]).iter_errors(body)]
        demand(not problems, f"the body does not fit the OpenAPI file: {problems}")


@functools.cache
def _published_rules(reference):
    spec = json.loads(Path(reference, "alpaca", "trading-api.json").read_text())
    schema = spec["paths"]["/v2/orders"]["post"]["requestBody"]["content"]["application/json"]["schema"]
    return Draft4Validator(as_json_schema({"allOf": [schema], "components": spec["components"]}))


def _amount(fields, name, places):
    text = fields.get(name)
    demand(isinstance(text, str) and re.fullmatch(r"-?\d+(\.\d+)?", text), f"{name} must be a decimal string")
    demand(Decimal(text) == round(Decimal(text), places), f"{name} must be limited to {places} decimal places")
    return Decimal(text)


def _check_leg(leg):
    demand(isinstance(leg.get("symbol"), str), "symbol is required", 40010001)
    demand(leg.get("side") in ("buy", "sell"), "invalid side", 40010001)
    if "position_intent" in leg:
        fits = leg["position_intent"] in INTENTS and leg["position_intent"].startswith(leg["side"])
        demand(fits, "invalid position_intent specified", 40010001)


def _check_option_terms(body):
    demand(body["type"] in ("market", "limit"), "invalid order type for options trading")
    demand(body["time_in_force"] == "day", "order_time_in_force provided not supported for options trading")
    demand(_amount(body, "qty", 0) > 0, "qty must be > 0")


def _check_single(body):
    demand(set(body) <= {*_SHARED_FIELDS, *_LEG_FIELDS, "notional"}, "a field is not recognized")
    demand(body.get("order_class", "simple") == "simple", "invalid order_class")
    _check_leg(body)
    demand(("qty" in body) != ("notional" in body), "exactly one of qty and notional is required", 40010001)
    is_option = len(body["symbol"]) > TERMS_LENGTH
    for name in _PRICES[body["type"]]:
        price = _amount(body, name, 4)
        demand(price > 0, f"{name} must be > 0")
        in_cents = price == round(price, 2)
        demand(in_cents or (price < 1 and not is_option), f"invalid {name} {price}: sub-penny increment")
    if is_option:
        _check_option_terms(body)
        return
    if "notional" in body:
        demand(_amount(body, "notional", 2) >= 1, "notional amount must be >= 1.00")
    else:
        demand(_amount(body, "qty", 9) > 0, "qty must be > 0")
    if "notional" in body or Decimal(body["qty"]) % 1:
        demand(
            (body["type"], body["time_in_force"]) == ("market", "day"), "fractional orders must be market DAY orders"
        )


def _check_spread(body):
    demand(set(body) <= {*_SHARED_FIELDS, "legs"}, "symbol and side are not allowed for mleg order")
    legs = body.get("legs")
    demand(isinstance(legs, list) and 2 <= len(legs) <= 4, "mleg orders must have at least 2 legs and at most 4")
    _check_option_terms(body)
    if "limit_price" in body:
        _amount(body, "limit_price", 2)  # of either sign, whatever the legs are
    for leg in legs:
        demand(set(leg) <= {*_LEG_FIELDS, "ratio_qty"}, "a field of a leg is not recognized")
        _check_leg(leg)
        demand(len(leg["symbol"]) > TERMS_LENGTH, "a leg must be an option")
        demand(_amount(leg, "ratio_qty", 0) > 0, "ratio_qty must be > 0")
    demand(len({leg["symbol"] for leg in legs}) == len(legs), "legs must have unique symbols")
    factor = math.gcd(*(int(Decimal(leg["ratio_qty"])) for leg in legs))
    demand(factor == 1, "leg ratio quantities should be relatively prime")
