"""All knowledge of NATS: the connection, the stream of events, the buckets and the refresh subject.

Every way in which NATS can fail leaves this package as `NatsUnavailable`.
"""

from snapshot_store.connection import NatsConnection, NatsOptions, NotPermitted, denied_subject
from snapshot_store.consumer import IN_PROGRESS, DurableConsumer, delivered_event
from snapshot_store.nats_store import NatsStore
from snapshot_store.protocol import RefreshHandler, SnapshotTooLarge, Store, Stored
from snapshot_store.snapshot_consumer import ensure_snapshot_consumer, needed_permissions

__all__ = [
    "IN_PROGRESS",
    "DurableConsumer",
    "NatsConnection",
    "NatsOptions",
    "NatsStore",
    "NotPermitted",
    "RefreshHandler",
    "SnapshotTooLarge",
    "Store",
    "Stored",
    "delivered_event",
    "denied_subject",
    "ensure_snapshot_consumer",
    "needed_permissions",
]
