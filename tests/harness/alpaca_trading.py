"""How Alpaca's stand-in takes orders and reports them."""

import json
import re
import uuid
from datetime import date, datetime
from decimal import Decimal

from aiohttp import web

from backends.brokerage import calendar
from schemas.instruments import Instrument
from schemas.times import NEW_YORK
from tests.harness.alpaca_order_rules import check_body, demand
from tests.harness.alpaca_queries import TERMS_LENGTH, option_terms
from tests.harness.broker_trading import Trading, json_error, number
from tests.harness.brokers import iso_time
from tests.harness.order_matching import HeldLeg, HeldOrder

ASSET = "00000000-0000-4000-8000-0000000000aa"
_FIRST_ID = 0xA1 << 120
_END_FIELDS = {"filled": "filled_at", "cancelled": "canceled_at", "expired": "expired_at", "rejected": "failed_at"}


def text(amount):
    return None if amount is None else f"{Decimal(amount).normalize():f}"


def _instrument(symbol):
    if len(symbol) <= TERMS_LENGTH:
        return Instrument(symbol)
    terms = option_terms(symbol)
    strike = Decimal(symbol[-8:]) / 1000
    return Instrument(terms["underlying_symbol"], terms["type"], strike, date.fromisoformat(terms["expiration_date"]))


def _leg_id(order, index):
    return str(uuid.UUID(int=uuid.UUID(order.id).int + index + 1)) if order.is_spread else order.id


def _execution_id(order, index):
    """Of that leg's part in the order's latest execution."""
    return str(uuid.uuid5(uuid.UUID(_leg_id(order, index)), str(len(order.executions))))


def _intent(leg):
    return f"{leg.side}_to_{'open' if leg.opens else 'close'}"


def _status(order):
    if order.state != "open":
        return order.state.replace("cancelled", "canceled")
    if order.cancel_is_pending:
        return "pending_cancel"
    return "partially_filled" if order.executions else "new"


def _forbid(message):
    raise json_error(web.HTTPForbidden, code=40310000, message=message)


def _not_found(what):
    return json_error(web.HTTPNotFound, code=40410000, message=f"{what} not found")


