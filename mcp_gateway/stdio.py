"""MCP on standard input and output, through asyncio pipes. The SDK's own go through threads, at twice the cost."""

import asyncio
import os
import stat
from collections.abc import AsyncIterator, Callable
from typing import Any, cast

from mcp import stdio_server, types
from mcp.server import Server

from mcp_gateway.server import MAX_REQUEST_BYTES
from schemas import wire

_TOO_LONG = {
    "jsonrpc": "2.0",
    "id": None,
    "error": {"code": types.INVALID_REQUEST, "message": f"The request is over {MAX_REQUEST_BYTES >> 20} MiB."},
}


class _Pipes:
    """As much of a file as `stdio_server` uses."""

    def __init__(
        self, reader: asyncio.StreamReader, output: asyncio.WriteTransport, answered: Callable[[], None]
    ) -> None:
        self._reader = reader
        self._output = output
        self._answered = answered

    async def __aiter__(self) -> AsyncIterator[str]:
        while True:
            try:
                line = await self._reader.readline()
            except ValueError:
                await self.write(wire.encode(_TOO_LONG).decode() + "\n")
                continue
            if not line:
                return
            yield line.decode(errors="replace")

    async def write(self, text: str) -> None:
        if not self._output.is_closing():
            self._output.write(text.encode())
        self._answered()

    async def flush(self) -> None:
        """The transport sends what it is given by itself."""


async def serve_stdio(server: Server[Any], answered: Callable[[], None]) -> None:
    """Serve until standard input closes. `answered` is called after each message that goes out, on pipes."""
    pipes = cast(Any, await _open_pipes(answered))
    async with stdio_server(pipes, pipes) as (incoming, outgoing):
        await server.run(incoming, outgoing, server.create_initialization_options())


async def _open_pipes(answered: Callable[[], None]) -> _Pipes | None:
    """None for a file or a terminal, which the event loop cannot poll and the SDK's threads can read."""
    if not (_is_pipe(0) and _is_pipe(1)):
        return None
    loop = asyncio.get_running_loop()
    reader = asyncio.StreamReader(MAX_REQUEST_BYTES)
    await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(reader), os.fdopen(os.dup(0), "rb", 0))
    output, _ = await loop.connect_write_pipe(asyncio.Protocol, os.fdopen(os.dup(1), "wb", 0))
    os.dup2(2, 1)  # a stray print must not reach the protocol
    return _Pipes(reader, output, answered)


def _is_pipe(descriptor: int) -> bool:
    mode = os.fstat(descriptor).st_mode
    return stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)
