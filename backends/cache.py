"""A bounded cache in front of a backend, in which concurrent misses share one request."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable, Iterable, Mapping
from typing import Any, Generic, NamedTuple, TypeVar

from cachetools import LRUCache

from runtime.clocks import Clocks, Now
from schemas.errors import Failure
from schemas.times import Clock

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")


class _Entry(NamedTuple, Generic[K, V]):
    """A request, finished or not. All the keys that it asked for share the entry."""

    requested_at: Now
    request: asyncio.Future[Mapping[K, V]]


class Cache(Generic[K, V]):
    """Keeps up to `size` values, each for `ttl` seconds from when it was requested. A failure is not kept."""

    def __init__(self, *, ttl: float, size: int, timeout: float, clock: Clock) -> None:
        self._ttl = ttl
        self._timeout = timeout
        self._clocks = Clocks(clock)
        self._entries: LRUCache[K, _Entry[K, V]] = LRUCache(size)

    def put(self, key: K, value: V) -> None:
        request: asyncio.Future[Mapping[K, V]] = asyncio.get_running_loop().create_future()
        request.set_result({key: value})
        self._entries[key] = _Entry(self._clocks.now(), request)

    async def one(self, key: K, fetch: Callable[[], Awaitable[V]]) -> V:
        """The value of `key`. `fetch` is called if it is missing."""

        async def fetch_one(keys: list[K]) -> dict[K, V]:
            return {key: await fetch()}

        values = await self.many([key], fetch_one)
        return values[key]

    async def many(self, keys: Iterable[K], fetch: Callable[[list[K]], Awaitable[Mapping[K, V]]]) -> dict[K, V]:
        """The values of `keys`. `fetch` is called once, with those that are missing. A key that it omits is omitted."""
        now = self._clocks.now()
        wanted = list(dict.fromkeys(keys))
        entries = self._usable_entries(wanted)
        missing = [key for key in wanted if key not in entries]
        if missing:
            request = asyncio.create_task(self._fetch(fetch, missing))
            request.add_done_callback(_retrieve_exception)
            new_entries = dict.fromkeys(missing, _Entry(now, request))
            entries.update(new_entries)
            self._entries.update(new_entries)

        unfinished = {entry.request for entry in entries.values() if not entry.request.done()}
        if unfinished:
            # If this caller is cancelled, `wait` leaves the requests running for the others. `gather` would not.
            await asyncio.wait(unfinished)

        values = {}
        for key in wanted:
            answer = entries[key].request.result()
            if key in answer:
                values[key] = answer[key]
        return values

    def _usable_entries(self, keys: list[K]) -> dict[K, _Entry[K, V]]:
        usable = {}
        for key in keys:
            entry = self._entries.get(key)
            if entry is not None and self._is_usable(entry):
                usable[key] = entry
        return usable

    def _is_usable(self, entry: _Entry[K, V]) -> bool:
        if not entry.request.done():
            return True
        if entry.request.cancelled() or entry.request.exception():
            return False
        return self._clocks.age(entry.requested_at) < self._ttl

    async def _fetch(self, fetch: Callable[[list[K]], Awaitable[Mapping[K, V]]], keys: list[K]) -> Mapping[K, V]:
        try:
            async with asyncio.timeout(self._timeout):
                return await fetch(keys)
        except TimeoutError:
            message = f"The backend did not answer within {self._timeout:g} s. Try again."
            raise Failure("backend_unavailable", message) from None


def _retrieve_exception(request: asyncio.Future[Any]) -> None:
    """Keep asyncio from logging the failure of a request whose callers have all given up."""
    if not request.cancelled():
        request.exception()
