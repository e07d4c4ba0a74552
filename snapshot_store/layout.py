"""The stream and the buckets: how each is configured, and creating one that is missing."""

from nats.js import api
from nats.js.errors import NotFoundError, ServiceUnavailableError

from schemas.errors import NatsUnavailable
from snapshot_store.connection import NatsConnection

EVENT_DAYS = 7
SNAPSHOT_HISTORY = 16
PRIVATE_KEY_SECONDS = 7200
"""Leases and vouchers are dropped after this long, which outlasts the longest Retry-After."""


def stream_of(bucket: str) -> str:
    return f"KV_{bucket}"


async def ensure(connection: NatsConnection, stream: str) -> api.StreamInfo:
    """Create the stream, or the bucket behind it, if it is missing. One that exists is left as it is."""
    with connection.guarded():
        jetstream = connection.client.jetstream(timeout=connection.timeout)
        try:
            return await jetstream.stream_info(stream)
        except ServiceUnavailableError:
            raise NatsUnavailable(
                f"NATS at {connection.options.address} offers no JetStream right now. "
                "If that lasts, start nats-server with `-js`, or enable JetStream for this NATS account."
            ) from None
        except NotFoundError:
            names, replicas = connection.options.names, connection.options.replicas
        if stream == names.stream:
            return await jetstream.add_stream(
                name=stream, subjects=[names.all_trades], max_age=EVENT_DAYS * 86_400, num_replicas=replicas
            )
        if stream == stream_of(names.bucket):
            await jetstream.create_key_value(bucket=names.bucket, history=SNAPSHOT_HISTORY, replicas=replicas)
        else:
            bucket = stream.removeprefix(stream_of(""))
            await jetstream.create_key_value(bucket=bucket, ttl=PRIVATE_KEY_SECONDS, replicas=replicas)
        return await jetstream.stream_info(stream)
