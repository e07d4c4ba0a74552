"""How much of a listener's memory, time and file handles its clients can hold.

uvicorn limits none of these before a request is whole, and its `limit_concurrency` lets silent connections shut out all
others. So its protocol class is extended here, through the callbacks of asyncio and of the HTTP parser.
"""

import asyncio
import logging
from collections.abc import Callable
from http import HTTPStatus
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

log = logging.getLogger(__name__)

MAX_HEAD_BYTES = 64 * 1024
"""A request's first line and its headers."""
MAX_UNANSWERED = 16
"""How many requests a client may send on one connection without waiting for their answers."""
REQUEST_SECONDS = 30
"""For a new connection to begin a request, and for a request to arrive whole once it has begun."""
IDLE_SECONDS = 65
"""Between requests, and for a client to read its answer. Load balancers commonly keep a connection for 60 s."""


class OpenConnections:
    """One listener's connections. Each is either being served, which may take any time, or waiting for its client."""

    def __init__(self, most: int, monotonic: Callable[[], float]) -> None:
        self._most = most
        self._monotonic = monotonic
        self._open: set[asyncio.Transport] = set()
        # When each waiting connection is to be closed. The first key is the one that has waited longest.
        self._waiting: dict[asyncio.Transport, float] = {}

    def admit(self, connection: asyncio.Transport) -> bool:
        """If the listener is full, the connection that has waited longest makes room. False if none is waiting."""
        if len(self._open) >= self._most:
            log.warning("A listener is at its limit of %d connections, which follows from `ulimit -n`.", self._most)
            if not self._waiting:
                return False
            self.close(next(iter(self._waiting)))
        self._open.add(connection)
        return True

    def wait_for_client(self, connection: asyncio.Transport, seconds: float) -> None:
        self._waiting.pop(connection, None)  # so that it goes to the end
        if connection in self._open:
            self._waiting[connection] = self._monotonic() + seconds

    def serve(self, connection: asyncio.Transport) -> None:
        self._waiting.pop(connection, None)

    def close_overdue(self) -> None:
        now = self._monotonic()
        for connection in [connection for connection, due in self._waiting.items() if due <= now]:
            self.close(connection)

    def close(self, connection: asyncio.Transport) -> None:
        self.forget(connection)
        connection.abort()  # `close` would keep the file handle until the client had read all that was written

    def forget(self, connection: asyncio.Transport) -> None:
        self._open.discard(connection)
        self._waiting.pop(connection, None)


class LimitedProtocol(HttpToolsProtocol):
    """One HTTP connection, held to the limits above."""

    def __init__(self, open_connections: OpenConnections, **uvicorn_arguments: Any) -> None:
        super().__init__(**uvicorn_arguments)
        self._open_connections = open_connections
        # Bytes since the last whole head, piece of a body, or whole request. The parser may be holding them all.
        self._head_bytes = 0
        # Whole requests less whole answers. It is -1 while the rest of a request that was refused early arrives.
        self._unanswered = 0
        self._client_reads = True

    # asyncio's callbacks.

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        if self._open_connections.admit(transport):
            self._open_connections.wait_for_client(transport, REQUEST_SECONDS)
        else:
            self._refuse(HTTPStatus.SERVICE_UNAVAILABLE, "All connections are in use. Try again.")

    def connection_lost(self, exc: Exception | None) -> None:
        self._open_connections.forget(self.transport)
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        # The parser is given no more at a time than a head may still have, so the limit does not depend on packets.
        while data and not self.transport.is_closing():
            piece = data[: MAX_HEAD_BYTES - self._head_bytes]
            data = data[len(piece) :]
            self._head_bytes += len(piece)
            super().data_received(piece)
            if self._unanswered > MAX_UNANSWERED:
                self._open_connections.close(self.transport)
            elif self._head_bytes == MAX_HEAD_BYTES:
                message = f"The request's path and headers are over {MAX_HEAD_BYTES // 1024} KiB."
                self._refuse(HTTPStatus.REQUEST_HEADER_FIELDS_TOO_LARGE, message)

    def pause_writing(self) -> None:
        super().pause_writing()
        self._client_reads = False
        self._serve_or_wait()

    def resume_writing(self) -> None:
        super().resume_writing()
        self._client_reads = True
        self._serve_or_wait()

    # The parser's callbacks, and uvicorn's.

    def on_message_begin(self) -> None:
        super().on_message_begin()
        if self._unanswered == 0:
            self._open_connections.wait_for_client(self.transport, REQUEST_SECONDS)

    def on_headers_complete(self) -> None:
        self._head_bytes = 0
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._head_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        super().on_message_complete()
        self._head_bytes = 0
        self._unanswered += 1
        self._serve_or_wait()

    def on_response_complete(self) -> None:
        super().on_response_complete()
        self._unanswered -= 1
        self._serve_or_wait()

    def _serve_or_wait(self) -> None:
        if self._unanswered > 0 and self._client_reads:
            self._open_connections.serve(self.transport)
        else:
            self._open_connections.wait_for_client(self.transport, IDLE_SECONDS)

    def _refuse(self, status: HTTPStatus, message: str) -> None:
        if self.transport.is_closing():
            return
        headers = f"content-type: text/plain\r\ncontent-length: {len(message)}\r\nconnection: close\r\n"
        self.transport.write(f"HTTP/1.1 {status.value} {status.phrase}\r\n{headers}\r\n{message}".encode())
        self._open_connections.close(self.transport)
