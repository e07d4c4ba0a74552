"""Cancelling code that uses nats-py, which swallows a cancel that comes with a reply or during a flush."""

import asyncio
import contextlib
from collections.abc import Collection, Iterator

CANCEL_AGAIN_AFTER = 0.25


@contextlib.contextmanager
def cancellable() -> Iterator[None]:
    """Raise `CancelledError` after the block if its task was cancelled inside it."""
    task = asyncio.current_task()
    assert task is not None
    cancels = task.cancelling()
    try:
        yield
    finally:
        if task.cancelling() > cancels:
            raise asyncio.CancelledError


async def stop(tasks: Collection[asyncio.Task[None]]) -> None:
    """Cancel the tasks, and return once they have ended."""
    running = set(tasks)
    while running:
        for task in running:
            task.cancel()
        _, running = await asyncio.wait(running, timeout=CANCEL_AGAIN_AFTER)
