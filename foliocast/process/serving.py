"""Serving an ASGI app on an address, as one part of a longer-lived task."""

import asyncio
import contextlib
import resource
import socket
import time
from collections.abc import AsyncIterator, Callable, Iterator
from functools import partial
from typing import cast

import uvicorn
from starlette.types import ASGIApp

from foliocast.process.http_limits import IDLE_SECONDS, LimitedProtocol, OpenConnections
from schemas.errors import CommandFailed

FILE_HANDLES = 10_240
"""As many as a listener has use for. It is also the most that every version of macOS grants."""


class _Server(uvicorn.Server):
    """A server that its owner stops, and that leaves signals to the process's own handlers."""

    def __init__(self, config: uvicorn.Config, open_connections: OpenConnections) -> None:
        super().__init__(config)
        self._open_connections = open_connections
        self._stop_requested = False

    def stop(self) -> None:
        """Make `serve` shut down gracefully and return.

        `handle_exit` would do that too, but the MCP SDK's `sse_starlette` patches it to end every event stream in the
        process, including those of other servers and of later ones.
        """
        self._stop_requested = True

    async def on_tick(self, counter: int) -> bool:
        """uvicorn calls this ten times a second, and shuts down when it returns True."""
        if counter % 10 == 0:
            self._open_connections.close_overdue()
        return await super().on_tick(counter) or self._stop_requested

    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield


def listen(host: str, port: int) -> socket.socket:
    """A listening socket. Port 0 takes any free port. Raises `CommandFailed`."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise CommandFailed(f"Cannot listen on {host}:{port}: {error.strerror}. Choose another address.") from None
    # Without this, a reply's body waits 40 ms for the client to acknowledge its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def origin(listener: socket.socket) -> str:
    """The URL at which the listener is reached, with no path."""
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def host_names(listening_on: str) -> list[str]:
    """How a `Host` header names the address that a server listens on. A wildcard address has no name."""
    if listening_on in ("0.0.0.0", "::"):
        return []
    if ":" in listening_on:
        return [f"[{listening_on}]"]
    return [listening_on]


def claim_file_handles() -> int:
    """Raise the process's limit to `FILE_HANDLES` if the system allows it, and return how many of those it has."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft < FILE_HANDLES:
        with contextlib.suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (min(FILE_HANDLES, hard), hard))
    soft, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return min(FILE_HANDLES, soft)


@contextlib.asynccontextmanager
async def serving(
    app: ASGIApp,
    listener: socket.socket,
    *,
    max_connections: int | None = None,
    monotonic: Callable[[], float] = time.monotonic,
) -> AsyncIterator[None]:
    """Serve `app` while the block runs. After it, open requests get two seconds to finish.

    By default connections may take half of the file handles, which leaves the rest for the work that they ask for.
    """
    open_connections = OpenConnections(max_connections or claim_file_handles() // 2, monotonic)
    config = uvicorn.Config(
        app,
        http=cast(type[asyncio.Protocol], partial(LimitedProtocol, open_connections)),
        log_config=None,
        access_log=False,
        lifespan="off",
        interface="asgi3",
        proxy_headers=False,
        ws="none",
        timeout_keep_alive=IDLE_SECONDS,
        timeout_graceful_shutdown=2,
    )
    server = _Server(config, open_connections)
    task = asyncio.create_task(server.serve([listener]))
    try:
        yield
    finally:
        server.stop()
        await task
