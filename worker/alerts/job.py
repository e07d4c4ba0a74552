"""Everything that a worker does for alerts."""

from database.access import Database
from runtime.clocks import Clocks
from snapshot_store import NatsStore
from worker.alerts.checker import AlertChecker
from worker.engine import Engine
from worker.options import WorkerOptions
from worker.snapshot_feed import SnapshotFeed


async def run(database: Database, store: NatsStore, engine: Engine, options: WorkerOptions, clocks: Clocks) -> None:
    """Until cancelled."""
    checker = AlertChecker(database, clocks.wall, own_clock=options.backend_has_own_clock, on_fired=lambda: None)
    await SnapshotFeed(store.connection, "alerts", checker.check).run()
