"""Running a blocking call that may never return."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")


def in_daemon_thread(function: Callable[[], T], name: str) -> Future[T]:
    """A process waits for the threads of `asyncio.to_thread` before it ends, and for this one it does not."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()  # so that it is done only when the thread is

    def run() -> None:
        try:
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, name=name, daemon=True).start()
    return future
