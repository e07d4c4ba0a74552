"""Alpaca's stream of order updates."""

import asyncio
from collections.abc import AsyncGenerator

from backends.alpaca import parsing
from backends.brokerage.rows import Row
from backends.brokerage.sockets import HANDSHAKE_TIMEOUT, JsonSocket, json_socket
from backends.protocol import StreamUpdate
from schemas.errors import Failure
from schemas.events import EventData, Step
from schemas.logins import AlpacaLogin
from schemas.times import UtcTime

_STEPS: dict[str, Step] = {
    "new": "planned",
    "fill": "executed",
    "partial_fill": "executed",
    "canceled": "cancelled",
    "expired": "expired",
}


async def signals(login: AlpacaLogin) -> AsyncGenerator[StreamUpdate]:
    async with json_socket(login.stream_url, "Alpaca") as socket:
        async with asyncio.timeout(HANDSHAKE_TIMEOUT):
            await socket.send({"action": "authenticate", "data": {"key_id": login.key, "secret_key": login.secret}})
            if (await _next(socket, "authorization")).text("status") != "authorized":
                raise Failure("unauthorized", "Alpaca's order stream refused the keys. Check ALPACA_API_KEY.")
            await socket.send({"action": "listen", "data": {"streams": ["trade_updates"]}})
            await _next(socket, "listening")
        yield StreamUpdate(connected=True)
        while True:
            yield _signal(await _next(socket, "trade_updates"))


async def _next(socket: JsonSocket, stream: str) -> Row:
    while (message := await socket.receive()).text("stream") != stream:
        pass
    return message.child("data")


def _signal(update: Row) -> StreamUpdate:
    step, order = _STEPS.get(update.text("event")), update.child("order")
    traded, side = parsing.instrument(order), order.side("side")
    # Each partial fill is a trade of its own. Under the order's id, the stream would drop all but the first.
    trade_id = update.text("execution_id") if step == "executed" else order.text("id")
    if not (step and trade_id and traded and side):
        return StreamUpdate()
    terms = (update, "price") if step == "executed" else (order, "limit_price")
    data = EventData(
        trade_id=trade_id,
        side=side,
        quantity=terms[0].number("qty"),
        price=terms[0].number(terms[1]),
        **traded.fields(),
    )
    return StreamUpdate(trade=(step, data), time=update.time("timestamp", UtcTime))
