"""`HeldOrderCopies`: what only the gate knows of an account's orders, copied to NATS so that snapshots can show it."""

import asyncio
import contextlib
import logging
from functools import partial
from typing import TYPE_CHECKING

from database.access import Database
from portfolio.trading import SOURCE
from runtime.backoff import Backoff
from runtime.tasks import BackgroundTasks
from schemas.account_ref import AccountRef
from schemas.errors import DatabaseUnavailable, NatsUnavailable
from schemas.events import Event, account_changed
from schemas.held_orders import NONE_HELD, HeldOrders
from schemas.times import Clock, UtcTime
from snapshot_store import Store

if TYPE_CHECKING:
    from sqlalchemy import Connection

log = logging.getLogger(__name__)

BACKOFF = Backoff(first=0.25, longest=5)
DATABASE_PATIENCE = 1.0
"""How long a direct read waits for the database."""
PATIENCE_WITH_A_COPY = 0.25
"""The same, when the copy in NATS can stand in for it."""


class HeldOrderCopies:
    """The database is the truth. A worker's job copies whatever a gateway could not."""

    def __init__(self, store: Store, database: Database, clock: Clock) -> None:
        self._store = store
        self._database = database
        self._clock = clock
        # The newest that this process has had from the database.
        self._newest: dict[AccountRef, HeldOrders] = {}
        # The accounts whose newest is not known to be in NATS. A task in `_retries` works on each.
        self._behind: set[AccountRef] = set()
        self._retries = BackgroundTasks()

    def is_behind(self, account_id: str) -> bool:
        """If so, the workers' snapshots may lack a plan."""
        return any(account.account_id == account_id for account in self._behind)

    async def copy(self, account: AccountRef, held: HeldOrders, timeout: float) -> None:
        """If it is not done in time, trying goes on."""
        self._newest[account] = _newer(self._newest.get(account), held)
        if account in self._behind:
            return
        try:
            async with asyncio.timeout(timeout):
                await self._store.copy_held_orders(account, held)
        except (NatsUnavailable, TimeoutError) as error:
            log.warning("NATS did not take the copy of an account's plans. Reads are direct until it does. %s", error)
            if account not in self._behind:
                self._behind.add(account)
                self._retries.start(self._retry(account))

    async def read(self, account: AccountRef) -> HeldOrders | None:
        """For a direct read, when no worker may be there to copy what a person has decided. None if nothing answers."""
        held = self._newest.get(account)
        patience = DATABASE_PATIENCE
        with contextlib.suppress(NatsUnavailable):
            copy = await self._store.read_held_orders(account)
            held = _newer(held, copy or NONE_HELD)
            if copy is not None:
                patience = PATIENCE_WITH_A_COPY
        with contextlib.suppress(DatabaseUnavailable, TimeoutError):
            async with asyncio.timeout(patience):
                return await self._database.read(partial(_stored, account, UtcTime.at(self._clock())))
        return held

    async def last_known(self, account: AccountRef) -> HeldOrders:
        """Without the database."""
        held = self._newest.get(account, NONE_HELD)
        with contextlib.suppress(NatsUnavailable):
            return _newer(await self._store.read_held_orders(account), held)
        return held

    def stop(self) -> None:
        self._retries.cancel()

    async def _retry(self, account: AccountRef) -> None:
        failures = 0
        copied = None
        while copied is not self._newest[account]:
            failures += 1
            await asyncio.sleep(BACKOFF.pause(failures))
            newest = self._newest[account]
            with contextlib.suppress(NatsUnavailable):
                if await self._store.copy_held_orders(account, newest):
                    await self._store.publish(orders_changed(account.account_id, SOURCE, UtcTime.at(self._clock())))
                copied = newest
        self._behind.remove(account)


def orders_changed(account_id: str, source: str, now: UtcTime) -> Event:
    """The event that follows a copy which came too late for the event of its trade."""
    return account_changed(account_id, "orders", source=source, time=now)


def _newer(one: HeldOrders | None, other: HeldOrders) -> HeldOrders:
    return one if one is not None and one.version > other.version else other


def _stored(account: AccountRef, now: UtcTime, connection: "Connection") -> HeldOrders:
    from database import accounts  # only now, and in the database's thread, since they load SQLAlchemy
    from database.orders import held

    number = accounts.find(connection, account)
    return NONE_HELD if number is None else held.read(connection, number, now)
