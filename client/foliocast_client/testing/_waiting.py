"""Waiting for a service that runs on the test's own event loop."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable
from typing import TypeVar, overload

T = TypeVar("T")

CHECK_EVERY = 0.005


@overload
async def wait_until(condition: Callable[[], Awaitable[T]], *, timeout: float = ...) -> T: ...
@overload
async def wait_until(condition: Callable[[], T], *, timeout: float = ...) -> T: ...
async def wait_until(condition: Callable[[], object], *, timeout: float = 10.0) -> object:
    """Let the event loop run until `condition`, which may be async, gives something true, and return that.

    Raises `AssertionError` after `timeout` seconds.
    """
    __tracebackhide__ = True
    loop = asyncio.get_running_loop()
    deadline = loop.time() + timeout
    while True:
        value = condition()
        if inspect.isawaitable(value):
            value = await value
        if value:
            return value
        if loop.time() >= deadline:
            raise AssertionError(f"After {timeout:g} s the condition still gives {value!r}.")
        await asyncio.sleep(CHECK_EVERY)
