"""An order as the body of Alpaca's `POST /v2/orders`."""

from typing import Any

from backends.alpaca import symbols
from backends.brokerage import occ
from backends.brokerage.order_checks import check_ratios, check_ticks, intent, is_fractional, unsupported, written
from schemas.broker_orders import BrokerOrder
from schemas.errors import Failure
from schemas.instruments import Instrument
from schemas.rules.order_terms import LegTerms
from schemas.symbols import is_bond

LEAST_AMOUNT = 1


def order_body(order: BrokerOrder) -> dict[str, Any]:
    """Raises `unsupported` for an order that Alpaca does not offer, and `rejected` for one that it always refuses."""
    terms = order.order
    body = _spread(order) if terms.legs else _single(order)
    _check_offered(order)
    check_ticks(order)
    body |= {"client_order_id": order.trade_id, "type": terms.order_type, "time_in_force": terms.time_in_force}
    if terms.limit_price is not None:
        # A positive limit on a credit spread is not refused. It permits paying that much, so it would bound nothing.
        is_credit = bool(terms.legs) and terms.side != "buy"
        body["limit_price"] = written(-terms.limit_price if is_credit else terms.limit_price)
    if terms.stop_price is not None:
        body["stop_price"] = written(terms.stop_price)
    return body


def _single(order: BrokerOrder) -> dict[str, Any]:
    [leg] = order.legs
    if order.order.amount is not None:
        return {**_leg(leg), "notional": written(order.order.amount)}
    return {**_leg(leg), "qty": written(leg.quantity)}


def _spread(order: BrokerOrder) -> dict[str, Any]:
    spreads = order.order.quantity
    assert spreads is not None
    legs = [{**_leg(leg), "ratio_qty": written(leg.quantity / spreads)} for leg in order.legs]
    return {"order_class": "mleg", "qty": written(spreads), "legs": legs}


def _leg(leg: LegTerms) -> dict[str, Any]:
    # A stock is given an intent too. Without one, a sale of shares that have just gone would open a short position.
    return {"symbol": _symbol(leg.instrument), "side": leg.side, "position_intent": intent(leg)}


def _symbol(traded: Instrument) -> str:
    listing = symbols.listing(traded.symbol)
    if listing is None or listing.kind != "stock" or is_bond(traded.symbol):
        raise unsupported(
            f"foliocast trades only stocks, ETFs and their options at Alpaca, and takes {traded.symbol} for a coin, "
            "a bond or an index. Trade it in Alpaca's own app, or if it is a stock, give its plain ticker."
        )
    return occ.symbol_of(traded) if traded.is_option else listing.symbol


def _check_offered(order: BrokerOrder) -> None:
    terms = order.order
    first = order.legs[0]
    check_ratios(order)
    if first.instrument.is_option and terms.stop_price is not None:
        raise unsupported("Alpaca's API lists no stop orders for options. Use a market or a limit order.")
    if first.instrument.is_option and terms.time_in_force != "day":
        raise unsupported("Alpaca's API lists only day orders for options. Use `time_in_force` day.")
    if not is_fractional(order):
        return
    if terms.order_type != "market":
        raise unsupported("A part of a share needs a market order at Alpaca. Use one, or a whole `quantity`.")
    if intent(first) in ("sell_to_open", "buy_to_close"):
        raise unsupported("A short position at Alpaca is in whole shares. Give a whole `quantity`.")
    if terms.amount is not None and terms.amount < LEAST_AMOUNT:
        raise Failure("rejected", f"Alpaca takes an `amount` from ${LEAST_AMOUNT}. Raise it, or give a `quantity`.")
