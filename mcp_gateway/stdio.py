"""MCP on standard input and output, through asyncio pipes. The SDK's own go through threads, at twice the cost."""

import asyncio
import logging
import os
import select
import stat
from collections.abc import AsyncIterator, Callable
from functools import partial
from typing import Any, cast

from mcp import stdio_server
from mcp.server import Server

from mcp_gateway import lines

log = logging.getLogger(__name__)

CHUNK_BYTES = 2**16

Write = Callable[[bytes], None]


class _Stdio:
    """As much of a file as `stdio_server` uses. It answers bad lines itself, and passes the others on."""

    def __init__(self, read_chunk: lines.ReadChunk, write: Write, answered: Callable[[], None]) -> None:
        self._read_chunk = read_chunk
        self._write = write
        self._answered = answered

    async def __aiter__(self) -> AsyncIterator[str]:
        async for line in lines.read_lines(self._read_chunk):
            try:
                yield lines.checked(line)
            except lines.BadLine as bad:
                log.warning("Refused a line of input: %s", bad)
                await self.write(bad.reply() + "\n")

    async def write(self, text: str) -> None:
        self._write(text.encode())
        self._answered()

    async def flush(self) -> None:
        """What is written is sent without this."""


async def serve_stdio(server: Server[Any], answered: Callable[[], None]) -> None:
    """Serve until standard input closes. `answered` is called after each message that goes out."""
    # The event loop can poll a pipe, but not a file or a terminal.
    if _is_pipe(0) and _is_pipe(1):
        stdio = _Stdio(await _pipe_reader(), await _pipe_writer(), answered)
    else:
        stdio = _Stdio(_read_file, _file_writer(), answered)
    os.dup2(2, 1)  # a stray print must not reach the protocol
    async with stdio_server(cast(Any, stdio), cast(Any, stdio)) as (incoming, outgoing):
        await server.run(incoming, outgoing, server.create_initialization_options())


def _is_pipe(descriptor: int) -> bool:
    mode = os.fstat(descriptor).st_mode
    return stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)


async def _pipe_reader() -> lines.ReadChunk:
    reader = asyncio.StreamReader()
    pipe = os.fdopen(os.dup(0), "rb", 0)
    await asyncio.get_running_loop().connect_read_pipe(lambda: asyncio.StreamReaderProtocol(reader), pipe)
    return partial(reader.read, CHUNK_BYTES)


async def _pipe_writer() -> Write:
    pipe = os.fdopen(os.dup(1), "wb", 0)
    output, _ = await asyncio.get_running_loop().connect_write_pipe(asyncio.Protocol, pipe)

    def write(data: bytes) -> None:
        if not output.is_closing():
            output.write(data)

    return write


async def _read_file() -> bytes:
    # The thread waits only briefly each time, because the process cannot end while one of its threads is waiting.
    while True:
        readable, _, _ = await asyncio.to_thread(select.select, [0], [], [], 0.2)
        if readable:
            return os.read(0, CHUNK_BYTES)


def _file_writer() -> Write:
    output = os.fdopen(os.dup(1), "wb")

    def write(data: bytes) -> None:
        output.write(data)
        output.flush()

    return write
