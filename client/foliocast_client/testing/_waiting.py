"""Waiting for a service that runs on the test's own event loop."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable
from typing import TypeVar, overload

T = TypeVar("T")

CHECK_EVERY = 0.005


@overload
async def wait_until(condition: Callable[[], Awaitable[T | None]], *, timeout: float = ...) -> T: ...
@overload
async def wait_until(condition: Callable[[], T | None], *, timeout: float = ...) -> T: ...
async def wait_until(condition: Callable[[], object], *, timeout: float = 10.0) -> object:
    """Let the event loop run until `condition`, which may be async, gives something true, and return that.

    Raises `AssertionError` after `timeout` seconds.
    """
    __tracebackhide__ = True
    last_seen = "has not returned"
    time_limit = asyncio.timeout(timeout)
    try:
        async with time_limit:
            while not time_limit.expired():  # nats-py can swallow the cancel
                value = await _value_of(condition)
                if value:
                    return value
                last_seen = f"still gives {value!r}"
                await asyncio.sleep(CHECK_EVERY)
    except TimeoutError:
        if not time_limit.expired():  # the condition's own
            raise
    raise AssertionError(f"After {timeout:g} s the condition {last_seen}.")


async def _value_of(condition: Callable[[], object]) -> object:
    value = condition()
    return await value if inspect.isawaitable(value) else value
