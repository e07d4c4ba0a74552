"""Receiving a share of a durable consumer's messages, through a FastStream subscriber."""

import asyncio
import contextlib
import logging
from collections.abc import Awaitable, Callable

from faststream import AckPolicy, FastStream
from faststream.message import StreamMessage
from faststream.nats import NatsBroker
from faststream.nats.security import NatsCredentials
from faststream.security import BaseSecurity
from nats.aio.msg import Msg

from runtime.tasks import raise_if_cancelled
from snapshot_store import NatsOptions, denied_subject

log = logging.getLogger(__name__)

RESTART_AFTER = 1.0
RESTART_WHEN_DENIED_AFTER = 5.0
YIELD_EVERY = 100
"""Handling a message never waits, so during a backlog reads and rebuilds run only when the handler yields."""


class Subscriber:
    """Hands each message to `on_message`, which acknowledges it. It has a connection of its own."""

    def __init__(
        self, options: NatsOptions, subject: str, queue: str, on_message: Callable[[Msg], Awaitable[None]]
    ) -> None:
        self._options = options
        self._subject = subject
        self._queue = queue
        self._on_message = on_message
        self._handled = 0
        self.subscribed = asyncio.Event()
        self.denied = False
        """Whether NATS has refused the subscription since the last message."""

    async def run(self) -> None:
        """Consume until cancelled."""
        # nats-py reconnects by itself, but closes for good after some errors, such as a refused login.
        while True:
            closed = asyncio.Event()
            broker = self._broker(closed)
            app = FastStream(broker, logger=None)
            client = None
            try:
                client = await broker.connect()
                await app.start()
                raise_if_cancelled()
                self.subscribed.set()
                await closed.wait()
            except Exception as error:
                log.warning("Cannot consume from NATS at %s: %s", self._options.address, error)
            finally:
                await _briefly(app.stop())
                if client is not None:  # FastStream drains it, which fails while it is reconnecting or NATS is frozen
                    await _briefly(client.close())
            raise_if_cancelled()
            await asyncio.sleep(RESTART_AFTER)

    def _broker(self, closed: asyncio.Event) -> NatsBroker:
        async def on_closed() -> None:
            closed.set()

        async def on_error(error: Exception) -> None:
            # The worker's other connection logs any other trouble.
            if denied_subject(error) == self._subject.lower():
                self.denied = True
                # The subscription stays void even if the permission is then given, so it is made anew.
                asyncio.get_running_loop().call_later(RESTART_WHEN_DENIED_AFTER, closed.set)

        broker = NatsBroker(
            self._options.urls,
            name="foliocast worker",
            security=self._security(),
            closed_cb=on_closed,
            error_cb=on_error,
            logger=None,
            apply_types=False,
            **self._options.timing(),
        )

        # The subject is the durable consumer's delivery subject, not the stream. So the subscription outlives the
        # consumer, which NATS may lose and the worker then creates again.
        @broker.subscriber(
            self._subject,
            queue=self._queue,
            ack_policy=AckPolicy.MANUAL,
            decoder=_undecoded,
            no_reply=True,
        )
        async def on_message(message: Msg) -> None:
            self.denied = False
            try:
                await self._on_message(message)
            except Exception:  # FastStream would drop it in silence, since its own logger is off
                log.exception("A message from NATS could not be handled.")
            self._handled += 1
            if self._handled % YIELD_EVERY == 0:
                await asyncio.sleep(0)

        return broker

    def _security(self) -> BaseSecurity:
        if self._options.creds:
            return NatsCredentials(self._options.creds, ssl_context=self._options.tls)
        return BaseSecurity(self._options.tls)


async def _briefly(clean_up: Awaitable[None]) -> None:
    with contextlib.suppress(Exception):
        async with asyncio.timeout(1):
            await clean_up


async def _undecoded(message: StreamMessage[Msg]) -> Msg:
    """FastStream would decode the body as JSON. An event's may be junk, and a snapshot's has exact decimals."""
    return message.raw_message
