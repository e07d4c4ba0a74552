"""All knowledge of NATS: the connection, the stream of events, the buckets and the refresh subject.

Every way in which NATS can fail leaves this package as `NatsUnavailable`.
"""

from snapshot_store.consumer import Consumer, delivery, stored_at
from snapshot_store.link import Link, NatsOptions
from snapshot_store.store import Store, Stored, TooLarge

__all__ = ["Consumer", "Link", "NatsOptions", "Store", "Stored", "TooLarge", "delivery", "stored_at"]
