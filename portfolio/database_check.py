"""Whether the workers keep this process's database up to date."""

import asyncio
import time

from database.access import Database
from schemas.database_notes import Mismatch, find_mismatch
from schemas.errors import NatsUnavailable
from schemas.times import Clock
from snapshot_store import Store

LOOKS = 5
LOOK_AGAIN_AFTER = 0.2
"""A worker renews its note within a second of a reconnect, or of its machine's waking up."""


async def database_mismatch(store: Store, database: Database, clock: Clock = time.time) -> Mismatch | None:
    """None if the workers use this database, or if NATS is away so that nobody can tell.

    Its `value` is the message for the caller. It costs one read of the database and one of NATS, and most of a second
    if there is a mismatch. Raises `DatabaseUnavailable`.
    """
    identity = await database.identity()
    mismatch = None
    for look in range(LOOKS):
        if look:
            await asyncio.sleep(LOOK_AGAIN_AFTER)
        try:
            notes = await store.read_database_notes()
        except NatsUnavailable:
            return None
        mismatch = find_mismatch(identity, notes, clock())
        if mismatch is None:
            break
    return mismatch
