"""The loop that publishes the outbox's events to NATS."""

import asyncio
import contextlib
import logging
import sqlite3

from paper_backend.ledger import lapse_all
from paper_backend.repository.outbox import OutboxRepository
from schemas.errors import NatsUnavailable
from schemas.times import Clock
from snapshot_store import Store

log = logging.getLogger(__name__)

POLL_SECONDS = 0.25
"""How soon a lapsed plan, or a change that another process made, is announced."""


async def keep_publishing(
    db: sqlite3.Connection, store: Store | None, destination: str, clock: Clock, changed: asyncio.Event
) -> None:
    """Publish whenever `changed` is set, and at each poll.

    Overdue plans are marked first, because no request writes their events. They are marked even without a `store`.
    """
    sender = None if store is None else _Sender(OutboxRepository(db), store, destination)
    while True:
        changed.clear()
        try:
            lapse_all(db, clock())
        except sqlite3.Error as error:
            log.warning("Lapsed plans cannot be announced yet: %s", error)
        try:
            if sender is not None:
                await sender.send_unsent()
        except NatsUnavailable as error:
            log.warning("Events are waiting in the outbox: %s", error)
        except sqlite3.Error as error:
            log.warning("The outbox failed: %s", error)
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(POLL_SECONDS):
                await changed.wait()


class _Sender:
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
