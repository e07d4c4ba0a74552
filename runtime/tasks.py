"""Running coroutines side by side."""

import asyncio
import contextlib
from collections.abc import Coroutine, Iterator, Sequence
from typing import Any, TypeVar, overload

A = TypeVar("A")
B = TypeVar("B")
C = TypeVar("C")
D = TypeVar("D")
Work = Coroutine[Any, Any, A]

CANCEL_AGAIN_AFTER = 5.0
"""A library can swallow a cancel, and a loop then goes on for ever. No clean-up takes this long."""


@overload
async def together(a: Work[A], b: Work[B], /) -> tuple[A, B]: ...
@overload
async def together(a: Work[A], b: Work[B], c: Work[C], /) -> tuple[A, B, C]: ...
@overload
async def together(a: Work[A], b: Work[B], c: Work[C], d: Work[D], /) -> tuple[A, B, C, D]: ...
@overload
async def together(*work: Work[A]) -> tuple[A, ...]: ...
async def together(*work: Work[Any]) -> tuple[Any, ...]:
    """Run the coroutines at once, and return their results in order.

    The first failure cancels the rest, and is raised once they have ended. It is raised as itself, where a
    `TaskGroup` would wrap it in an `ExceptionGroup`.
    """
    tasks = [asyncio.create_task(coroutine) for coroutine in work]
    gathering = asyncio.gather(*tasks)
    try:
        # Awaited directly, it would pass on a cancel, and the second one below would cut each clean-up short.
        await asyncio.wait([gathering])
        return tuple(gathering.result())
    finally:
        unfinished = [task for task in tasks if not task.done()]
        if unfinished or not gathering.done() or gathering.exception():  # asyncio logs one that nobody asked for
            with _cancelling(unfinished):
                await asyncio.gather(gathering, *unfinished, return_exceptions=True)


async def first_of(*work: Work[object]) -> None:
    """Run the coroutines at once until one ends, and then cancel the rest. Its failure is raised."""
    tasks = [asyncio.create_task(coroutine) for coroutine in work]
    try:
        ended, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        with _cancelling(tasks):
            await asyncio.wait(tasks)
    for task in ended:
        task.result()


@contextlib.contextmanager
def _cancelling(tasks: Sequence[asyncio.Task[Any]]) -> Iterator[None]:
    """Cancel them now, and once more if the block that waits for them lasts too long."""

    def cancel() -> None:
        for task in tasks:
            task.cancel()

    cancel()
    again = asyncio.get_running_loop().call_later(CANCEL_AGAIN_AFTER, cancel)
    try:
        yield
    finally:
        again.cancel()


@contextlib.contextmanager
def unwrapping(kind: type[Exception]) -> Iterator[None]:
    """If task groups have wrapped only errors of this kind, raise the first as itself.

    Before Python 3.11.4, what an `except*` clause raises is wrapped again.
    """
    try:
        yield
    except BaseExceptionGroup as group:
        _, others = group.split(kind)
        if others is not None:
            raise
        error: BaseException = group
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        raise error from None


def raise_if_cancelled() -> None:
    """For a loop that has just called nats-py, which swallows a cancel that comes during a flush."""
    task = asyncio.current_task()
    if task and task.cancelling():
        raise asyncio.CancelledError


class BackgroundTasks:
    """Tasks that run on by themselves. The event loop holds only weak references to tasks, so this holds them."""

    def __init__(self) -> None:
        self._running: set[asyncio.Task[Any]] = set()

    def __len__(self) -> int:
        return len(self._running)

    def start(self, work: Work[A]) -> asyncio.Task[A]:
        task = asyncio.create_task(work)
        self._running.add(task)
        task.add_done_callback(self._running.discard)
        return task

    async def wait(self, timeout: float | None = None) -> None:
        """Wait for the tasks that are running now, but not for any that they start."""
        if self._running:
            await asyncio.wait(self._running, timeout=timeout)

    def cancel(self) -> None:
        for task in self._running:
            task.cancel()
