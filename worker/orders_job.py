"""What a worker does for the gate: it stores its accounts' rules, keeps the copies in NATS, and notes fills."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from datetime import datetime, timedelta
from functools import partial

from sqlalchemy import Connection

from backends.origin import account_ref
from database import accounts
from database.access import Database
from database.orders import held, rows
from portfolio.held_orders import orders_changed
from portfolio.orders import steps
from portfolio.orders.records import OrderRecords
from portfolio.orders.transaction import OrderTransaction
from runtime.clocks import Clocks
from runtime.tasks import raise_if_cancelled, together
from schemas.account_ref import AccountRef
from schemas.errors import DatabaseUnavailable, NatsUnavailable
from schemas.held_orders import HeldOrders
from schemas.rules.gate import updates
from schemas.times import UtcTime
from snapshot_store import NatsStore
from worker import metrics
from worker.engine import Engine
from worker.state import AccountState

LOOK_EVERY = 0.5
COUNT_EVERY = 2.0
FORGET_EVERY = 3600.0
KEEP_LAPSED_PLANS = timedelta(days=7)
SOURCE = "foliocast/worker"


class OrdersJob:
    """A gateway copies what it changes. This copies what a person has decided, and whatever NATS has lost or missed."""

    def __init__(self, database: Database, store: NatsStore, engine: Engine, clocks: Clocks) -> None:
        self._database = database
        self._store = store
        self._engine = engine
        self._clocks = clocks
        # The version that NATS is known to have of each account, in the bucket that was created at that time.
        self._copied: dict[AccountRef, int] = {}
        self._bucket_created: datetime | None = None
        # When the last snapshot that was searched for fills was built.
        self._searched: dict[AccountRef, UtcTime] = {}

    async def run(self) -> None:
        """Until cancelled."""
        await together(
            _every(LOOK_EVERY, self._look),
            _every(COUNT_EVERY, self._count_approvals),
            _every(FORGET_EVERY, self._forget),
        )

    async def _look(self) -> None:
        for state in list(self._engine.accounts.values()):
            await self._store_rules(state)
        versions, working = await self._database.read(partial(_read, self._now()))
        await self._copy({account: version for account, version in versions.items() if self._engine.state_of(account)})
        for account in working:
            await self._note_fills(account)

    async def _store_rules(self, state: AccountState) -> None:
        own = state.config.own_rules
        account = state.ref
        if own.is_due(account):
            await self._records(account, "a worker's settings").write(partial(steps.store_rules, own=own))
            own.stored_for = account

    async def _copy(self, versions: dict[AccountRef, int]) -> None:
        if not versions:
            return
        created = await self._store.plans_created()
        if created != self._bucket_created:
            self._bucket_created = created
            self._copied.clear()
        for account, version in versions.items():
            if self._copied.get(account, 0) >= version:
                continue
            orders = await self._database.read(partial(_held_orders, account, self._now()))
            if await self._store.copy_held_orders(account, orders):
                await self._store.publish(orders_changed(account.account_id, SOURCE, self._now()))
                await self._database.write(partial(_note_copied, account, orders.version))
            self._copied[account] = orders.version

    async def _note_fills(self, account: AccountRef) -> None:
        """So that the audit trail has the fill of a resting order, even if no agent asks about it again."""
        state = self._engine.state_of(account)
        if state is None or state.stored_freshness is None:
            return
        built_at = state.stored_freshness.built_at
        if built_at == self._searched.get(account):
            return
        snapshot = (await self._store.read(account.account_id)).value
        if snapshot is not None and account_ref(snapshot) == account:
            records = self._records(account, "a worker")
            for order in await records.read(OrderTransaction.placed):
                update = updates.of_snapshot(order, snapshot)
                # A call that has just sent it will store the backend's own answer, which says more.
                if update is not None and order.state == "working":
                    await records.write(partial(steps.record, trade_id=order.trade_id, update=update))
        self._searched[account] = built_at

    async def _count_approvals(self) -> None:
        waiting = await self._database.read(partial(rows.count_in_state, state="awaiting_approval", now=self._now()))
        metrics.APPROVALS_WAITING.set(waiting)

    async def _forget(self) -> None:
        await self._database.write(
            partial(rows.forget_unsent_before, moment=UtcTime.of(self._now() - KEEP_LAPSED_PLANS))
        )

    def _records(self, account: AccountRef, by: str) -> OrderRecords:
        return OrderRecords(self._database, account, by, self._clocks.wall)

    def _now(self) -> UtcTime:
        return UtcTime.at(self._clocks.wall())


async def _every(seconds: float, work: Callable[[], Awaitable[None]]) -> None:
    while True:
        with contextlib.suppress(DatabaseUnavailable, NatsUnavailable):  # others report these
            await work()
        raise_if_cancelled()
        await asyncio.sleep(seconds)


def _read(now: UtcTime, connection: Connection) -> tuple[dict[AccountRef, int], list[AccountRef]]:
    return held.versions(connection), rows.accounts_with_working(connection, now)


def _held_orders(account: AccountRef, now: UtcTime, connection: Connection) -> HeldOrders:
    return held.read(connection, accounts.find(connection, account) or accounts.NO_ACCOUNT, now)


def _note_copied(account: AccountRef, version: int, connection: Connection) -> None:
    held.note_copied(connection, accounts.lock(connection, account), version)
