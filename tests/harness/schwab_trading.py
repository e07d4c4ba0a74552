"""How Schwab's stand-in takes orders and reports them."""

import json
import math
import re
from datetime import date
from decimal import Decimal

from aiohttp import web

from schemas.instruments import Instrument
from tests.harness.broker_trading import Trading, json_error, number
from tests.harness.brokers import iso_time
from tests.harness.order_matching import HeldLeg, HeldOrder
from tests.harness.schwab_order_rules import INSTRUCTIONS, check_body, demand

NUMBER = "24681357"
HASH = "C3" * 32
TAG = "TA_someoneexamplecom1779800000"
"""Schwab makes it from the user's e-mail address."""
UNDERLYING_OF_ROOT = {"SPX": "$SPX", "SPXW": "$SPX", "BRKB": "BRK/B"}
_ACCOUNT_PATH = f"/trader/v1/accounts/{HASH}"
_EVENTS = {
    "new": "OrderCreated",
    "fill": "OrderFillCompleted",
    "pending_cancel": "CancelAccepted",
    "cancelled": "OrderUROutCompleted",
    "expired": "OrderUROutCompleted",
    "rejected": "OrderUROutCompleted",
}


def schwab_time(seconds):
    return iso_time(seconds).replace("Z", "+0000")


def _instrument(symbol):
    if not re.fullmatch(r".{6}\d{6}[CP]\d{8}", symbol):
        return Instrument(symbol)
    root = symbol[:6].strip()
    kind = "call" if symbol[12] == "C" else "put"
    expiration = date.fromisoformat(f"20{symbol[6:12]}")
    return Instrument(UNDERLYING_OF_ROOT.get(root, root), kind, Decimal(symbol[13:]) / 1000, expiration)


