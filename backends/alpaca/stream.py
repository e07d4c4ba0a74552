"""Alpaca's stream of order updates."""

import asyncio
from collections.abc import AsyncGenerator

from backends.alpaca import parsing
from backends.alpaca.broker import AlpacaLogin
from backends.brokerage.rows import Row
from backends.brokerage.sockets import HANDSHAKE_TIMEOUT, JsonSocket, json_socket
from backends.protocol import StreamUpdate
from schemas.errors import Failure
from schemas.events import EventData, Step
from schemas.times import UtcTime

_STEPS: dict[str, Step] = {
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
            yield _update(await _receive(socket, "trade_updates"))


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


def _update(message: Row) -> StreamUpdate:
    """A message that cannot be read as a step of a trade still says that the account has changed."""
    step = _STEPS.get(message.text("event"))
    order = message.child("order")
    if step == "executed":
        # Each partial fill is a trade of its own. Under the order's id, JetStream would drop all but the first.
        trade_id = message.text("execution_id")
        quantity = message.number("qty")
        price = message.number("price")
    else:
        trade_id = order.text("id")
        quantity = order.number("qty")
        price = order.number("limit_price")
    traded = parsing.instrument(order)
    side = order.side("side")
    if not (step and trade_id and traded and side):
        return StreamUpdate()
    data = EventData(trade_id=trade_id, side=side, quantity=quantity, price=price, **traded.fields())
    return StreamUpdate(trade=(step, data), time=message.time("timestamp", UtcTime))
