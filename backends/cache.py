"""A bounded cache in front of a backend, in which concurrent misses share one request."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable, Iterable, Mapping
from typing import Generic, NamedTuple, TypeVar

from cachetools import LRUCache

from schemas.errors import Failure
from schemas.times import Clock

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")


class _Entry(NamedTuple, Generic[K, V]):
    began: float
    request: asyncio.Future[Mapping[K, V]]


class Cache(Generic[K, V]):
    """An answer is as old as its request, and a failure is not kept."""

    def __init__(self, *, ttl: float, size: int, timeout: float, clock: Clock) -> None:
        self._ttl, self._timeout, self._clock = ttl, timeout, clock
        self._entries: LRUCache[K, _Entry[K, V]] = LRUCache(size)

    def put(self, key: K, value: V) -> None:
        answer: asyncio.Future[Mapping[K, V]] = asyncio.get_running_loop().create_future()
        answer.set_result({key: value})
        self._entries[key] = _Entry(self._clock(), answer)

    async def one(self, key: K, fetch: Callable[[], Awaitable[V]]) -> V:
        async def fetch_one(keys: list[K]) -> dict[K, V]:
            return {key: await fetch()}

        return (await self.many([key], fetch_one))[key]

    async def many(self, keys: Iterable[K], fetch: Callable[[list[K]], Awaitable[Mapping[K, V]]]) -> dict[K, V]:
        """`fetch` is asked once, for the keys that are missing. A key that it leaves out stays out."""
        now, wanted = self._clock(), list(dict.fromkeys(keys))
        entries = {key: entry for key in wanted if (entry := self._entries.get(key)) and self._usable(entry, now)}
        if missing := [key for key in wanted if key not in entries]:
            entry = _Entry(now, asyncio.create_task(self._fetch(fetch, missing)))
            entry.request.add_done_callback(lambda request: request.cancelled() or request.exception())
            entries.update(dict.fromkeys(missing, entry))
            self._entries.update(dict.fromkeys(missing, entry))
        if pending := {entry.request for entry in entries.values() if not entry.request.done()}:
            await asyncio.wait(pending)  # which, if this caller is cancelled, lets them finish for the others
        answers = {key: entries[key].request.result() for key in wanted}
        return {key: answer[key] for key, answer in answers.items() if key in answer}

    def _usable(self, entry: _Entry[K, V], now: float) -> bool:
        if not entry.request.done():
            return True
        return not entry.request.cancelled() and not entry.request.exception() and 0 <= now - entry.began < self._ttl

    async def _fetch(self, fetch: Callable[[list[K]], Awaitable[Mapping[K, V]]], keys: list[K]) -> Mapping[K, V]:
        try:
            async with asyncio.timeout(self._timeout):
                return await fetch(keys)
        except TimeoutError:
            raise Failure(
                "backend_unavailable", f"No market data came within {self._timeout:g} s. Try again."
            ) from None
