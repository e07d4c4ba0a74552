"""Listening for alerts that fire."""

import asyncio
import contextlib
import logging
from collections import deque
from collections.abc import Callable
from typing import Self

import nats.errors
from nats.aio.client import Client as NatsClient
from nats.aio.msg import Msg
from nats.aio.subscription import Subscription

from foliocast_client import _tasks
from foliocast_client._connection import CHECK_EVERY, Connection
from foliocast_client._errors import NatsUnavailable
from foliocast_client.structs import AlertEvent

log = logging.getLogger("foliocast_client")

REMEMBERED_IDS = 10_000


class AlertListener:
    """The alerts that fire inside its `async with`, each once. `Client.alerts` makes one."""

    def __init__(self, connection: Connection, subject: str, is_client_open: Callable[[], bool]) -> None:
        self._connection = connection
        self._subject = subject
        self._is_client_open = is_client_open
        self._events: asyncio.Queue[AlertEvent | None] = asyncio.Queue()
        self._seen: deque[str] = deque(maxlen=REMEMBERED_IDS)
        self._subscription: Subscription | None = None
        self._following: asyncio.Task[None] | None = None

    async def __aenter__(self) -> Self:
        """Returns once the server knows of the subscription. Raises `NatsUnavailable`."""
        client = await self._subscribe()
        self._following = asyncio.create_task(self._follow(client))
        self._following.add_done_callback(lambda _: self._events.put_nowait(None))
        return self

    async def __aexit__(self, *exception: object) -> None:
        if self._following is not None:
            await _tasks.stop([self._following])
        await self._unsubscribe()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> AlertEvent:
        """It ends when the client closes. Raises `NatsUnavailable` if the caller's own connection has."""
        if self._following is None:
            raise RuntimeError("Use `alerts` inside `async with`, which is when it begins to listen.")
        event = await self._events.get()
        if event is not None:
            return event
        self._events.put_nowait(None)
        if self._is_client_open() and self._connection.has_ended:
            raise self._connection.unavailable()
        raise StopAsyncIteration

    async def _follow(self, client: NatsClient) -> None:
        """nats-py subscribes again after a reconnect, but a connection that it has given up on is replaced."""
        while self._is_client_open() and not self._connection.has_ended:
            if self._connection.client is not client:
                with contextlib.suppress(NatsUnavailable):
                    client = await self._subscribe()
            await asyncio.sleep(CHECK_EVERY)

    async def _subscribe(self) -> NatsClient:
        client = self._connection.client
        earlier_error = client.last_error
        try:
            with self._connection.guarded():
                self._subscription = await client.subscribe(self._subject, cb=self._on_message)
                # nats-py's first PING can overtake the subscription.
                await client.flush()
                await client.flush()
            error = client.last_error
            if error is not earlier_error and f'subscription to "{self._subject.lower()}"' in str(error).lower():
                raise NatsUnavailable(f"NATS does not allow this user to subscribe to {self._subject}.")
        except BaseException:
            await self._unsubscribe()
            raise
        return client

    async def _unsubscribe(self) -> None:
        if self._subscription is not None:
            with contextlib.suppress(nats.errors.Error, OSError):
                await self._subscription.unsubscribe()
            self._subscription = None

    async def _on_message(self, message: Msg) -> None:
        try:
            event = AlertEvent.from_json(message.data)
        except ValueError as error:
            log.warning("A message on %s is not an alert's event: %s", message.subject, error)
            return
        if event.type == "alert.fired" and event.id not in self._seen:
            self._seen.append(event.id)
            self._events.put_nowait(event)
