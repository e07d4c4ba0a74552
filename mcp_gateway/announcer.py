"""Stores the events of the gateway's trades, however long NATS takes to accept them."""

import asyncio
import contextlib
import logging
from collections import deque
from collections.abc import Coroutine
from typing import Any, TypeVar

from schemas.errors import NatsUnavailable
from schemas.events import Event
from snapshot_store import Store

log = logging.getLogger(__name__)

T = TypeVar("T")

RETRY_EVERY = 0.25
MAX_UNSENT = 1000
"""For one account. Past it the oldest is dropped, since any later event causes the same rebuild."""


class Announcer:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._unsent: dict[str, deque[Event]] = {}
        self._tasks: set[asyncio.Task[Any]] = set()
        self._retries: set[asyncio.Task[None]] = set()

    def behind(self, account_id: str) -> bool:
        """Whether the account has a change that the stream does not know of."""
        return account_id in self._unsent

    async def announce(self, event: Event, timeout: float) -> bool:
        """Whether the event was stored in time. If not, trying goes on."""
        try:
            async with asyncio.timeout(timeout):
                await self._store.publish(event)
        except (NatsUnavailable, TimeoutError):
            log.warning("NATS did not take a trade's event. Reads are direct until it does.")
            if event.subject not in self._unsent:
                self._unsent[event.subject] = deque(maxlen=MAX_UNSENT)
                task = asyncio.create_task(self._retry(event.subject))
                self._retries.add(task)
                task.add_done_callback(self._retries.discard)
            self._unsent[event.subject].append(event)
            return False
        return True

    def carry_on(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Run `work` to its end, even if the client cancels its call or hangs up."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._finished)
        return task

    async def drain(self) -> None:
        """Finish the trades in flight, and give unsent events a last moment."""
        while self._tasks:
            await asyncio.wait(self._tasks)
        if self._retries:
            await asyncio.wait(self._retries, timeout=4 * RETRY_EVERY)
        for task in self._retries:
            task.cancel()

    def _finished(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        if not task.cancelled():
            task.exception()  # the caller may be gone, and asyncio would log a refusal that nobody read

    async def _retry(self, account_id: str) -> None:
        unsent = self._unsent[account_id]
        while unsent:
            await asyncio.sleep(RETRY_EVERY)
            with contextlib.suppress(NatsUnavailable):
                while unsent:
                    await self._store.publish(event := unsent[0])
                    if unsent[0] is event:
                        unsent.popleft()
        del self._unsent[account_id]
