"""Receiving trade events."""

from collections.abc import Awaitable, Callable

from nats.aio.msg import Msg

from snapshot_store import NatsOptions, delivered_event
from worker.acks import Delivery
from worker.subscriber import Subscriber


class EventConsumer(Subscriber):
    """Hands this worker's share of the events to `on_event`, which acknowledges them. No body is ever decoded."""

    def __init__(self, options: NatsOptions, on_event: Callable[[Delivery], Awaitable[None]]) -> None:
        async def on_message(message: Msg) -> None:
            account_id, event = delivered_event(message)
            await on_event(Delivery(account_id, event, ack_subject=message.reply))

        super().__init__(options, options.names.deliveries, options.names.workers, on_message)
