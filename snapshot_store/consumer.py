"""The durable consumer that the workers share, and noticing that NATS has lost something."""

from datetime import datetime, timedelta

from nats.aio.msg import Msg
from nats.js import api
from nats.js.errors import NotFoundError

from schemas.events import EventMark
from schemas.names import account_of
from schemas.times import UtcTime
from snapshot_store import layout
from snapshot_store.connection import NatsConnection

ACK_WAIT = 3.0
"""How soon a dead worker's event goes to another."""
WINDOW = 30_000
"""Unacknowledged events. Each worker holds at most one for each account, and the rest are in flight."""

_EPOCH = UtcTime.at(0)


class DurableConsumer:
    """A push consumer: a worker receives its share by subscribing to `Names.deliveries` in `Names.workers`."""

    def __init__(self, connection: NatsConnection) -> None:
        self._connection, self._names = connection, connection.options.names
        self._created: list[datetime | None] | None = None
        self._emptied_at = 0
        self.lag = 0
        """Events that were undelivered or unacknowledged at the last `ensure`."""

    async def ensure(self) -> bool:
        """Create whatever is missing. True if anything was lost since the last call, whoever made it anew."""
        stream = await layout.ensure(self._connection, self._names.stream)
        bucket = await layout.ensure(self._connection, layout.stream_of(self._names.bucket))
        consumer = await self._ensure_consumer()
        created = [stream.created, bucket.created, consumer.created]
        # Keys never expire, so a bucket that was written to and is empty has been purged.
        emptied_at = 0 if bucket.state.messages else bucket.state.last_seq
        lost = self._created not in (None, created) or emptied_at not in (0, self._emptied_at)
        self._created, self._emptied_at = created, emptied_at
        self.lag = (consumer.num_pending or 0) + (consumer.num_ack_pending or 0)
        return lost

    async def _ensure_consumer(self) -> api.ConsumerInfo:
        names = self._names
        with self._connection.guarded():
            jetstream = self._connection.client.jetstream(timeout=self._connection.timeout)
            try:
                info: api.ConsumerInfo = await jetstream.consumer_info(names.stream, names.workers)
            except NotFoundError:
                info = await jetstream.add_consumer(
                    names.stream,
                    durable_name=names.workers,
                    deliver_subject=names.deliveries,
                    deliver_group=names.workers,
                    # Older events need no delivery: whoever creates the consumer then looks at every account.
                    deliver_policy=api.DeliverPolicy.NEW,
                    ack_wait=ACK_WAIT,
                    max_ack_pending=WINDOW,
                    headers_only=True,
                )
        return info


def delivery(message: Msg) -> tuple[str, EventMark]:
    """The account and the mark of a delivered event."""
    # `message.metadata` rounds the timestamp where the stream's own is cut, which would leave half uncovered.
    time = _EPOCH + timedelta(microseconds=stored_at(message) // 1000)
    return account_of(message.subject), EventMark(message.metadata.sequence.stream, time)


def stored_at(message: Msg) -> int:
    """A delivered event's timestamp in nanoseconds, from its reply subject, which has a short and a long form."""
    tokens = message.reply.split(".")
    return int(tokens[7 if len(tokens) == 9 else 9])
