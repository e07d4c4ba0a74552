"""A durable consumer of the bucket's stream, which gives each snapshot that is written to one of the workers."""

from nats.js import api
from nats.js.errors import NotFoundError

from snapshot_store import layout
from snapshot_store.connection import NatsConnection

ACK_WAIT = 5.0
"""How soon a dead worker's snapshot goes to another."""


async def ensure_snapshot_consumer(connection: NatsConnection, job: str) -> None:
    """Create the job's consumer if it is missing. It begins with the oldest revision that the bucket still has."""
    names = connection.options.names
    stream = layout.stream_of(names.bucket)
    name = names.snapshot_consumer(job)
    with connection.guarded():
        try:
            await connection.jetstream().consumer_info(stream, name)
        except NotFoundError:
            await connection.jetstream().add_consumer(
                stream,
                durable_name=name,
                deliver_subject=names.snapshot_deliveries(job),
                deliver_group=name,
                deliver_policy=api.DeliverPolicy.ALL,
                ack_wait=ACK_WAIT,
            )
