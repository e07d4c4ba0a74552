"""The stream and the buckets: how each is configured, and creating one that is missing."""

import asyncio
import contextlib

from nats.js import api
from nats.js.errors import APIError, NotFoundError

from schemas.errors import NatsUnavailable
from snapshot_store import refusals
from snapshot_store.connection import NatsConnection, NatsOptions

EVENT_DAYS = 7
SNAPSHOT_HISTORY = 16
PRIVATE_KEY_SECONDS = 7200
"""Leases and checked credentials are dropped after this long, which outlasts the longest Retry-After."""

_BUCKET_PREFIX = "KV_"
_ASK_AGAIN_AFTER = 0.005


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
    loop = asyncio.get_running_loop()
    deadline = loop.time() + connection.timeout
    info = await _find_or_create(connection, stream)
    while _is_being_created(info):
        if loop.time() > deadline:
            raise NatsUnavailable(f"NATS is still creating the stream {stream}.")
        await asyncio.sleep(_ASK_AGAIN_AFTER)
        info = await _find_or_create(connection, stream)
    connection.complete_streams.add(stream)
    return info


async def ensure_safe_to_read(connection: NatsConnection, stream: str) -> None:
    """See the stream complete before the connection's first read of it.

    nats-server 2.9.10 crashes if it is asked for a message of a stream that another client is still creating.
    """
    if stream in connection.complete_streams:
        return
    # A gateway's permissions let it read this bucket, but not ask about it.
    if stream != stream_of(connection.options.names.tokens):
        await ensure(connection, stream)


def _is_being_created(info: api.StreamInfo) -> bool:
    """Until a stream has its storage, an old server gives Go's zero time as that of its creation."""
    return info.created is not None and info.created.year == 1


async def _find_or_create(connection: NatsConnection, stream: str) -> api.StreamInfo:
    with connection.guarded():
        jetstream = connection.jetstream()
        with contextlib.suppress(NotFoundError):
            return await jetstream.stream_info(stream)
        try:
            return await jetstream.add_stream(_config(connection.options, stream))
        except APIError as error:
            # If two clients create it at once, an old server can tell one that it overlaps with the other's.
            if error.err_code == refusals.SUBJECTS_OVERLAP:
                with contextlib.suppress(NotFoundError):
                    return await jetstream.stream_info(stream)
            raise


def _config(options: NatsOptions, stream: str) -> api.StreamConfig:
    names = options.names
    if stream == names.stream:
        config = api.StreamConfig(name=stream, subjects=[names.all_trades], max_age=EVENT_DAYS * 86_400)
    elif stream == stream_of(names.bucket):
        config = _bucket_config(stream).evolve(max_msgs_per_subject=SNAPSHOT_HISTORY)
    elif stream == stream_of(names.plans):
        config = _bucket_config(stream)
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
