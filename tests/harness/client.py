"""Snapshots and updates, as the client gives them."""

import asyncio

from foliocast_client import Snapshot
from schemas import wire


def as_received(snapshot):
    """One of foliocast's own snapshots, as the client decodes it."""
    return Snapshot.from_json(wire.encode(snapshot))


async def first(updates, condition):
    """The watch's next update that meets the condition."""
    async with asyncio.timeout(30):
        async for update in updates:
            if condition(update):
                return update
    raise AssertionError("The watch has ended.")


def with_cash(amount):
    return lambda update: update.snapshot.account.balance == amount
