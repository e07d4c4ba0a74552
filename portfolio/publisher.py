"""Storing the events of this process's trades, however long NATS takes to accept them."""

import asyncio
import contextlib
import logging
from collections import deque

from runtime.tasks import BackgroundTasks
from schemas.errors import NatsUnavailable
from schemas.events import Event
from snapshot_store import Store

log = logging.getLogger(__name__)

RETRY_EVERY = 0.25
MAX_UNSENT = 1000
"""For one account. Past it the oldest is dropped, since any later event causes the same rebuild."""


class EventPublisher:
    """Publishes events, and keeps those that NATS did not take until it does."""

    def __init__(self, store: Store) -> None:
        self._store = store
        # By account, oldest first. An account has an entry exactly as long as a task in `_retries` works on it.
        self._unsent: dict[str, deque[Event]] = {}
        self._retries = BackgroundTasks()

    def has_unsent(self, account_id: str) -> bool:
        """Whether the account has a change that the stream does not know of."""
        return account_id in self._unsent

    async def publish(self, event: Event, timeout: float) -> bool:
        """Whether the event was stored in time. If not, trying goes on."""
        try:
            async with asyncio.timeout(timeout):
                await self._store.publish(event)
        except (NatsUnavailable, TimeoutError):
            log.warning("NATS did not take a trade's event. Reads are direct until it does.")
            if event.subject not in self._unsent:
                self._unsent[event.subject] = deque(maxlen=MAX_UNSENT)
                self._retries.start(self._retry(event.subject))
            self._unsent[event.subject].append(event)
            return False
        return True

    async def drain(self) -> None:
        """Give unsent events a last moment, and then give them up."""
        await self._retries.wait(timeout=4 * RETRY_EVERY)
        self._retries.cancel()

    async def _retry(self, account_id: str) -> None:
        unsent = self._unsent[account_id]
        while unsent:
            await asyncio.sleep(RETRY_EVERY)
            with contextlib.suppress(NatsUnavailable):
                while unsent:
                    event = unsent[0]
                    await self._store.publish(event)
                    if unsent[0] is event:  # or newer events have pushed it out meanwhile
                        unsent.popleft()
        del self._unsent[account_id]
