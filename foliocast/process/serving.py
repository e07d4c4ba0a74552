"""Serving an ASGI app on an address, as one part of a longer-lived task."""

import asyncio
import contextlib
import socket
from collections.abc import AsyncIterator, Iterator

import uvicorn
from starlette.types import ASGIApp

from schemas.errors import CommandFailed


class _Server(uvicorn.Server):
    """A server that its owner stops, and that leaves signals to the process's own handlers."""

    def __init__(self, config: uvicorn.Config) -> None:
        super().__init__(config)
        self._stop_requested = False

    def stop(self) -> None:
        """Make `serve` shut down gracefully and return.

        `handle_exit` would do that too, but the MCP SDK's `sse_starlette` patches it to end every event stream in the
        process, including those of other servers and of later ones.
        """
        self._stop_requested = True

    async def on_tick(self, counter: int) -> bool:
        """uvicorn calls this ten times a second, and shuts down when it returns True."""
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


@contextlib.asynccontextmanager
async def serving(app: ASGIApp, listener: socket.socket) -> AsyncIterator[None]:
    """Serve `app` while the block runs. After it, open requests get two seconds to finish."""
    config = uvicorn.Config(
        app,
        log_config=None,
        access_log=False,
        lifespan="off",
        interface="asgi3",
        proxy_headers=False,
        ws="none",
        timeout_keep_alive=65,
        timeout_graceful_shutdown=2,
    )
    server = _Server(config)
    task = asyncio.create_task(server.serve([listener]))
    try:
        yield
    finally:
        server.stop()
        await task
