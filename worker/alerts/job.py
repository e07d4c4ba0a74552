"""Everything that a worker does for alerts, driven by a look at the database twice a second.

The gate's notifications are in the same outbox as the alerts' messages, so this job sends those too.
"""

import asyncio
import contextlib
import logging
import math
from functools import partial
from typing import NamedTuple

from sqlalchemy import Connection

from database import accounts, alerts, outbox
from database.access import Database
from runtime.clocks import Clocks
from runtime.tasks import first_of, together
from schemas.account_ref import AccountRef
from schemas.alerts import KEEP_FIRED_DAYS, Watcher
from schemas.errors import DatabaseUnavailable
from schemas.times import UtcTime
from snapshot_store import NatsStore
from worker.alerts.checker import AlertChecker
from worker.alerts.stack_hold import StackHold
from worker.engine import Engine
from worker.options import WorkerOptions
from worker.outbox import OutboxSender
from worker.snapshot_feed import SnapshotFeed

log = logging.getLogger(__name__)

LOOK_EVERY = 0.5
LOOK_TIMEOUT = 5.0
FORGET_EVERY = 3600.0
IDENTIFY_PATIENCE = 3600.0
"""For how long after its start a worker assumes that an account whose backend has not answered has its alerts still."""


class _Look(NamedTuple):
    """What the database held at one moment, for every account."""

    armed: dict[AccountRef, UtcTime]
    """When the account's newest armed alert was set."""
    new: list[AccountRef]
    """Those with an alert that no worker has taken up."""
    messages: list[outbox.Waiting]


class AlertJob:
    """Any worker checks any account's snapshots. One that serves an account keeps it warm and sends its messages."""

    def __init__(
        self, database: Database, store: NatsStore, engine: Engine, options: WorkerOptions, clocks: Clocks
    ) -> None:
        self._database = database
        self._connection = store.connection
        self._engine = engine
        self._options = options
        self._clocks = clocks
        self._look_again = asyncio.Event()
        self._checker = AlertChecker(
            database, clocks.wall, own_clock=options.backend_has_own_clock, on_fired=self._look_again.set
        )
        self._sender = OutboxSender(database, store.connection, options.notify, clocks.wall, self._look_again.set)
        self._hold = StackHold(options.stack_hold)
        self._started_at = clocks.monotonic()
        # The last look that succeeded. It stands for as long as the database is away.
        self._last: _Look | None = None
        # Exactly one of these is set. While no alert can be armed, no snapshot is even delivered to this job.
        self._may_be_armed = asyncio.Event()
        self._none_armed = asyncio.Event()
        self._none_armed.set()

    async def run(self) -> None:
        try:
            await together(self._keep_looking(), self._keep_checking(), self._keep_forgetting())
        finally:
            self._sender.stop()

    async def _keep_checking(self) -> None:
        """The snapshots that were written meanwhile wait in the bucket, so none is missed at the start."""
        while True:
            await self._may_be_armed.wait()
            feed = SnapshotFeed(self._connection, "alerts", self._checker.check)
            await first_of(feed.run(), self._none_armed.wait())

    async def _keep_looking(self) -> None:
        while True:
            self._look_again.clear()
            try:
                async with asyncio.timeout(LOOK_TIMEOUT):
                    await self._look()
            except TimeoutError:
                self._go_on_without_database("It does not answer.")
            except DatabaseUnavailable as error:
                self._go_on_without_database(str(error))
            except Exception:
                log.exception("Looking for alerts hit a bug.")
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(LOOK_EVERY):
                    await self._look_again.wait()

    async def _look(self) -> None:
        look = await self._database.read(_read)
        self._last = look
        self._watch(look)
        messages = [each for each in look.messages if self._serves(each.account) and self._sender.can_send(each)]
        self._sender.send_due(messages)

        is_needed = bool(messages) or any(self._can_fire(account) for account in look.armed)
        is_held = False
        if is_needed or not self._may_gain_accounts():
            is_held = self._hold.set(is_needed)
        # This comes last: once `set_alert` finds a watcher, it says that the account is watched and the stack held.
        watcher = Watcher(notifies=tuple(url.digest for url in self._options.notify), keeps_stack_up=is_held)
        new = [account for account in look.new if self._serves(account)]
        for account in new:
            await self._database.write(partial(_take_up, account, watcher))

    def _go_on_without_database(self, cause: str) -> None:
        log.warning("Alerts fire once the database is back. %s", cause)
        if self._last is not None:
            self._watch(self._last)
            return
        # It has been away since this worker started, so any account may have an armed alert.
        self._engine.watch_for_alerts(dict.fromkeys(self._engine.accounts, -math.inf))
        self._check_snapshots(True)

    def _watch(self, look: _Look) -> None:
        served = {account.account_id: at.timestamp() for account, at in look.armed.items() if self._serves(account)}
        self._engine.watch_for_alerts(served)
        # A sandbox can write more snapshots between two looks than the bucket keeps.
        self._check_snapshots(bool(look.armed) or self._options.backend_has_own_clock)

    def _check_snapshots(self, wanted: bool) -> None:
        if wanted:
            self._none_armed.clear()
            self._may_be_armed.set()
        else:
            self._may_be_armed.clear()
            self._none_armed.set()

    def _serves(self, account: AccountRef) -> bool:
        return self._engine.state_of(account) is not None

    def _can_fire(self, account: AccountRef) -> bool:
        """Not if its credentials are refused, as those of a deleted account are."""
        state = self._engine.state_of(account)
        return state is not None and (state.failure is None or state.failure.code != "unauthorized")

    def _may_gain_accounts(self) -> bool:
        return self._engine.unidentified > 0 and self._clocks.monotonic() - self._started_at < IDENTIFY_PATIENCE

    async def _keep_forgetting(self) -> None:
        while True:
            with contextlib.suppress(DatabaseUnavailable):
                await self._database.write(partial(_forget_old, self._clocks.wall()))
            await asyncio.sleep(FORGET_EVERY)


def _read(connection: Connection) -> _Look:
    return _Look(alerts.armed_accounts(connection), alerts.accounts_with_new(connection), outbox.waiting(connection))


def _take_up(account: AccountRef, watcher: Watcher, connection: Connection) -> None:
    alerts.take_up(connection, accounts.lock(connection, account), watcher)


def _forget_old(now: float, connection: Connection) -> None:
    limit = UtcTime.at(now - KEEP_FIRED_DAYS * 86_400)
    alerts.forget_fired_before(connection, limit)
    outbox.forget_due_before(connection, limit)
