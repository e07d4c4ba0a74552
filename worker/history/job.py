"""The history's part of a worker."""

from database.access import Database
from runtime.clocks import Clocks
from runtime.tasks import together
from snapshot_store import NatsStore
from worker.engine import Engine
from worker.history.fetcher import PastFetcher
from worker.history.pacing import PagePacer
from worker.history.recorder import HistoryRecorder
from worker.options import WorkerOptions
from worker.snapshot_feed import SnapshotFeed

JOB = "history"


async def run(database: Database, store: NatsStore, engine: Engine, options: WorkerOptions, clocks: Clocks) -> None:
    """Until cancelled."""
    fetcher = PastFetcher(database, engine, PagePacer(store, clocks), clocks)
    recorder = HistoryRecorder(database, fetcher.wake, clocks.monotonic, own_clock=options.backend_has_own_clock)
    await together(SnapshotFeed(store.connection, JOB, recorder.record).run(), fetcher.run())