class SchwabTrading(Trading):
    """Schwab's own settings, beside those of `Trading`:

    sends_location = False    The 201 does not name the order.
    preview_rejects           Messages that each preview refuses with, in a 200.
    preview_warnings          Messages that each preview warns with.
    previewed                 The body of each preview.

    An order that does not fit the position or the buying power is refused by a preview. If it is placed all the same,
    it gets its 201 and is then rejected.
    """

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.sends_location = True
        self.preview_rejects = []
        self.preview_warnings = []
        self.previewed = []

    def order_routes(self):
        return [
            web.post(f"{_ACCOUNT_PATH}/previewOrder", self._preview),
            web.post(f"{_ACCOUNT_PATH}/orders", self._submit),
            web.get(f"{_ACCOUNT_PATH}/orders/{{order_id}}", self._order),
            web.delete(f"{_ACCOUNT_PATH}/orders/{{order_id}}", self._cancel),
        ]

    async def _preview(self, request):
        body = await request.json()
        self.previewed.append(body)
        rejects = filter(None, [*self.preview_rejects, self._broker_admit(self._broker_read_order(body))])
        result = {
            "rejects": [{"activityMessage": text, "originalSeverity": "REJECT"} for text in rejects],
            "warns": [{"activityMessage": text, "originalSeverity": "ALERT"} for text in self.preview_warnings],
        }
        return {"orderId": 0, "orderValidationResult": {kind: rows for kind, rows in result.items() if rows}}

    async def _order(self, request):
        row = self.served("order_rows").get(request.match_info["order_id"])
        if row is None:
            raise json_error(web.HTTPNotFound, message="Order not found")
        return row

    def _broker_symbol(self, traded):
        if not traded.is_option:
            return re.sub("[.-]", "/", traded.symbol)
        root = re.sub("[^A-Z0-9]", "", traded.symbol)
        return f"{root:6}{traded.expiration:%y%m%d}{traded.option_type[0].upper()}{int(traded.strike * 1000):08}"

    def _broker_quote(self, symbol):
        quote = self.quotes.get(symbol)
        return quote and (number(quote["bidPrice"]), number(quote["askPrice"]))

    def _broker_position(self, symbol):
        for row in self.positions:
            if row["instrument"]["symbol"] == symbol:
                return number(row["longQuantity"]) - number(row["shortQuantity"]), number(row["averagePrice"])
        return Decimal(0), Decimal(0)

    def _broker_new_id(self, count):
        return str(1_000_000_000_000 + count)

    def _broker_read_order(self, body):
        check_body(body)
        sent = body["orderLegCollection"]
        quantity = math.gcd(*(int(leg["quantity"]) for leg in sent))
        demand(body.get("quantity", quantity) == quantity, "The quantity does not fit the legs")
        legs = []
        for leg in sent:
            symbol = leg["instrument"]["symbol"]
            demand(self._broker_quote(symbol), f"Could not resolve the symbol {symbol}")
            side, opens = INSTRUCTIONS[leg["instrument"]["assetType"]][leg["instruction"]]
            legs.append(HeldLeg(symbol, _instrument(symbol), side, opens, int(leg["quantity"]) // quantity))
        limit = number(body.get("price", 0 if body["orderType"] == "NET_ZERO" else None))
        return HeldOrder(
            legs=legs,
            quantity=Decimal(quantity),
            limit=-limit if body["orderType"] == "NET_CREDIT" else limit,
            stop=number(body.get("stopPrice")),
            time_in_force="day" if body["duration"] == "DAY" else "gtc",
            body=body,
        )

    def _broker_admit(self, order):
        """Why the order is rejected after it has been taken, or None."""
        for leg in order.legs:
            fits = leg.opens == self._would_open(leg.symbol, leg.side)
            if not fits or (not leg.opens and self._size(order, leg) > self._available(leg)):
                return "This order may result in an oversold/overbought position in your account."
        if self._lacks_buying_power(order):
            return "You do not have enough available cash/buying power for this order."
        return None

    def _broker_answer(self, order):
        headers = {"Location": f"{self.url}{_ACCOUNT_PATH}/orders/{order.id}"} if self.sends_location else {}
        return web.Response(status=201, headers=headers)

    def _broker_cancel(self, order_id):
        if order_id not in self.order_rows:
            raise json_error(web.HTTPNotFound, message="Order not found")
        order = self.held_order(order_id)
        if order.state != "open":
            raise json_error(web.HTTPBadRequest, message=f"Order in state {_status(order)} cannot be canceled")
        self._ask_to_cancel(order)
        return web.Response()

    def _broker_row(self, order):
        is_open = order.state == "open"
        sent = order.body or {}
        row = {
            "session": "NORMAL",
            "duration": "DAY" if order.time_in_force == "day" else "GOOD_TILL_CANCEL",
            "orderType": sent.get("orderType", order.order_type.upper()),
            "complexOrderStrategyType": sent.get("complexOrderStrategyType", "NONE"),
            "quantity": float(order.quantity),
            "filledQuantity": float(order.filled),
            "remainingQuantity": float(order.quantity - order.filled) if is_open else 0.0,
            "price": float(abs(order.limit)) if order.limit else None,
            "stopPrice": float(order.stop) if order.stop else None,
            "cancelTime": schwab_time(order.entered_at + 180 * 86_400) if order.time_in_force == "gtc" else None,
            "orderLegCollection": [_leg_row(order, index) for index in range(len(order.legs))],
            "orderStrategyType": "SINGLE",
            "orderId": int(order.id),
            "cancelable": is_open,
            "editable": is_open,
            "status": _status(order),
            "statusDescription": order.reason or None,
            "enteredTime": schwab_time(order.entered_at),
            "closeTime": None if is_open else schwab_time(order.ended_at),
            "tag": TAG,
            "accountNumber": int(NUMBER),
            "orderActivityCollection": _activities(order) or None,
        }
        return {name: value for name, value in row.items() if value is not None}

    def _broker_message(self, order, event):
        content = [{"seq": 1, "key": "Account Activity", "1": NUMBER, "2": _EVENTS[event], "3": "{}"}]
        return json.dumps({"data": [{"service": "ACCT_ACTIVITY", "command": "SUBS", "content": content}]})


def _status(order):
    """There is none for an order that is partly filled."""
    if order.state != "open":
        return order.state.replace("cancelled", "canceled").upper()
    return "PENDING_CANCEL" if order.cancel_is_pending else "WORKING"


def _leg_row(order, index):
    leg = order.legs[index]
    kind = "OPTION" if leg.instrument.is_option else "EQUITY"
    [instruction] = [name for name, meaning in INSTRUCTIONS[kind].items() if meaning == (leg.side, leg.opens)]
    described = {"assetType": kind, "symbol": leg.symbol}
    if leg.instrument.is_option:
        described |= {"putCall": leg.instrument.option_type.upper(), "underlyingSymbol": leg.instrument.symbol}
    elif leg.symbol in ("SPY", "QQQ", "IWM"):
        described |= {"assetType": "COLLECTIVE_INVESTMENT", "type": "EXCHANGE_TRADED_FUND"}
    return {
        "orderLegType": kind,
        "legId": index + 1,
        "instrument": described,
        "instruction": instruction,
        "positionEffect": "OPENING" if leg.opens else "CLOSING",
        "quantity": float(leg.ratio * order.quantity),
    }


def _activities(order):
    """The part that a cancel or an expiry ended is listed as an execution too, at a price of 0."""
    parts = [("FILL", *execution) for execution in order.executions]
    if order.state in ("cancelled", "expired"):
        parts.append(("CANCELED", order.quantity - order.filled, [0] * len(order.legs), order.ended_at))
    rows = []
    remaining = order.quantity
    for kind, quantity, prices, at in parts:
        remaining -= quantity
        legs = [
            {"legId": leg_id, "quantity": float(leg.ratio * quantity), "price": float(price), "time": schwab_time(at)}
            for leg_id, (leg, price) in enumerate(zip(order.legs, prices, strict=True), 1)
        ]
        sizes = {"quantity": float(quantity), "orderRemainingQuantity": float(remaining)}
        rows.append({"activityType": "EXECUTION", "executionType": kind, **sizes, "executionLegs": legs})
    return rows
