"""The worker as a FastStream app: it consumes events, and keeps the stream, the buckets and the consumer in being."""

import asyncio
import contextlib
import logging
import random
import time
from collections.abc import Callable, Sequence

from faststream import FastStream
from faststream.message import StreamMessage
from faststream.nats import NatsBroker
from faststream.nats.security import NatsCredentials
from faststream.security import BaseSecurity
from nats.aio.msg import Msg

from backends.protocol import StreamingBackend
from schemas.errors import Misconfigured, NatsUnavailable
from schemas.times import Clock
from snapshot_store import DurableConsumer, NatsConnection, NatsOptions, NatsStore, delivery
from worker import metrics
from worker.engine import Engine
from worker.sieve import Sieve
from worker.state import AccountConfig, WorkerOptions
from worker.streams import StreamHolder

log = logging.getLogger(__name__)

CHECK_EVERY = 1.0
START_PATIENCE = STOP_GRACE = 2.0


class WorkerApp:
    def __init__(self, options: NatsOptions, policy: WorkerOptions, *, clock: Clock = time.time) -> None:
        self._options = options
        self._connection = NatsConnection(options, "worker")
        self._store, self._clock = NatsStore(self._connection), clock
        self._engine = Engine(self._store, policy, clock, random.Random())
        self._streams: dict[str, list[str]] = {}
        self._turns = asyncio.Semaphore(32)
        self._consuming, self._laid_out = asyncio.Event(), asyncio.Event()
        self._started = False
        metrics.FAILING.set_function(lambda: self._engine.failing)

    @property
    def connected(self) -> bool:
        return self._connection.connected

    @property
    def ready(self) -> bool:
        return self._started and self.connected and self._laid_out.is_set()

    async def adopt(self, source: AccountConfig) -> None:
        """Return once the account's refresh requests are answered."""
        await self._engine.adopt(source, self._turns)
        await self._flush()

    async def _flush(self) -> None:
        with contextlib.suppress(NatsUnavailable):
            await self._connection.flush()

    async def run(self, sources: Sequence[AccountConfig], *, on_started: Callable[[], None]) -> None:
        """Work until cancelled. Raises `Misconfigured` if two sources are one account.

        `on_started` is called once the worker serves each account whose backend answered promptly, and the first
        snapshots are in the bucket.
        """
        await self._connection.open()
        try:
            async with asyncio.TaskGroup() as group:
                group.create_task(self._keep_laid_out())
                await self._laid_out.wait()
                adopting = [group.create_task(self._serve(source, group)) for source in sources]
                group.create_task(self._keep_consuming())
                await self._consuming.wait()
                if adopting:
                    await asyncio.wait(adopting, timeout=START_PATIENCE + len(sources) / 100)
                await self._engine.settle(START_PATIENCE)
                await self._flush()
                log.info("The worker is ready.")
                self._started = True
                on_started()
        except* Misconfigured as errors:
            raise errors.exceptions[0] from None
        finally:
            await self._engine.stop(STOP_GRACE)
            await self._connection.close()

    async def _serve(self, source: AccountConfig, group: asyncio.TaskGroup) -> None:
        account_id, backend = await self._engine.adopt(source, self._turns), source.backend
        if isinstance(backend, StreamingBackend) and (key := backend.stream_key):
            if key not in self._streams:
                holder = StreamHolder(key, backend, self._streams.setdefault(key, []), self._store, self._clock)
                group.create_task(holder.run())
            self._streams[key].append(account_id)

    async def _keep_laid_out(self) -> None:
        # NATS does not say when a consumer is deleted, so the worker asks.
        consumer, connections = DurableConsumer(self._connection), self._connection.connects
        while True:
            try:
                lost = await consumer.ensure()
            except NatsUnavailable as error:
                log.warning("%s", error)
                self._laid_out.clear()
            else:
                if lost:
                    log.warning("NATS has lost the stream, the bucket or the consumer. Rebuilding every account.")
                if lost or connections != self._connection.connects:
                    connections = self._connection.connects
                    self._engine.queue_all(after_loss=lost)
                metrics.CONSUMER_LAG.set(consumer.lag)
                self._laid_out.set()
            await asyncio.sleep(CHECK_EVERY if self._laid_out.is_set() else CHECK_EVERY / 4)

    async def _keep_consuming(self) -> None:
        # nats-py closes for good after some errors, such as a refused login.
        while True:
            closed = asyncio.Event()
            app = FastStream(broker := self._broker(closed), logger=None)
            try:
                await self._subscribe(broker)
                await app.start()
                self._consuming.set()
                await closed.wait()
            except Exception as error:
                log.warning("Cannot consume events from NATS at %s: %s", self._options.address, error)
            finally:
                with contextlib.suppress(Exception):
                    async with asyncio.timeout(1):
                        await app.stop()
            await asyncio.sleep(CHECK_EVERY)

    def _broker(self, closed: asyncio.Event) -> NatsBroker:
        async def on_closed() -> None:
            closed.set()

        async def on_error(error: Exception) -> None:
            """The worker's other connection logs the same trouble."""

        options, tls = self._options, self._options.tls
        return NatsBroker(
            options.urls,
            name="foliocast worker",
            security=NatsCredentials(options.creds, ssl_context=tls) if options.creds else BaseSecurity(tls),
            closed_cb=on_closed,
            error_cb=on_error,
            logger=None,
            apply_types=False,
            **options.timing(),
        )

    async def _subscribe(self, broker: NatsBroker) -> None:
        # A plain subscription to the consumer's deliveries outlives the consumer, and leaves acknowledging to us.
        names, engine, connection = self._options.names, self._engine, await broker.connect()
        subscriber = broker.subscriber(names.deliveries, queue=names.workers, decoder=_raw, no_reply=True)

        @subscriber
        async def on_event(message: Msg) -> None:
            await engine.on_event(*delivery(message), message.reply)

        subscriber.subscription = await connection.subscribe(
            names.deliveries, names.workers, Sieve(subscriber.consume).put
        )


async def _raw(message: StreamMessage[Msg]) -> Msg:
    """An event is a signal. Its body is never decoded, so junk in it does no harm."""
    return message.raw_message
