"""The five calls: all of them or none."""

import asyncio
from collections.abc import Coroutine
from typing import Any, TypeVar, overload

from backends.protocol import Backend
from schemas.assembly import History, Holdings

A = TypeVar("A")
B = TypeVar("B")
C = TypeVar("C")
D = TypeVar("D")
Call = Coroutine[Any, Any, A]


@overload
async def together(a: Call[A], b: Call[B], /) -> tuple[A, B]: ...
@overload
async def together(a: Call[A], b: Call[B], c: Call[C], /) -> tuple[A, B, C]: ...
@overload
async def together(a: Call[A], b: Call[B], c: Call[C], d: Call[D], /) -> tuple[A, B, C, D]: ...
async def together(*calls: Call[Any]) -> tuple[Any, ...]:
    """Run the calls at once. The first failure cancels the rest and is raised as itself."""
    tasks = [asyncio.create_task(call) for call in calls]
    try:
        return tuple(await asyncio.gather(*tasks))
    finally:
        for task in tasks:
            task.cancel()


async def fetch(backend: Backend) -> tuple[Holdings, History]:
    return await together(backend.holdings(), backend.history())


async def fetch_in_order(backend: Backend) -> tuple[Holdings, History]:
    """The history last, so that it shows any trade that fell between the other calls."""
    return await backend.holdings(), await backend.history()
