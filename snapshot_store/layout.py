"""The stream and the buckets: how each is configured, and creating one that is missing."""

from nats.js import api
from nats.js.errors import NotFoundError, ServiceUnavailableError

from schemas.errors import NatsUnavailable
from snapshot_store.connection import NatsConnection

EVENT_DAYS = 7
SNAPSHOT_HISTORY = 16
PRIVATE_KEY_SECONDS = 7200
"""Leases and checked credentials are dropped after this long, which outlasts the longest Retry-After."""

_BUCKET_PREFIX = "KV_"


def stream_of(bucket: str) -> str:
    """The name of the stream that holds a KV bucket."""
    return _BUCKET_PREFIX + bucket


def subject_of(bucket: str, key: str) -> str:
    return f"$KV.{bucket}.{key}"


async def ensure(connection: NatsConnection, stream: str) -> api.StreamInfo:
    """Create the stream, or the bucket behind it, if it is missing. One that exists is left as it is."""
    with connection.guarded():
        try:
            return await connection.jetstream().stream_info(stream)
        except ServiceUnavailableError:
            raise NatsUnavailable(
                f"NATS at {connection.options.address} offers no JetStream right now. "
                "If that lasts, start nats-server with `-js`, or enable JetStream for this NATS account."
            ) from None
        except NotFoundError:
            return await _create(connection, stream)


async def _create(connection: NatsConnection, stream: str) -> api.StreamInfo:
    jetstream = connection.jetstream()
    names = connection.options.names
    replicas = connection.options.replicas
    if stream == names.stream:
        return await jetstream.add_stream(
            name=stream, subjects=[names.all_trades], max_age=EVENT_DAYS * 86_400, num_replicas=replicas
        )
    bucket = stream.removeprefix(_BUCKET_PREFIX)
    if bucket == names.bucket:
        await jetstream.create_key_value(bucket=bucket, history=SNAPSHOT_HISTORY, replicas=replicas)
    else:
        await jetstream.create_key_value(bucket=bucket, ttl=PRIVATE_KEY_SECONDS, replicas=replicas)
    return await jetstream.stream_info(stream)
