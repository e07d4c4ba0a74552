"""A broker's WebSocket, as JSON in and out."""

import contextlib
from collections.abc import AsyncIterator
from typing import Any

import msgspec
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import WebSocketException
from websockets.uri import parse_uri

from backends import network
from backends.brokerage.rows import Row
from schemas import wire
from schemas.errors import Failure

HANDSHAKE_TIMEOUT = 10.0


class JsonSocket:
    """An open WebSocket whose messages are JSON objects."""

    def __init__(self, connection: ClientConnection) -> None:
        self._connection = connection

    async def send(self, message: object) -> None:
        await self._connection.send(wire.encode(message), text=True)

    async def receive(self) -> Row:
        """The next message, from a text or a binary frame. One that is not a JSON object is an empty row."""
        try:
            return Row(wire.decode(await self._connection.recv(), dict[str, Any]))
        except msgspec.DecodeError:
            return Row(None)


@contextlib.asynccontextmanager
async def json_socket(url: str, name: str) -> AsyncIterator[JsonSocket]:
    """Connect to the stream of the broker called `name`.

    Any way in which the connection ends is a `Failure`. The library's pings end one that has gone silent.
    """
    proxy = network.proxy_for(url)
    try:
        async with _connect(url, proxy) as connection:
            yield JsonSocket(connection)
    except (WebSocketException, OSError) as error:
        # Name only the kind of error: a close reason is the broker's text, and may repeat a credential.
        message = f"{name}'s order stream{network.through(proxy)} is down ({type(error).__name__})."
        raise Failure("backend_unavailable", message) from None


def _connect(url: str, proxy: str | None) -> connect:
    # The library refuses each of these options, even as None, on a connection that has no use for it.
    tls_options: dict[str, Any] = {}
    if parse_uri(url).secure:
        tls_options["ssl"] = network.tls_context()
    if network.proxy_tls_context(proxy):
        tls_options["proxy_ssl"] = network.tls_context()
    return connect(
        url,
        proxy=proxy,
        user_agent_header=network.USER_AGENT,
        open_timeout=HANDSHAKE_TIMEOUT,
        close_timeout=1,
        **tls_options,
    )
