"""Running blocking calls in threads that a frozen database can neither multiply nor keep the process from ending."""

import asyncio
import contextlib
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import TypeVar

from runtime.threads import in_daemon_thread

T = TypeVar("T")


class Call:
    """What a thread and the event loop share of one call: the means to interrupt it."""

    def __init__(self) -> None:
        self.interrupted = False
        self._interrupt: Callable[[], None] | None = None
        self._lock = threading.Lock()

    @contextlib.contextmanager
    def interruptible(self, interrupt: Callable[[], None]) -> Iterator[None]:
        """`interrupt` makes the statement in progress fail. It is never called after the block."""
        self._interrupt = interrupt
        try:
            yield
        finally:
            with self._lock:
                self._interrupt = None

    def interrupt(self) -> None:
        with self._lock:
            self.interrupted = True
            if self._interrupt is not None:
                self._interrupt()


class CallTimedOut(Exception):
    """A call did not end in its time, so it was interrupted."""


class CallThreads:
    """At most `limit` threads. A call that is cancelled returns at once, but its thread counts until it ends."""

    def __init__(self, limit: int) -> None:
        self._free = asyncio.Semaphore(limit)

    async def run(self, function: Callable[[Call], T], seconds: float) -> T:
        """Raises `CallTimedOut` after `seconds`, which include the wait for a thread."""
        timeout = asyncio.timeout(seconds)
        try:
            async with timeout:
                await self._free.acquire()
                return await asyncio.wrap_future(self._start(function, seconds))
        except TimeoutError:
            if timeout.expired():
                raise CallTimedOut from None
            raise

    def _start(self, function: Callable[[Call], T], seconds: float) -> Future[T]:
        loop = asyncio.get_running_loop()
        call = Call()
        timer = loop.call_later(seconds, call.interrupt)

        def finish() -> None:
            timer.cancel()
            self._free.release()

        def on_done(future: Future[T]) -> None:
            with contextlib.suppress(RuntimeError):  # the loop has closed
                loop.call_soon_threadsafe(finish)

        try:
            future = in_daemon_thread(lambda: function(call), "database")
        except RuntimeError:  # the system has no thread to spare
            finish()
            raise
        future.add_done_callback(on_done)
        return future
