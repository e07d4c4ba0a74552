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
    outbox = OutboxRepository(db)
    while True:
        changed.clear()
        try:
            lapse_all(db, clock())
            if store is not None:
                await _publish_unsent(outbox, store, destination)
        except (NatsUnavailable, sqlite3.Error) as error:
            log.warning("Events are waiting in the outbox: %s", error)
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(POLL_SECONDS):
                await changed.wait()


async def _publish_unsent(outbox: OutboxRepository, store: Store, destination: str) -> None:
    """Publish each event at least once, in order. The stream drops those that are sent again after a crash."""
    while True:
        batch = outbox.unsent(destination)
        if not batch:
            return
        for row in batch:
            await store.publish(row.event)
        outbox.mark_sent(destination, batch[-1].seq)
