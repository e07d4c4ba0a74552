"""Running a coroutine on an event loop of its own, so that a call in it which blocks holds up nothing else."""

import asyncio
import contextlib
from collections.abc import Coroutine
from typing import Any

import uvloop

from runtime.threads import in_daemon_thread


async def on_own_loop(work: Coroutine[Any, Any, None]) -> None:
    """Raises what `work` does. A cancel is passed on, and waits for it to end. A second one leaves it behind."""
    loop = uvloop.new_event_loop()
    task = loop.create_task(work)

    def run() -> None:
        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            runner.run(asyncio.wait([task]))

    ended = asyncio.wrap_future(in_daemon_thread(run, "own loop"))
    try:
        await asyncio.shield(ended)
    except asyncio.CancelledError:
        with contextlib.suppress(RuntimeError):  # its loop has just closed
            loop.call_soon_threadsafe(task.cancel)
        await asyncio.wait([ended])
        raise
    task.result()
