"""What the stand-ins for Alpaca and Schwab have in common when they trade."""

import asyncio
import contextlib
import copy
import json
from decimal import Decimal
from typing import NamedTuple

from aiohttp import web

from schemas.instruments import Instrument
from tests.harness.order_matching import Execution, HeldLeg, HeldOrder, market_prices

DROP = "drop"
"""What a hook returns to close the connection without a reply."""
_LISTS = {"positions": ("positions", "cash"), "fills": ("fills",), "orders": ("orders",), "look_ups": ("order_rows",)}


class OrderRequest(NamedTuple):
    """What a hook is given."""

    kind: str
    """`submit` or `cancel`."""
    body: dict | None = None
    """Of a submit."""
    order_id: str | None = None
    """Of a cancel."""


def number(value):
    return None if value is None else Decimal(str(value))


def instrument_of(what):
    return Instrument(what) if isinstance(what, str) else what


def json_error(error, **body):
    return error(text=json.dumps(body), content_type="application/json")


class Trading:
    """How a test trades with either stand-in. An `instrument` is an `Instrument`, or a stock's symbol.

    The account and the market:
        set_account(cash=None, holdings=None)   `holdings` replace all positions: {instrument: quantity or
                                                (quantity, average price)}. Buying power is twice the cash.
        set_price(instrument, bid, ask=None)    Quotes and chains serve it, and the orders that it reaches fill. Only
                                                what has a price can be traded.
        holding(instrument), cash               What the account has now.

    What the broker has seen:
        received                                The body of each order that came with good credentials, taken or not.
        cancels_received                        The id in each cancel.
        held_orders                             A `HeldOrder` for each order that was taken, oldest first. It has `id`,
                                                `state`, `filled`, `quantity`, `legs`, `limit`, `stop` and `body`.
        held_order(order_id)                    One of them.

    What happens to orders:
        place_as_owner(instrument, side, quantity, limit=None, stop=None, time_in_force="gtc")
                                                An order from outside foliocast. Returns its `HeldOrder`.
        fills_orders = False                    Nothing fills but by `fill_part`. After setting it back, call `match()`.
        fill_part(order_id, quantity=None)      At the market, or at the limit if that is better. By default, the rest.
        reject(order_id, reason)                Rejects an open order.
        rejects_next = "reason"                 The next order gets its 2xx, and is then rejected.
        cancels = "at_once"                     Or "pending", until `finish_cancel(order_id)`; or "after_a_fill", when
                                                the cancel is accepted and the order fills all the same.
        expire_day_orders()                     The session ends. No order expires by the clock.

    Faults:
        with lagging(*lists)                    Those of "positions" (with the cash), "fills", "orders" and "look_ups"
                                                (reads of one order) are served as they were when the block began.
        on_arrival = hook                       Awaited when a submit or a cancel has come, and is not yet acted on.
        on_taken = hook                         Awaited when it has been acted on, and its success is not yet sent.
    A hook is `async def hook(request: OrderRequest)`. It returns None to go on, `DROP` to close the connection, or a
    status to answer with. It may wait: the request goes on afterwards even if its sender has died.

    A broker's subclass supplies the methods that begin `_broker_`.
    """

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.received = []
        self.cancels_received = []
        self.held_orders = []
        self.fills_orders = True
        self.rejects_next = None
        self.cancels = "at_once"
        self.on_arrival = None
        self.on_taken = None
        self.order_rows = {}  # the broker's JSON for each held order, by id. Each is also in `orders`.
        self._lagging = {}
        self._pushes = set()

    def set_account(self, cash=None, holdings=None):
        if cash is not None:
            self.cash = float(cash)
        if holdings is None:
            return
        self.positions = []
        for what, held in holdings.items():
            quantity, average = held if isinstance(held, tuple) else (held, None)
            symbol = self._broker_symbol(instrument_of(what))
            self._set_position(symbol, number(quantity), number(average) or self._middle(symbol) or Decimal(100))

    def set_price(self, instrument, bid, ask=None):
        symbol = self._broker_symbol(instrument_of(instrument))
        self._broker_set_quote(symbol, number(bid), number(bid if ask is None else ask))
        self._set_position(symbol, *self._broker_position(symbol))
        self.match()

    def holding(self, instrument):
        return self._held(self._broker_symbol(instrument_of(instrument)))

    def held_order(self, order_id):
        [order] = [order for order in self.held_orders if order.id == order_id]
        return order

    def place_as_owner(self, instrument, side, quantity, limit=None, stop=None, time_in_force="gtc"):
        traded = instrument_of(instrument)
        symbol = self._broker_symbol(traded)
        leg = HeldLeg(symbol, traded, side, self._would_open(symbol, side))
        prices = {"limit": number(limit), "stop": number(stop)}
        order = HeldOrder(legs=[leg], quantity=number(quantity), time_in_force=time_in_force, **prices)
        self._take(order)
        self.match()
        return order

    def match(self):
        for order in self._open_orders():
            prices = self._prices(order)
            order.note_prices(prices)
            if self.fills_orders and order.can_fill_at(prices):
                self.fill_part(order.id)

    def fill_part(self, order_id, quantity=None):
        order = self.held_order(order_id)
        prices = order.within_limit(self._prices(order))
        remaining = order.remaining(prices)
        quantity = remaining if quantity is None else number(quantity)
        assert order.state == "open" and 0 < quantity <= remaining, f"{quantity} cannot be filled of {order}"
        order.executions.append(Execution(quantity, prices, self.clock()))
        for leg, price in zip(order.legs, prices, strict=True):
            self._settle(leg, leg.sign * leg.ratio * quantity, price)
        if quantity == remaining:
            order.state = "filled"
            order.ended_at = self.clock()
        self._broker_list_fills(order)
        self._changed(order, "fill")

    def reject(self, order_id, reason="The order was rejected."):
        self.held_order(order_id).reason = reason
        self._end(self.held_order(order_id), "rejected")

    def finish_cancel(self, order_id):
        self._end(self.held_order(order_id), "cancelled")

    def expire_day_orders(self):
        for order in self._open_orders():
            if order.time_in_force == "day":
                self._end(order, "expired")

    @contextlib.contextmanager
    def lagging(self, *lists):
        names = [name for each in lists for name in _LISTS[each]]
        self._lagging |= {name: copy.deepcopy(getattr(self, name)) for name in names}
        try:
            yield
        finally:
            for name in names:
                del self._lagging[name]

    def served(self, name):
        """That attribute, as the routes show it."""
        return self._lagging.get(name, getattr(self, name))

    async def _submit(self, request):
        body = await request.json() if request.content_type == "application/json" else None
        self.received.append(body)
        return await self._between_hooks(request, OrderRequest("submit", body=body), lambda: self._place(body))

    async def _cancel(self, request):
        order_id = request.match_info["order_id"]
        self.cancels_received.append(order_id)
        asked = OrderRequest("cancel", order_id=order_id)
        return await self._between_hooks(request, asked, lambda: self._broker_cancel(order_id))

    async def _between_hooks(self, request, asked, act):
        """`act` returns the success, or raises the refusal."""
        fault = await self.on_arrival(asked) if self.on_arrival else None
        if fault is None:
            answer = act()
            fault = await self.on_taken(asked) if self.on_taken else None
        if fault is None:
            return answer
        if fault == DROP:
            if request.transport:
                request.transport.abort()
            return web.Response()
        return web.json_response({"message": "a fault that the test asked for"}, status=fault)

    def _place(self, body):
        """The reply is made before the order can fill or fail, as a broker's is."""
        order = self._broker_read_order(body)
        reason = self._broker_admit(order) or self.rejects_next
        self.rejects_next = None
        self._take(order)
        answer = self._broker_answer(order)
        if reason:
            self.reject(order.id, reason)
        self.match()
        return answer

    def _take(self, order):
        order.id = self._broker_new_id(len(self.held_orders) + 1)
        order.entered_at = self.clock()
        self.held_orders.append(order)
        self.order_rows[order.id] = {}
        self.orders.append(self.order_rows[order.id])
        self._changed(order, "new")

    def _ask_to_cancel(self, order):
        if self.cancels == "after_a_fill":
            self.fill_part(order.id)
        elif self.cancels == "pending":
            order.cancel_is_pending = True
            self._changed(order, "pending_cancel")
        else:
            assert self.cancels == "at_once"
            self._end(order, "cancelled")

    def _end(self, order, state):
        assert order.state == "open", f"{order} has already ended"
        order.state = state
        order.ended_at = self.clock()
        self._changed(order, state)

    def _changed(self, order, event):
        self.order_rows[order.id].update(self._broker_row(order))
        for socket in self.sockets:
            push = asyncio.create_task(_send(socket, self._broker_message(order, event)))
            self._pushes.add(push)
            push.add_done_callback(self._pushes.discard)

    def _settle(self, leg, change, price):
        held, average = self._broker_position(leg.symbol)
        after = held + change
        if held * after <= 0:
            average = price
        elif abs(after) > abs(held):
            average = round((held * average + change * price) / after, 6)
        self._set_position(leg.symbol, after, average)
        self.cash = float(round(number(self.cash) - change * price * leg.instrument.multiplier, 2))

    def _set_position(self, symbol, quantity, average):
        self._broker_set_position(symbol, quantity, average, self._middle(symbol) or average)

    def _middle(self, symbol):
        quoted = self._broker_quote(symbol)
        return sum(quoted) / 2 if quoted else None

    def _prices(self, order):
        return market_prices(order, self._broker_quote)

    def _open_orders(self):
        return [order for order in self.held_orders if order.state == "open"]

    def _held(self, symbol):
        return self._broker_position(symbol)[0]

    def _would_open(self, symbol, side):
        return self._held(symbol) >= 0 if side == "buy" else self._held(symbol) <= 0

    def _size(self, order, leg):
        return leg.ratio * order.remaining(self._prices(order))

    def _available(self, leg):
        """What is held, less what open orders will close."""
        taken = sum(
            self._size(order, other)
            for order in self._open_orders()
            for other in order.legs
            if (other.symbol, other.side, other.opens) == (leg.symbol, leg.side, False)
        )
        return abs(self._held(leg.symbol)) - taken

    def _lacks_buying_power(self, order):
        """A purchase needs its cost and a short sale its value. The collateral of written options is not modelled."""

        def need(order):
            if not any(leg.opens for leg in order.legs):
                return 0
            prices = self._prices(order)
            each = order.net(prices) if order.most_to_pay is None else order.most_to_pay
            first = order.legs[0].instrument
            return (max(each, 0) if first.is_option else abs(each)) * order.remaining(prices) * first.multiplier

        return need(order) > 0 and sum(map(need, [order, *self._open_orders()])) > 2 * number(self.cash)


async def _send(socket, message):
    with contextlib.suppress(ConnectionError):
        await (socket.send_bytes(message) if isinstance(message, bytes) else socket.send_str(message))
