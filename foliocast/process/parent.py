"""A process that serves the one which started it: the lines that it is sent, and the end of that process."""

import asyncio
import contextlib
import os
import sys
import threading
from collections.abc import AsyncIterator, Iterator
from typing import TextIO

CHECK_EVERY = 0.2


async def ended(parent_id: int) -> None:
    """Return once the parent has. Its end of our standard input may live on, in another of its children."""
    while os.getppid() == parent_id:
        await asyncio.sleep(CHECK_EVERY)


async def input_lines(longest: int) -> AsyncIterator[str]:
    """Standard input's lines, until it closes. One that is over `longest` characters is cut just past that.

    Bytes that are not UTF-8 come as surrogates. A thread reads, because an event loop cannot wait for a file.
    """
    loop = asyncio.get_running_loop()
    lines: asyncio.Queue[str | None] = asyncio.Queue()
    wanted = threading.Semaphore(1)

    def read() -> None:
        # A `RuntimeError` means that the loop has closed.
        with contextlib.suppress(RuntimeError):
            with contextlib.suppress(OSError), _standard_input() as file:
                for line in _cut_lines(file, longest):
                    wanted.acquire()
                    loop.call_soon_threadsafe(lines.put_nowait, line)
            loop.call_soon_threadsafe(lines.put_nowait, None)

    threading.Thread(target=read, daemon=True).start()
    while (line := await lines.get()) is not None:
        wanted.release()
        yield line


def _standard_input() -> TextIO:
    """Not `sys.stdin` itself, whose lock Python takes when it exits, perhaps while a thread still waits in it."""
    return open(sys.stdin.fileno(), encoding="utf-8-sig", errors="surrogateescape", closefd=False)


def _cut_lines(file: TextIO, longest: int) -> Iterator[str]:
    while line := file.readline(longest + 1):
        rest = line
        while len(rest) > longest and not rest.endswith("\n"):
            rest = file.readline(longest + 1)
        yield line
