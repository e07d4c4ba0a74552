"""What a worker that has a database does beside its rebuilds."""

from database.access import Database
from runtime.clocks import Clocks
from runtime.tasks import together
from snapshot_store import NatsStore
from worker.alerts.job import AlertJob
from worker.engine import Engine
from worker.history import job as history
from worker.options import WorkerOptions
from worker.orders_job import OrdersJob


async def run(database: Database, store: NatsStore, engine: Engine, options: WorkerOptions, clocks: Clocks) -> None:
    """Until cancelled. No job ends because the database or NATS is away."""
    await together(
        history.run(database, store, engine, options, clocks),
        AlertJob(database, store, engine, options, clocks).run(),
        OrdersJob(database, store, engine, clocks).run(),
    )
