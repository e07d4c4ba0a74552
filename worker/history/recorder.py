"""Writing the bucket's snapshots to the history."""

from collections.abc import Callable
from functools import partial

from sqlalchemy import Connection

from backends.origin import Origin
from database.access import Database
from database.history.recording import NewSnapshot, add_snapshot
from schemas.account_ref import AccountRef
from schemas.times import Clock
from worker.snapshot_feed import WrittenSnapshot

LONGEST_TRANSACTION = 0.1
"""After this many seconds a transaction takes no more snapshots. Orders wait for the accounts that it has locked."""


class HistoryRecorder:
    """Records any account's snapshots, also those of an account that this worker does not serve."""

    def __init__(
        self, database: Database, on_fetch_wanted: Callable[[], None], monotonic: Clock, *, own_clock: bool
    ) -> None:
        self._database = database
        self._on_fetch_wanted = on_fetch_wanted
        self._monotonic = monotonic
        self._own_clock = own_clock

    async def record(self, snapshots: list[WrittenSnapshot]) -> None:
        batch = []
        for snapshot, written_at in snapshots:
            if snapshot.freshness.origin is None:
                continue  # a worker of the first release does not say which backend it is from
            origin = Origin.parse(snapshot.freshness.origin)
            account = AccountRef(origin.lasting, snapshot.account.account_id)
            batch.append(NewSnapshot(account, origin.books, written_at, snapshot))
        batch.sort(key=lambda new: new.account)  # so that two workers never wait for each other's locks
        while batch:
            batch, wants_fetch = await self._database.write(partial(self._record_some, batch))
            if wants_fetch:
                self._on_fetch_wanted()

    def _record_some(self, batch: list[NewSnapshot], connection: Connection) -> tuple[list[NewSnapshot], bool]:
        """At least one. Returns those that are left, and whether a backend is to be asked about its past."""
        deadline = self._monotonic() + LONGEST_TRANSACTION
        wants_fetch = False
        for count, new in enumerate(batch, 1):
            if add_snapshot(connection, new, own_clock=self._own_clock).fetches_wanted:
                wants_fetch = True
            if self._monotonic() >= deadline:
                return batch[count:], wants_fetch
        return [], wants_fetch
