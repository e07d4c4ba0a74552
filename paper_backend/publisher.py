"""The loops that publish the outbox's events to NATS, and prune it."""

import asyncio
import contextlib
import logging
import sqlite3

from paper_backend.repository.outbox import OutboxRepository
from schemas.errors import NatsUnavailable
from schemas.times import Clock
from snapshot_store import Store

log = logging.getLogger(__name__)

POLL_SECONDS = 0.25
"""How soon a change that another process made is announced."""
PRUNE_EVERY = 30.0


async def keep_pruning(db: sqlite3.Connection, clock: Clock) -> None:
    """It waits first, so that what happened long ago while nothing ran is announced before it counts as old."""
    while True:
        await asyncio.sleep(PRUNE_EVERY)
        try:
            OutboxRepository(db).prune(clock())
        except sqlite3.Error as error:
            log.warning("The outbox failed: %s", error)


async def keep_publishing(db: sqlite3.Connection, store: Store, destination: str, changed: asyncio.Event) -> None:
    """Publish whenever `changed` is set, and at each poll."""
    publisher = OutboxPublisher(OutboxRepository(db), store, destination)
    while True:
        changed.clear()
        try:
            await publisher.send_unsent()
        except NatsUnavailable as error:
            log.warning("Events are waiting in the outbox: %s", error)
        except sqlite3.Error as error:
            log.warning("The outbox failed: %s", error)
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(POLL_SECONDS):
                await changed.wait()


class OutboxPublisher:
    """Publishes each event at least once, in order. The stream drops those that are sent again after a crash."""

    def __init__(self, outbox: OutboxRepository, store: Store, destination: str) -> None:
        self._outbox = outbox
        self._store = store
        self._destination = destination
        self._stored = 0
        """The last event that the stream said it has stored. On a full disk, the database's cursor stays behind it."""
        self._saved = 0
        """What this process last wrote to the database's cursor."""

    async def send_unsent(self) -> None:
        while True:
            batch = self._outbox.unsent(self._destination, after=self._stored)
            if not batch:
                break
            for row in batch:
                await self._store.publish(row.event)
                self._stored = row.seq
        if self._saved < self._stored:
            self._outbox.mark_sent(self._destination, self._stored)
            self._saved = self._stored
