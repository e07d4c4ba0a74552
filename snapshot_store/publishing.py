"""A plain publish, which no stream acknowledges, with proof that the server took it."""

from schemas.errors import NatsUnavailable
from snapshot_store.connection import NatsConnection


async def publish_confirmed(connection: NatsConnection, subject: str, body: bytes, headers: dict[str, str]) -> None:
    """Raises `NatsUnavailable` if the server may not have passed the message on to its subscribers."""
    client = connection.client
    reconnects = client.stats["reconnects"]
    earlier_error = client.last_error
    with connection.guarded():
        await client.publish(subject, body, headers=headers)
    await connection.flush()
    # A new connection can answer the flush, though the message was lost with the old one.
    if connection.client is not client or client.stats["reconnects"] != reconnects or not client.is_connected:
        raise NatsUnavailable("The connection to NATS was lost during a publish.")
    # The server reports a forbidden subject only to the connection, and does so before it answers the flush.
    # Only the last error is kept, so one about another subject may hide it.
    if client.last_error is not earlier_error:
        raise NatsUnavailable(f"NATS may have refused a message on {subject} ({connection.last_error}).")
