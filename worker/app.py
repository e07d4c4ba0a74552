"""A running worker: the engine with its connections, its event consumer and the brokers' order streams."""

import asyncio
import contextlib
import logging
import random
import time
from collections.abc import Callable, Sequence
from dataclasses import replace

from database.access import Database
from runtime.clocks import Clocks
from runtime.imports import import_in_thread
from runtime.tasks import first_of, together, unwrapping
from schemas.errors import Misconfigured, NatsUnavailable
from schemas.times import Clock
from snapshot_store import DurableConsumer, NatsConnection, NatsOptions, NatsStore
from worker import metrics
from worker.consumer import EventConsumer
from worker.database_watch import DatabaseWatch
from worker.engine import Engine
from worker.options import AccountConfig, WorkerOptions
from worker.served import ServedAccounts

log = logging.getLogger(__name__)

CHECK_LAYOUT_EVERY = 1.0
CHECK_CLOCK_EVERY = 1.0
EXTEND_EVENTS_EVERY = 2.0
"""Sooner than the consumer's `ACK_WAIT`."""
RETRY_LAYOUT_AFTER = 0.25
START_PATIENCE = 2.0
"""How long start-up waits for the backends to identify their accounts, and then for the first snapshots."""
STOP_GRACE = 2.0
"""How long the rebuilds in flight get to finish when the worker is stopped."""
RESTART_JOBS_AFTER = 5.0


class WorkerApp:
    """Everything that `foliocast worker` runs."""

    def __init__(
        self, nats: NatsOptions, options: WorkerOptions, *, database: Database | None = None, clock: Clock = time.time
    ) -> None:
        """With a `database` it also records the history, checks alerts and shows the gate's plans.

        It closes the database when it stops."""
        options = replace(options, shows_held_orders=database is not None)
        self._options = options
        self._database = database
        self._clocks = Clocks(clock)
        self._connection = NatsConnection(nats, "worker")
        self._store = NatsStore(self._connection)
        notifies = tuple(url.digest for url in options.notify)
        self._database_watch = DatabaseWatch(database, self._store, notifies) if database else None
        self._engine = Engine(self._store, options, self._clocks, random.Random())
        self._consumer = EventConsumer(nats, self._engine.on_event)
        self._durable = DurableConsumer(self._connection)
        # Both are set once `run` has begun to add its accounts.
        self._served: ServedAccounts | None = None
        self._is_serving = asyncio.Event()
        # Set while the stream, the bucket and the durable consumer are known to exist.
        self._layout_exists = asyncio.Event()
        self._started = False
        metrics.FAILING.set_function(lambda: self._engine.failing_accounts)
        metrics.BUDGET_LEFT.set_function(lambda: self._engine.least_budget_left)

    @property
    def connected(self) -> bool:
        return self._connection.connected

    @property
    def ready(self) -> bool:
        return self._started and self.connected and self._layout_exists.is_set()

    async def add_account(self, config: AccountConfig) -> None:
        """Serve one more account, without its order stream. Returns once its refresh requests are answered."""
        await self._engine.add_account(config)
        await self._flush()

    async def replace_accounts(self, accounts: Sequence[AccountConfig]) -> None:
        """In place of those that `run` was given. Pass the same object for an account that is to go on untouched."""
        await self._is_serving.wait()
        assert self._served is not None
        self._durable.make_room_for(len(accounts))
        await self._served.replace(accounts)

    async def run(self, accounts: Sequence[AccountConfig], *, on_started: Callable[[], None]) -> None:
        """Work until cancelled. Raises `Misconfigured` if two of `accounts` turn out to be one.

        `on_started` is called once the worker serves each account whose backend answered promptly, and the first
        snapshots are in the bucket.
        """
        await self._connection.open()
        try:
            with unwrapping(Misconfigured):
                async with asyncio.TaskGroup() as group:
                    await self._start(accounts, group)
                    log.info("The worker is ready.")
                    self._started = True
                    on_started()
                    if self._database:
                        await self._run_database_jobs(self._database)
        finally:
            if self._started:
                log.info("The worker is stopping.")
            await self._engine.stop(STOP_GRACE)
            if self._database_watch:
                await self._database_watch.withdraw()
            await self._connection.close()
            if self._database:
                await self._database.close()

    async def _start(self, accounts: Sequence[AccountConfig], group: asyncio.TaskGroup) -> None:
        self._durable.make_room_for(len(accounts))
        group.create_task(self._keep_layout())
        await self._layout_exists.wait()
        self._served = ServedAccounts(self._engine, self._store, self._clocks, group)
        adding = self._served.start(accounts)
        self._is_serving.set()
        # `first_of` repeats a cancel, which nats-py can lose as it connects.
        group.create_task(first_of(self._consumer.run()))
        group.create_task(self._engine.listen_to_peers())
        group.create_task(self._notice_clock_steps())
        group.create_task(self._extend_held_events())
        await self._consumer.subscribed.wait()
        if adding:
            await asyncio.wait(adding, timeout=START_PATIENCE + len(accounts) / 100)
        if self._database_watch:
            await self._database_watch.note()
        await self._engine.wait_for_work_in_flight(START_PATIENCE)
        await self._flush()

    async def _run_database_jobs(self, database: Database) -> None:
        # SQLAlchemy takes a fifth of a second to import, in which the first reads can be served.
        await import_in_thread("worker.database_jobs")
        from worker import database_jobs

        assert self._database_watch is not None
        while True:
            try:
                running = database_jobs.run(database, self._store, self._engine, self._options, self._clocks)
                await together(self._database_watch.run(), running)
            except Exception:  # snapshots must go on
                log.exception("A job on the database hit a bug, and all will be started again.")
            await asyncio.sleep(RESTART_JOBS_AFTER)

    async def _flush(self) -> None:
        """Wait until the server knows of the subscriptions made so far."""
        with contextlib.suppress(NatsUnavailable):
            await self._connection.flush()

    async def _extend_held_events(self) -> None:
        while True:
            await asyncio.sleep(EXTEND_EVENTS_EVERY)
            await self._engine.extend_held_events()

    async def _notice_clock_steps(self) -> None:
        """The rebuilds that are due at a time of day, such as a plan's expiry, are scheduled anew after a step."""
        earlier = self._clocks.now()
        while True:
            await asyncio.sleep(CHECK_CLOCK_EVERY)
            now = self._clocks.now()
            if now.wall_stepped_since(earlier):
                self._engine.queue_all(after_loss=False)
            earlier = now

    async def _keep_layout(self) -> None:
        """Create whatever NATS lacks. It does not say when a consumer is deleted, so the worker keeps asking."""
        connects_seen = self._connection.connects
        while True:
            try:
                lost = await self._durable.ensure()
            except NatsUnavailable as error:
                log.warning("%s", error)
                self._layout_exists.clear()
                await asyncio.sleep(RETRY_LAYOUT_AFTER)
                continue
            if lost:
                log.warning("NATS has lost the stream, the bucket or the consumer. Rebuilding every account.")
            if lost or connects_seen != self._connection.connects:
                connects_seen = self._connection.connects
                self._engine.queue_all(after_loss=lost)
            metrics.CONSUMER_LAG.set(self._durable.lag)
            self._layout_exists.set()
            await asyncio.sleep(CHECK_LAYOUT_EVERY)
