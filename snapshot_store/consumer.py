"""The durable consumer that the workers share, and noticing that NATS has lost something."""

import contextlib
import logging
import re
from datetime import datetime, timedelta

from nats.aio.msg import Msg
from nats.js import api
from nats.js.errors import BadRequestError, NotFoundError

from schemas.events import EventMark
from schemas.names import account_of
from schemas.times import UtcTime
from snapshot_store import layout, refusals
from snapshot_store.connection import NatsConnection

log = logging.getLogger(__name__)

ACK_WAIT = 3.0
"""How soon a dead worker's event goes to another."""
IN_PROGRESS = b"+WPI"
"""The reply to a delivery that starts its `ACK_WAIT` anew."""
IN_FLIGHT = 2_000
"""How many events may be on their way to the workers, or wait there to be handled.

It must be few enough to handle within `ACK_WAIT`. An event that waits longer is delivered again, the repeats lengthen
the wait, and a large backlog never drains.
"""
FIRST_RELEASE_LIMIT = 30_000
"""What the first release set. It is too high, and the only limit that is ever lowered."""
HELD_FOR_EACH_ACCOUNT = 3
"""Room for the events that workers hold until a snapshot covers them. Each holds at most one for an account."""

_EPOCH = UtcTime.at(0)


class DurableConsumer:
    """A push consumer: a worker receives its share by subscribing to `Names.deliveries` in `Names.workers`."""

    def __init__(self, connection: NatsConnection, accounts: int = 1) -> None:
        """`accounts` is how many this worker has."""
        self._max_unacknowledged = IN_FLIGHT + HELD_FOR_EACH_ACCOUNT * accounts
        self._connection = connection
        self._names = connection.options.names
        # When the stream, the bucket and the consumer were created, as of the last `ensure`.
        self._created: list[datetime | None] | None = None
        # The bucket's last sequence if it was empty at the last `ensure`, and otherwise 0.
        self._purged_at = 0
        # Events that were undelivered or unacknowledged at the last `ensure`.
        self.lag = 0

    def make_room_for(self, accounts: int) -> None:
        """For a worker that now has that many. The next `ensure` raises the limit, if it must."""
        self._max_unacknowledged = max(self._max_unacknowledged, IN_FLIGHT + HELD_FOR_EACH_ACCOUNT * accounts)

    async def ensure(self) -> bool:
        """Create whatever is missing. True if anything was lost since the last call, whoever made it anew."""
        stream = await layout.ensure(self._connection, self._names.stream)
        bucket = await layout.ensure(self._connection, layout.stream_of(self._names.bucket))
        consumer = await self._ensure_consumer()
        self.lag = (consumer.num_pending or 0) + (consumer.num_ack_pending or 0)

        created = [stream.created, bucket.created, consumer.created]
        made_anew = self._created is not None and self._created != created
        self._created = created

        # Keys never expire, so a bucket that was written to and is now empty has been purged.
        purged_at = 0 if bucket.state.messages else bucket.state.last_seq
        newly_purged = purged_at != 0 and purged_at != self._purged_at
        self._purged_at = purged_at
        return made_anew or newly_purged

    async def _ensure_consumer(self) -> api.ConsumerInfo:
        with self._connection.guarded():
            try:
                info: api.ConsumerInfo = await self._connection.jetstream().consumer_info(
                    self._names.stream, self._names.workers
                )
            except NotFoundError:
                return await self._create_or_update()
            # A limit is only raised, so workers with different numbers of accounts settle on the highest.
            limit = info.config.max_ack_pending or 0
            if 0 < limit < self._max_unacknowledged or limit == FIRST_RELEASE_LIMIT:
                with contextlib.suppress(BadRequestError):  # the consumer works as it is
                    return await self._create_or_update()
        return info

    async def _create_or_update(self) -> api.ConsumerInfo:
        """Ask for the limit of unacknowledged events that we want, and settle for the one that NATS allows."""
        while True:  # more than twice only if the server, the account and the stream have limits of their own
            try:
                return await self._add_consumer()
            except BadRequestError as error:
                allowed = _allowed_limit(error)
                if allowed is None or allowed >= self._max_unacknowledged:
                    raise
            log.info("NATS allows %d unacknowledged events (`max_ack_pending`). More wait in the stream.", allowed)
            self._max_unacknowledged = allowed

    async def _add_consumer(self) -> api.ConsumerInfo:
        names = self._names
        info: api.ConsumerInfo = await self._connection.jetstream().add_consumer(
            names.stream,
            durable_name=names.workers,
            deliver_subject=names.deliveries,
            deliver_group=names.workers,
            # Older events need no delivery: whoever creates the consumer then looks at every account.
            deliver_policy=api.DeliverPolicy.NEW,
            ack_wait=ACK_WAIT,
            max_ack_pending=self._max_unacknowledged,
            headers_only=True,
        )
        return info


def _allowed_limit(error: BadRequestError) -> int | None:
    """The highest `max_ack_pending`, if that is what the error is about. Only its description tells the number."""
    number = re.search("[0-9]+", error.description or "")
    if error.err_code != refusals.MAX_ACK_PENDING_TOO_HIGH or number is None:
        return None
    return int(number.group())


def delivered_event(message: Msg) -> tuple[str, EventMark]:
    """The account and the mark of a delivered event."""
    # `message.metadata` rounds the timestamp, where `NatsStore.last_event` cuts it. Half of all events would then seem
    # a microsecond newer than the snapshot that covers them. So it is read from the reply subject, in nanoseconds.
    tokens = message.reply.split(".")
    nanoseconds = int(tokens[7] if len(tokens) == 9 else tokens[9])  # the subject has a short and a long form
    time = _EPOCH + timedelta(microseconds=nanoseconds // 1000)
    return account_of(message.subject), EventMark(message.metadata.sequence.stream, time)
