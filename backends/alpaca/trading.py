"""Placing, following and cancelling orders at Alpaca."""

import contextlib
from typing import Any

from backends.alpaca.client import AlpacaClient
from backends.alpaca.order_body import order_body
from backends.alpaca.order_reports import order_report
from backends.alpaca.pending import is_spread
from backends.api_client import Query, Reply, path_segment
from backends.brokerage.order_checks import intent, is_fractional
from backends.brokerage.order_replies import UnreadableOrder, body_of
from backends.brokerage.rows import Row
from backends.brokerage.time_limit import TimeLimit
from schemas.broker_orders import BrokerOrder, OrderReport
from schemas.errors import Failure

ORDERS_PATH = "/v2/orders"

_BUY_STOP_NOTE = (
    "Alpaca turns a buy stop into a stop-limit order whose limit is 2.5 to 4% above the stop, so it does not fill if "
    "the price jumps past that. To choose the limit yourself, give a `limit_price` too."
)


class AlpacaOrders:
    """`BrokerOrders` for one Alpaca account. An order's `client_order_id` is its `trade_id`."""

    refuses_duplicates = True

    def __init__(self, client: AlpacaClient) -> None:
        self._headers = client.headers
        # A 429 holds back only requests of its own kind. So a cancel is never kept here for the sake of a read.
        self._reading = client.trading.with_own_throttle()
        self._submitting = client.trading.with_own_throttle()
        self._cancelling = client.trading.with_own_throttle()

    async def check(self, order: BrokerOrder, timeout: float) -> list[str]:
        body = order_body(order)
        first = order.legs[0]
        if first.opens and not first.instrument.is_option:
            await self._check_stock(order, body["symbol"], TimeLimit("Alpaca", timeout))
        if order.order.order_type == "stop" and first.side == "buy":
            return [_BUY_STOP_NOTE]
        return []

    async def prepare(self, order: BrokerOrder, timeout: float) -> str:
        return ""

    async def submit(self, order: BrokerOrder, timeout: float) -> OrderReport | str:
        time_limit = TimeLimit("Alpaca", timeout)
        body = order_body(order)
        reply = await self._submitting.send_once("POST", ORDERS_PATH, self._headers, body=body, timeout=timeout)
        if _is_refusal(reply):
            return await self._earlier_order(order, reply, time_limit)
        self._submitting.check_outcome(reply)
        placed = body_of(reply)
        with contextlib.suppress(UnreadableOrder):
            return order_report(placed)
        if not placed.text("id"):
            raise Failure("outcome_unknown", f"Alpaca answered {reply.route} with a success that names no order.")
        return placed.text("id")

    async def find(self, order: BrokerOrder, prepared: str, timeout: float) -> list[OrderReport]:
        time_limit = TimeLimit("Alpaca", timeout)
        reply = await self._get(f"{ORDERS_PATH}:by_client_order_id", {"client_order_id": order.trade_id}, time_limit)
        if _is_not_found(reply):
            return []
        found = self._object(reply)
        if found.text("client_order_id") != order.trade_id:
            raise self._reading.bad_reply(reply.route, "it is not the order that was asked for")
        if is_spread(found) and found.text("id") and not found.children("legs"):  # this route does not promise them
            return [await self.look_up(found.text("id"), time_limit.left())]
        return [self._report(found, reply)]

    async def look_up(self, order_id: str, timeout: float) -> OrderReport:
        reply = await self._get(_order_path(order_id), {"nested": "true"}, TimeLimit("Alpaca", timeout))
        report = self._report(self._object(reply), reply)
        if report.order_id != order_id:
            raise self._reading.bad_reply(reply.route, "it is not the order that was asked for")
        return report

    async def cancel(self, order_id: str, timeout: float) -> None:
        path = _order_path(order_id)
        reply = await self._cancelling.send_once("DELETE", path, self._headers, body=None, timeout=timeout)
        if reply.status != 422:  # which says that it is too late
            self._cancelling.check_outcome(reply, user_input=False)

    async def _check_stock(self, order: BrokerOrder, symbol: str, time_limit: TimeLimit) -> None:
        """This only brings a refusal forward to the plan, so an order is not held up if Alpaca cannot say."""
        try:
            reply = await self._get(f"/v2/assets/{path_segment('symbol', symbol)}", None, time_limit)
            asset = None if _is_not_found(reply) else self._object(reply)
        except Failure as failure:
            if failure.code == "unauthorized":
                raise
            return
        if asset is None:
            raise Failure("rejected", f"Alpaca does not know {symbol}. A share class follows a dot, as in BRK.B.")
        if asset.fields.get("tradable") is False:
            raise Failure("rejected", f"{symbol} cannot be traded at Alpaca.")
        if is_fractional(order) and asset.fields.get("fractionable") is False:
            raise Failure("rejected", f"Alpaca trades {symbol} only in whole shares. Give a whole `quantity`.")
        if intent(order.legs[0]) == "sell_to_open" and asset.fields.get("shortable") is False:
            raise Failure("rejected", f"{symbol} cannot be sold short at Alpaca.")

    async def _earlier_order(self, order: BrokerOrder, refusal: Reply, time_limit: TimeLimit) -> OrderReport:
        """The order that an earlier `submit` made. If there is none, the refusal is raised.

        It is looked for after any refusal, because a repeat may be refused for the cash or the shares that the first
        order took, before Alpaca notices that its id is in use.
        """
        with contextlib.suppress(Failure):
            found = await self.find(order, "", time_limit.left())
            if found:
                return found[0]
        reason = self._submitting.redact(body_of(refusal).text("message", limit=None), limit=500)
        if "client_order_id" in reason and "unique" in reason:
            raise Failure("outcome_unknown", "Alpaca already has this order, and its state cannot be read just now.")
        raise Failure("rejected", f"Alpaca refused the order: {reason or f'status {refusal.status}'}")

    async def _get(self, path: str, query: Query | None, time_limit: TimeLimit) -> Reply:
        async with time_limit.reading():
            return await self._reading.get_reply(path, self._headers, query)

    def _object(self, reply: Reply) -> Row:
        return Row(self._reading.decode(reply, dict[str, Any]))

    def _report(self, order: Row, reply: Reply) -> OrderReport:
        try:
            return order_report(order)
        except UnreadableOrder as error:
            raise self._reading.bad_reply(reply.route, str(error)) from None


def _order_path(order_id: str) -> str:
    return f"{ORDERS_PATH}/{path_segment('order_id', order_id)}"


def _is_refusal(reply: Reply) -> bool:
    """Whether Alpaca refused the order itself. Wrong keys get a 403 too, but no reason, or a code that begins 401."""
    if reply.status != 403:
        return reply.status in (400, 422)
    error = body_of(reply)
    has_reason = error.text("message").lower().rstrip(".") not in ("", "forbidden", "unauthorized")
    return has_reason and not error.text("code").startswith("401")


def _is_not_found(reply: Reply) -> bool:
    """A 404 from a proxy, or for a route that is not there, says nothing of what was asked for."""
    return reply.status == 404 and body_of(reply).text("code").startswith("404")
