"""Writing the bucket's snapshots to the history."""

from collections.abc import Callable

from backends.origin import Origin
from database.access import Database
from database.history.recording import NewSnapshot, record_all
from schemas.account_ref import AccountRef
from worker.snapshot_feed import WrittenSnapshot


class HistoryRecorder:
    """Records any account's snapshots, also those of an account that this worker does not serve."""

    def __init__(self, database: Database, on_fetch_wanted: Callable[[], None], *, own_clock: bool) -> None:
        self._database = database
        self._on_fetch_wanted = on_fetch_wanted
        self._own_clock = own_clock

    async def record(self, snapshots: list[WrittenSnapshot]) -> None:
        batch = []
        for snapshot, written_at in snapshots:
            if snapshot.freshness.origin is None:
                continue  # a worker of the first release does not say which backend it is from
            origin = Origin.parse(snapshot.freshness.origin)
            account = AccountRef(origin.lasting, snapshot.account.account_id)
            batch.append(NewSnapshot(account, origin.books, written_at, snapshot))
        if await self._database.write(lambda connection: record_all(connection, batch, own_clock=self._own_clock)):
            self._on_fetch_wanted()
