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
"""`-P` keeps a `worker.py` or `schemas.py` in the current folder from being taken for ours."""


def run(main: Coroutine[Any, Any, None]) -> bool:
    """Run `main`. A signal cancels it, and then the result is False."""

    async def supervised() -> bool:
        task = asyncio.create_task(main)

        def stop() -> None:
            if not task.cancelling():  # a second signal must not cut the clean-up short
                task.cancel()

        for number in signal.SIGTERM, signal.SIGINT, signal.SIGHUP:
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup ignores it
                asyncio.get_running_loop().add_signal_handler(number, stop)
        with contextlib.suppress(asyncio.CancelledError):
            await task
        return not task.cancelled()

    return uvloop.run(supervised())


def report_ready(descriptor: int | None) -> None:
    if descriptor is not None:
        with contextlib.suppress(OSError), os.fdopen(descriptor, "wb") as pipe:
            pipe.write(b"ready")
