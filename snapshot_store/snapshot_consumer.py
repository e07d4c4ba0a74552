"""A durable consumer of the bucket's stream, which gives each snapshot that is written to one of the workers."""

import contextlib
from datetime import datetime
from typing import NamedTuple

from nats.js import api
from nats.js.errors import NotFoundError

from snapshot_store import layout
from snapshot_store.connection import NatsConnection, NotPermitted

ACK_WAIT = 5.0
"""How soon a dead worker's snapshot goes to another."""


class ConsumerState(NamedTuple):
    created: datetime | None
    lag: int
    """Snapshots that are undelivered or unacknowledged."""


async def ensure_snapshot_consumer(connection: NatsConnection, job: str) -> ConsumerState:
    """Create the job's consumer if it is missing. It begins with the oldest revision that the bucket still has."""
    stream = layout.stream_of(connection.options.names.bucket)
    await layout.ensure_safe_to_read(connection, stream)
    try:
        info = await _find_or_create(connection, stream, job)
    except NotPermitted as error:
        raise NotPermitted(f"{error} {needed_permissions(connection, job)}") from None
    return ConsumerState(info.created, (info.num_pending or 0) + (info.num_ack_pending or 0))


def needed_permissions(connection: NatsConnection, job: str) -> str:
    options = connection.options
    consumer = f"{layout.stream_of(options.names.bucket)}.{options.names.snapshot_consumer(job)}"
    return (
        f"A worker with a database must be allowed to publish on {options.api_prefix}.CONSUMER.INFO.{consumer}, "
        f"{options.api_prefix}.CONSUMER.DURABLE.CREATE.{consumer} and $JS.ACK.{consumer}.>, and to subscribe to "
        f"{options.names.snapshot_deliveries(job)}. examples/cluster/users.conf has all that it needs."
    )


async def _find_or_create(connection: NatsConnection, stream: str, job: str) -> api.ConsumerInfo:
    names = connection.options.names
    name = names.snapshot_consumer(job)
    prefix = f"{connection.options.api_prefix}.CONSUMER"
    info: api.ConsumerInfo
    with (
        connection.raising_if_denied(f"{prefix}.INFO.{stream}.{name}"),
        connection.guarded(),
        contextlib.suppress(NotFoundError),
    ):
        info = await connection.jetstream().consumer_info(stream, name)
        return info
    with connection.raising_if_denied(f"{prefix}.DURABLE.CREATE.{stream}.{name}"), connection.guarded():
        info = await connection.jetstream().add_consumer(
            stream,
            durable_name=name,
            deliver_subject=names.snapshot_deliveries(job),
            deliver_group=name,
            deliver_policy=api.DeliverPolicy.ALL,
            ack_wait=ACK_WAIT,
        )
    return info