class AlpacaTrading(Trading):
    """Alpaca's own settings, beside those of `Trading`:

    assets                        By symbol, the fields that differ, such as {"fractionable": False}.
    refuses_wash_trades = True    An order gets a 403 while an opposite one that it could trade with is open.
    """

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.assets = {}
        self.refuses_wash_trades = False

    def order_routes(self):
        return [
            web.post("/v2/orders", self._submit),
            web.get("/v2/orders:by_client_order_id", self._order_by_client_id),
            web.get("/v2/orders/{order_id}", self._order),
            web.delete("/v2/orders/{order_id}", self._cancel),
            web.get("/v2/assets/{symbol_or_asset_id}", self._asset),
        ]

    async def _order(self, request):
        row = self.served("order_rows").get(request.match_info["order_id"])
        if row is None:
            raise _not_found("order")
        return row

    async def _order_by_client_id(self, request):
        for row in self.served("order_rows").values():
            if row["client_order_id"] == request.query["client_order_id"]:
                return row
        raise _not_found("order")

    async def _asset(self, request):
        symbol = request.match_info["symbol_or_asset_id"]
        if symbol not in self.stocks:
            raise _not_found("asset")
        return self._asset_row(symbol)

    def _asset_row(self, symbol):
        names = {"id": ASSET, "class": "us_equity", "exchange": "ARCA", "symbol": symbol, "name": symbol}
        flags = dict.fromkeys(("tradable", "marginable", "shortable", "easy_to_borrow", "fractionable"), True)
        return {**names, "status": "active", **flags, **self.assets.get(symbol, {})}

    def _broker_symbol(self, traded):
        if not traded.is_option:
            return re.sub("[/-]", ".", traded.symbol)
        root = re.sub("[^A-Z0-9]", "", traded.symbol)
        return f"{root}{traded.expiration:%y%m%d}{traded.option_type[0].upper()}{int(traded.strike * 1000):08}"

    def _broker_quote(self, symbol):
        snapshot = self.stocks.get(symbol) or self.options.get(symbol)
        return snapshot and (number(snapshot["latestQuote"]["bp"]), number(snapshot["latestQuote"]["ap"]))

    def _broker_position(self, symbol):
        for row in self.positions:
            if row["symbol"] == symbol:
                return Decimal(row["qty"]), Decimal(row["avg_entry_price"])
        return Decimal(0), Decimal(0)

    def _broker_new_id(self, count):
        return str(uuid.UUID(int=_FIRST_ID + 16 * count))

    def _broker_read_order(self, body):
        check_body(body)
        client_id = body.get("client_order_id")
        is_new = client_id is None or all(order.client_id != client_id for order in self.held_orders)
        demand(is_new, "client_order_id must be unique", 40010001)
        order = HeldOrder(
            legs=[self._read_leg(leg) for leg in body.get("legs") or [body]],
            quantity=number(body.get("qty")),
            amount=number(body.get("notional")),
            limit=number(body.get("limit_price")),
            stop=number(body.get("stop_price")),
            time_in_force=body["time_in_force"],
            client_id=client_id,
            body=body,
        )
        if order.order_type == "stop" and order.legs[0].side == "buy":
            order.limit_after_trigger = round(order.stop * Decimal("1.04" if order.stop < 50 else "1.025"), 2)
        return order

    def _read_leg(self, leg):
        """The position decides whether it opens. So without an intent, a sale of what is not held opens a short."""
        symbol = leg["symbol"]
        demand(self._broker_quote(symbol), f'asset "{symbol}" not found')
        opens = self._would_open(symbol, leg["side"])
        held = HeldLeg(symbol, _instrument(symbol), leg["side"], opens, int(leg.get("ratio_qty", 1)))
        given = leg.get("position_intent", _intent(held))
        demand(given == _intent(held), f"position intent mismatch, inferred: {_intent(held)}, specified: {given}")
        return held

    def _broker_admit(self, order):
        """Alpaca refuses at once, so this never returns a reason to reject the order later."""
        if not order.legs[0].instrument.is_option:
            self._check_asset(order)
        for leg in order.legs:
            wanted = self._size(order, leg)
            if not leg.opens and wanted > self._available(leg):
                counts = f"requested: {text(wanted)}, available: {text(self._available(leg))}"
                _forbid(f"insufficient qty available for order ({counts})")
        if self._writes_an_uncovered_call(order):
            _forbid("account not eligible to trade uncovered option contracts")
        if self.refuses_wash_trades and any(_could_trade_with(order, other) for other in self._open_orders()):
            _forbid("potential wash trade detected. use complex orders")
        if self._lacks_buying_power(order):
            _forbid("insufficient buying power")

    def _check_asset(self, order):
        [leg] = order.legs
        asset = self._asset_row(leg.symbol)
        is_short = _intent(leg) == "sell_to_open"
        demand(asset["tradable"], f'asset "{leg.symbol}" is not tradable')
        demand(asset["shortable"] or not is_short, f'asset "{leg.symbol}" cannot be sold short')
        if order.amount is not None or order.quantity % 1:
            demand(not is_short, "fractional orders cannot be sold short")
            if not asset["fractionable"]:
                _forbid(f'asset "{leg.symbol}" is not fractionable')

    def _writes_an_uncovered_call(self, order):
        calls = [leg for leg in order.legs if leg.instrument.option_type == "call"]
        if not any(_intent(leg) == "sell_to_open" for leg in calls):
            return False
        underlying = calls[0].instrument.symbol
        covered = max(self._held(underlying), 0) // 100 + sum(leg.sign * self._size(order, leg) for leg in calls)
        for row in self.positions:
            if _instrument(row["symbol"])[:2] == (underlying, "call"):
                covered += Decimal(row["qty"])
        return covered < 0

    def _broker_answer(self, order):
        return self._broker_row(order) | {"status": "pending_new"}

    def _broker_cancel(self, order_id):
        if order_id not in self.order_rows:
            raise _not_found("order")
        order = self.held_order(order_id)
        demand(order.state == "open", f'order is already in "{_status(order)}" state')
        self._ask_to_cancel(order)
        return web.Response(status=204)

    def _broker_row(self, order):
        shared = {
            "created_at": iso_time(order.entered_at),
            "submitted_at": iso_time(order.entered_at),
            **{name: iso_time(order.ended_at) if order.state == state else None for state, name in _END_FIELDS.items()},
            "status": _status(order),
            "order_class": "mleg" if order.is_spread else "",
            "type": order.order_type,
            "time_in_force": order.time_in_force,
            "notional": text(order.amount),
            "stop_price": text(order.stop),
            "limit_price": None,
            "legs": None,
        }
        legs = [shared | _leg_fields(order, index) for index in range(len(order.legs))]
        own = {"id": order.id, "client_order_id": order.client_id or order.id, "limit_price": text(order.limit)}
        if not order.is_spread:
            return legs[0] | own
        prices = [order.average_price(index) for index in range(len(legs))]
        sizes = {"qty": text(order.quantity), "filled_qty": text(order.filled)}
        net = text(order.net(prices)) if order.executions else None
        unnamed = dict.fromkeys(("symbol", "side", "asset_class"), "")
        return shared | own | sizes | unnamed | {"filled_avg_price": net, "legs": legs}

    def _broker_list_fills(self, order):
        execution = order.executions[-1]
        made = datetime.fromtimestamp(execution.at, NEW_YORK)
        for index, leg in enumerate(order.legs):
            # Ids sort as the fills were made, also while the clock stands still.
            row = {
                "activity_type": "FILL",
                "id": f"{made:%Y%m%d%H%M%S}{len(self.fills) % 1000:03}::{_execution_id(order, index)}",
                "type": "fill" if order.state == "filled" else "partial_fill",
                "transaction_time": made.isoformat(),
                "order_id": _leg_id(order, index),
                "symbol": leg.symbol,
                "side": "sell_short" if _intent(leg) == "sell_to_open" else leg.side,
                "qty": text(leg.ratio * execution.quantity),
                "cum_qty": text(leg.ratio * order.filled),
                "price": text(execution.prices[index]),
            }
            self.fills.append(row)

    def _broker_message(self, order, event):
        data = {"event": event.replace("cancelled", "canceled"), "timestamp": iso_time(self.clock())}
        if event == "fill":
            execution = order.executions[-1]
            legs = [
                {
                    "execution_id": _execution_id(order, index),
                    "order_id": _leg_id(order, index),
                    "symbol": leg.symbol,
                    "qty": text(leg.ratio * execution.quantity),
                    "price": text(execution.prices[index]),
                }
                for index, leg in enumerate(order.legs)
            ]
            data["event"] = "fill" if order.state == "filled" else "partial_fill"
            if order.is_spread:
                data |= {"qty": text(execution.quantity), "price": text(order.net(execution.prices)), "legs": legs}
            else:
                data |= {name: legs[0][name] for name in ("execution_id", "qty", "price")}
        return json.dumps({"stream": "trade_updates", "data": data | {"order": self._broker_row(order)}}).encode()


