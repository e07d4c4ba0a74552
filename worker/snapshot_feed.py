"""Feeding the snapshots in the bucket to a job that needs the database, without ever holding up a rebuild."""

import asyncio
import itertools
import logging
from collections.abc import Awaitable, Callable
from typing import NamedTuple

import msgspec
from nats.aio.msg import Msg

from runtime.backoff import Backoff
from runtime.tasks import together
from schemas import wire
from schemas.errors import DatabaseUnavailable, NatsUnavailable
from schemas.events import EventMark
from schemas.snapshot import Snapshot
from schemas.times import UtcTime
from snapshot_store import NatsConnection, NotPermitted, delivered_event, ensure_snapshot_consumer, needed_permissions
from worker import metrics
from worker.subscriber import Subscriber

log = logging.getLogger(__name__)

BACKOFF = Backoff(first=0.25, longest=2)
CHECK_CONSUMER_EVERY = 1.0
ASK_WHEN_DENIED_AFTER = 5.0
BATCH = 50
GATHER_SECONDS = 0.05
"""The pause between batches, unless a full one is waiting. Each commit syncs the disk, so a busy feed must make few."""
MAX_WAITING_BYTES = 64 * 2**20
"""The bucket keeps only 16 revisions of an account, so while the database is away the rest wait here."""


class WrittenSnapshot(NamedTuple):
    """A snapshot, and when it was put in the bucket by the NATS server's clock."""

    snapshot: Snapshot
    written_at: UtcTime


class _Waiting(NamedTuple):
    account_id: str
    body: bytes
    ack_subject: str
    generation: tuple[int, int]


class SnapshotFeed:
    """Calls `handle` with this worker's share of all accounts' snapshots, a few at a time, in the order of arrival.

    If `handle` raises `DatabaseUnavailable`, it is called with them again. A snapshot may also come again, here or in
    another worker, and after a later one. So `handle` must be idempotent.
    """

    def __init__(
        self, connection: NatsConnection, job: str, handle: Callable[[list[WrittenSnapshot]], Awaitable[None]]
    ) -> None:
        self._connection = connection
        self._job = job
        self._handle = handle
        names = connection.options.names
        self._subscriber = Subscriber(
            connection.options, names.snapshot_deliveries(job), names.snapshot_consumer(job), self._on_message
        )
        # Those that are not yet handled, oldest first. A redelivery takes the place of its first delivery.
        self._waiting: dict[EventMark, _Waiting] = {}
        self._waiting_bytes = 0
        self._arrived = asyncio.Event()
        self._consumers_lost = 0

    async def run(self) -> None:
        """Until cancelled."""
        try:
            await together(self._subscriber.run(), self._keep_consumer(), self._keep_handling())
        finally:
            metrics.FEED_LAG.labels(self._job).set(0)  # the alerts' feed stops while none is armed

    @property
    def _generation(self) -> tuple[int, int]:
        """It changes when the consumer may be a new one, to which an old acknowledgement means another snapshot."""
        return self._connection.connects, self._consumers_lost

    async def _on_message(self, message: Msg) -> None:
        account_id, mark = delivered_event(message)
        if mark not in self._waiting:
            self._waiting_bytes += len(message.data)
        self._waiting[mark] = _Waiting(account_id, message.data, message.reply, self._generation)
        while self._waiting_bytes > MAX_WAITING_BYTES:
            self._forget(next(iter(self._waiting)))  # it comes again if the bucket still has it
        self._arrived.set()

    def _forget(self, mark: EventMark) -> None:
        waiting = self._waiting.pop(mark, None)
        if waiting is not None:
            self._waiting_bytes -= len(waiting.body)

    async def _keep_consumer(self) -> None:
        """NATS does not say when it has lost a consumer."""
        await self._subscriber.subscribed.wait()
        created = None
        last_problem = None
        while True:
            pause = CHECK_CONSUMER_EVERY
            problem = None
            try:
                consumer = await ensure_snapshot_consumer(self._connection, self._job)
            except NotPermitted as error:
                problem = str(error)
                pause = ASK_WHEN_DENIED_AFTER
            except NatsUnavailable as error:
                # The connection logs by itself that it is down.
                problem = str(error) if self._connection.connected else last_problem
            else:
                if created not in (None, consumer.created):
                    self._consumers_lost += 1
                created = consumer.created
                metrics.FEED_LAG.labels(self._job).set(max(consumer.lag, len(self._waiting)))
                if self._subscriber.denied:
                    problem = f"NATS refuses the subscription. {needed_permissions(self._connection, self._job)}"
            if problem and problem != last_problem:
                log.warning("No snapshots arrive for the %s: %s", self._job, problem)
            last_problem = problem
            await asyncio.sleep(pause)

    async def _keep_handling(self) -> None:
        failures = 0
        while True:
            if not self._waiting:
                self._arrived.clear()
                await self._arrived.wait()
            try:
                await self._handle_batch()
            except DatabaseUnavailable as error:
                if not failures:
                    log.warning("The database is needed for the %s, which will catch up. %s", self._job, error)
                failures += 1
                await asyncio.sleep(BACKOFF.pause(failures))
                continue
            if failures:
                log.info("The database is back for the %s.", self._job)
            failures = 0
            if len(self._waiting) < BATCH:
                await asyncio.sleep(GATHER_SECONDS)

    async def _handle_batch(self) -> None:
        batch = dict(itertools.islice(self._waiting.items(), BATCH))
        snapshots = await asyncio.to_thread(_decoded, batch)
        try:
            await self._handle(snapshots)
        except DatabaseUnavailable:
            raise
        except Exception:
            await self._handle_singly(snapshots)
        for mark, waiting in batch.items():
            self._forget(mark)
            if waiting.generation == self._generation:  # otherwise it comes again, if NATS still has it
                await self._connection.send(waiting.ack_subject)

    async def _handle_singly(self, snapshots: list[WrittenSnapshot]) -> None:
        """So that a snapshot which hits a bug is the only one to be passed over."""
        for written in snapshots:
            try:
                await self._handle([written])
            except DatabaseUnavailable:
                raise
            except Exception:
                account_id = written.snapshot.account.account_id
                log.exception("A snapshot hit a bug in the %s.", self._job, extra={"fields": {"account": account_id}})


def _decoded(batch: dict[EventMark, _Waiting]) -> list[WrittenSnapshot]:
    """Without what is no snapshot of its key's account, such as the mark of a deleted key."""
    snapshots = []
    for mark, waiting in batch.items():
        try:
            snapshot = wire.decode(waiting.body, Snapshot)
        except msgspec.DecodeError:
            continue
        if snapshot.account.account_id == waiting.account_id:
            snapshots.append(WrittenSnapshot(snapshot, mark.time))
    return snapshots
