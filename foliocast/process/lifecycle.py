"""Being a process: the event loop, stopping on a signal, and telling a supervisor that we are ready."""

import asyncio
import contextlib
import os
import signal
import sys
from collections.abc import Coroutine
from typing import Any

import uvloop

FOLIOCAST = (sys.executable, "-P", "-m", "foliocast")
"""The command that runs foliocast.

`-P` keeps a `worker.py` or `schemas.py` in the current folder from being taken for ours.
"""

CANCEL_TRIES = 5


def run(main: Coroutine[Any, Any, None]) -> bool:
    """Run `main`, and return whether it ran to its end. A signal cancels it."""

    async def supervised() -> bool:
        task = asyncio.create_task(main)

        def stop() -> None:
            if not task.cancelling():  # a second signal must not cut the clean-up short
                task.cancel()

        for number in _stop_signals():
            asyncio.get_running_loop().add_signal_handler(number, stop)
        try:
            with contextlib.suppress(asyncio.CancelledError):
                await task
        finally:
            await _end_other_tasks()
        return not task.cancelled()

    return uvloop.run(supervised())


async def _end_other_tasks() -> None:
    """asyncio would cancel them once and then wait for ever, but nats-py can swallow a cancel."""
    for _ in range(CANCEL_TRIES):
        others = asyncio.all_tasks() - {asyncio.current_task()}
        if not others:
            return
        for task in others:
            task.cancel()
        await asyncio.wait(others, timeout=1)


def _stop_signals() -> list[signal.Signals]:
    signals = [signal.SIGTERM, signal.SIGINT]
    # `nohup` starts a process with SIGHUP ignored, and a handler would undo that.
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        signals.append(signal.SIGHUP)
    return signals


def report_ready(descriptor: int | None) -> None:
    """Tell a supervisor that start-up is done, through the pipe that it passed as `--ready-fd`.

    That of version 0.1.0 does so, and may still be running after an upgrade.
    """
    if descriptor is not None:
        with contextlib.suppress(OSError), os.fdopen(descriptor, "wb") as pipe:
            pipe.write(b"ready")