def _leg_fields(order, index):
    leg = order.legs[index]
    fields = {
        "id": _leg_id(order, index),
        "client_order_id": _leg_id(order, index),
        "symbol": leg.symbol,
        "asset_class": "us_option" if leg.instrument.is_option else "us_equity",
        "side": leg.side,
        "position_intent": _intent(leg),
        "qty": None if order.quantity is None else text(leg.ratio * order.quantity),
        "filled_qty": text(leg.ratio * order.filled),
        "filled_avg_price": text(order.average_price(index)),
        "expires_at": iso_time(_expiry(order)),
    }
    return fields | {"ratio_qty": str(leg.ratio)} if order.is_spread else fields


def _expiry(order):
    """The next close, or for a GTC order 90 days after it."""
    is_open = calendar.session(order.entered_at) == "OPEN"
    began = datetime.fromtimestamp(order.entered_at, NEW_YORK) if is_open else calendar.next_open(order.entered_at)
    return calendar.closes_at(began.date()).timestamp() + (90 * 86_400 if order.time_in_force == "gtc" else 0)


def _could_trade_with(order, other):
    if order.is_spread or other.is_spread:
        return False
    if order.legs[0].symbol != other.legs[0].symbol or order.legs[0].side == other.legs[0].side:
        return False
    return order.limit is None or other.limit is None or order.most_to_pay + other.most_to_pay >= 0
