"""Alpaca's stream of order updates."""

import asyncio
from collections.abc import AsyncGenerator
from decimal import Decimal

from msgspec.structs import replace

from backends.alpaca import parsing
from backends.alpaca.broker import AlpacaLogin
from backends.alpaca.pending import is_spread
from backends.brokerage.rows import Row
from backends.brokerage.sockets import HANDSHAKE_TIMEOUT, JsonSocket, json_socket
from backends.protocol import StreamUpdate
from schemas.errors import Failure
from schemas.events import EventData, TradeStep
from schemas.gated_orders import ID_PREFIX
from schemas.times import UtcTime

_STEPS: dict[str, TradeStep] = {
    "new": "planned",
    "fill": "executed",
    "partial_fill": "executed",
    "canceled": "cancelled",
    "expired": "expired",
}


async def updates(login: AlpacaLogin) -> AsyncGenerator[StreamUpdate]:
    """The updates of one connection."""
    async with json_socket(login.stream_url, "Alpaca") as socket:
        async with asyncio.timeout(HANDSHAKE_TIMEOUT):
            await _subscribe(socket, login)
        yield StreamUpdate(connected=True)
        while True:
            for update in _updates_in(await _receive(socket, "trade_updates")):
                yield update


async def _subscribe(socket: JsonSocket, login: AlpacaLogin) -> None:
    await socket.send({"action": "authenticate", "data": {"key_id": login.key, "secret_key": login.secret}})
    authorization = await _receive(socket, "authorization")
    if authorization.text("status") != "authorized":
        raise Failure("unauthorized", "Alpaca's order stream refused the keys. Check ALPACA_API_KEY.")
    await socket.send({"action": "listen", "data": {"streams": ["trade_updates"]}})
    await _receive(socket, "listening")


async def _receive(socket: JsonSocket, stream: str) -> Row:
    """The data of the next message of that stream. Other messages are skipped."""
    while True:
        message = await socket.receive()
        if message.text("stream") == stream:
            return message.child("data")


def _updates_in(message: Row) -> list[StreamUpdate]:
    """One, or for the fill of a spread one for each leg."""
    step = _STEPS.get(message.text("event"))
    order = message.child("order")
    # The gate has announced its own order's plan, under the id that Alpaca now has as the client's.
    is_own = order.text("client_order_id").startswith(ID_PREFIX)
    order_id = order.text("client_order_id" if is_own else "id")
    if step == "planned" and is_own:
        return [StreamUpdate()]
    if step != "executed":
        data = _event_data(order, order_id, order.number("qty"), order.number("limit_price"))
        return [_update(step, data, message)]
    legs = {leg.text("id"): leg for leg in order.children("legs")}
    executions = message.children("legs") if is_spread(order) else []
    updates = []
    for execution in executions or [message]:
        traded = legs.get(execution.text("order_id"), order)
        # Each partial fill is a trade of its own. Under the order's id, JetStream would drop all but the first.
        data = _event_data(traded, execution.text("execution_id"), execution.number("qty"), execution.number("price"))
        if data:
            data = replace(data, order_id=order_id or None)
        updates.append(_update(step, data, message))
    return updates


def _event_data(order: Row, trade_id: str, quantity: Decimal | None, price: Decimal | None) -> EventData | None:
    traded = parsing.instrument(order)
    side = order.side("side")
    if not (trade_id and traded and side):
        return None
    return EventData(trade_id=trade_id, side=side, quantity=quantity, price=price, **traded.fields())


def _update(step: TradeStep | None, data: EventData | None, message: Row) -> StreamUpdate:
    """A message that cannot be read as a step of a trade still says that the account has changed."""
    if step is None or data is None:
        return StreamUpdate()
    return StreamUpdate(trade=(step, data), time=message.time("timestamp", UtcTime))
