"""The stream and the buckets: how each is configured, and creating one that is missing."""

from nats.js import api
from nats.js.errors import NotFoundError

from snapshot_store.connection import NatsConnection, NatsOptions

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


def subject_to_write(options: NatsOptions, bucket: str, key: str) -> str:
    """Leaf nodes pass a bucket's own subjects on to no other domain, so there a write goes through the API's."""
    subject = subject_of(bucket, key)
    return f"{options.api_prefix}.{subject}" if options.domain else subject


async def ensure(connection: NatsConnection, stream: str) -> api.StreamInfo:
    """Create the stream, or the bucket behind it, if it is missing. One that exists is left as it is."""
    with connection.guarded():
        try:
            return await connection.jetstream().stream_info(stream)
        except NotFoundError:
            return await connection.jetstream().add_stream(_config(connection.options, stream))


def _config(options: NatsOptions, stream: str) -> api.StreamConfig:
    names = options.names
    if stream == names.stream:
        config = api.StreamConfig(name=stream, subjects=[names.all_trades], max_age=EVENT_DAYS * 86_400)
    elif stream == stream_of(names.bucket):
        config = _bucket_config(stream).evolve(max_msgs_per_subject=SNAPSHOT_HISTORY)
    else:
        config = _bucket_config(stream).evolve(max_age=PRIVATE_KEY_SECONDS)
    config = config.evolve(num_replicas=options.replicas)
    if options.max_bytes is None:
        return config
    # A full bucket would refuse every write for good, so it drops its oldest revisions instead. Then one message must
    # not be able to fill it, or that message would be acknowledged and dropped at once, with all the others.
    return config.evolve(
        max_bytes=options.max_bytes, discard=api.DiscardPolicy.OLD, max_msg_size=options.max_bytes // 2
    )


def _bucket_config(stream: str) -> api.StreamConfig:
    """What makes a stream a KV bucket. nats-py's `create_key_value` cannot be told to drop old revisions."""
    return api.StreamConfig(
        name=stream,
        subjects=[subject_of(stream.removeprefix(_BUCKET_PREFIX), ">")],
        max_msgs_per_subject=1,
        allow_rollup_hdrs=True,
        deny_delete=True,
        discard=api.DiscardPolicy.NEW,
    )
