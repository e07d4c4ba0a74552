"""A connection to NATS that is made in the background, never given up, and never waited for while it is down."""

import asyncio
import contextlib
import logging
import re
import ssl
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import nats.errors
import nats.js.errors
from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.aio.subscription import Subscription
from nats.js import JetStreamContext

from runtime.tasks import raise_if_cancelled
from schemas.errors import NatsUnavailable, printable
from schemas.names import Names
from snapshot_store import refusals

log = logging.getLogger(__name__)

MessageHandler = Callable[[Msg], Awaitable[None]]

CONNECT_TIMEOUT = 2.0
RECONNECT_WAIT = 0.25
FIRST_CONNECT_WAIT = 1.5


class NoResponder(NatsUnavailable):
    """Nobody listens on the subject."""


class NoAnswer(NatsUnavailable):
    """The request was sent, and timed out."""


class NotPermitted(NatsUnavailable):
    """The NATS user may not publish on the request's subject."""


def denied_subject(error: Exception) -> str | None:
    """The subject that the server says we lack a permission for, in lower case, as nats-py passes it on."""
    match = re.search(r'permissions violation for \w+ to "(.*?)"', str(error))
    return match[1] if match else None


@dataclass(frozen=True, kw_only=True)
class NatsOptions:
    """Where NATS is, how to log in, and what foliocast calls its streams and subjects there."""

    urls: tuple[str, ...] = field(repr=False)
    names: Names
    replicas: int = 1
    creds: str | None = None
    tls: ssl.SSLContext | None = None
    domain: str | None = None
    """The JetStream domain, if it is not that of the server at `urls`."""
    max_bytes: int | None = None
    """The size of each stream and bucket that is created."""

    @property
    def api_prefix(self) -> str:
        """How the subject of each request to JetStream begins."""
        return f"$JS.{self.domain}.API" if self.domain else "$JS.API"

    @property
    def address(self) -> str:
        """The URLs without their credentials."""
        return ",".join(re.sub(r"(?<=://).*@", "", url) for url in self.urls)

    def timing(self) -> dict[str, Any]:
        """nats-py's options to reconnect for ever, and to notice a frozen server within three seconds."""
        return {
            "max_reconnect_attempts": -1,
            "connect_timeout": CONNECT_TIMEOUT,
            "reconnect_time_wait": RECONNECT_WAIT,
            "ping_interval": 1,
            "max_outstanding_pings": 2,
        }


class NatsConnection:
    """One process's connection in one role, such as "worker" or "gateway"."""

    def __init__(self, options: NatsOptions, role: str, *, timeout: float = 2.0) -> None:
        """`timeout` is how long a request waits for its reply."""
        self.options = options
        self.timeout = timeout
        self._role = role
        self.client = Client()
        # Grows with each connect and reconnect, so that a caller can tell that it may have missed something.
        self.connects = 0
        # The streams that were seen to be fully created since the last connect.
        self.complete_streams: set[str] = set()
        self.last_error = "not connected yet"
        self.closed = False
        # By subject, the queue group and the handler. Each new client subscribes to them all.
        self._wanted: dict[str, tuple[str, MessageHandler]] = {}
        # By subject, the subscriptions of the newest client.
        self._subscriptions: dict[str, Subscription] = {}
        # Set once a connect has succeeded, or every server has failed one try.
        self._attempted = asyncio.Event()
        self._errors_since_connect = 0
        self._connecting: asyncio.Task[None] | None = None
        # The size of the largest body that the present client has sent.
        self._largest_sent = 0
        # The size of the last body that made the server hang up, if any has.
        self._refused_size: int | None = None
        # The subjects that `raising_if_denied` is waiting on, in lower case, and whether each has been denied.
        self._denied: dict[str, bool] = {}

    @property
    def connected(self) -> bool:
        return self.client.is_connected

    @property
    def version(self) -> tuple[int, int, int]:
        server = self.client.connected_server_version
        return server.major, server.minor, server.patch

    @property
    def max_payload(self) -> int:
        """The size from which a message is known to be too large.

        An account's or a user's limit can be below the server's. The server tells it only after the login, when nats-py
        no longer listens, so we learn of it when the server hangs up on a message.
        """
        return min(self.client.max_payload, self._refused_size or self.client.max_payload)

    def jetstream(self) -> JetStreamContext:
        """For use inside `guarded`."""
        return self.client.jetstream(prefix=self.options.api_prefix, timeout=self.timeout)

    async def open(self) -> None:
        """Return once connected, or once every server has failed one try. Trying goes on in the background."""
        self._connecting = asyncio.create_task(self._stay_connected())
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(min(FIRST_CONNECT_WAIT, 2 * self.timeout)):
                await self._attempted.wait()

    async def close(self) -> None:
        self.closed = True
        if self._connecting:
            self._connecting.cancel()
        await _close(self.client)

    async def request(
        self, subject: str, body: bytes = b"", headers: dict[str, str] | None = None, *, timeout: float | None = None
    ) -> bytes:
        with self.guarded():
            self._largest_sent = max(self._largest_sent, len(body))
            reply = await self.client.request(subject, body, timeout or self.timeout, headers=headers)
        return reply.data

    async def send(self, subject: str, body: bytes = b"") -> None:
        """Publish if connected. What is sent this way may be lost."""
        with contextlib.suppress(NatsUnavailable), self.guarded():
            self._largest_sent = max(self._largest_sent, len(body))
            await self.client.publish(subject, body)

    async def flush(self) -> None:
        """Return once the server has taken in everything sent so far."""
        with self.guarded():
            # nats-py's PING overtakes the commands in its buffer. They are sent by the time that its PONG is back.
            await self.client.flush()
            await self.client.flush()

    async def subscribe(self, subject: str, queue: str, handler: MessageHandler) -> None:
        self._wanted[subject] = queue, handler
        if self.connects and not self.client.is_closed:
            self._subscriptions[subject] = await self.client.subscribe(subject, queue, handler)
            raise_if_cancelled()

    async def unsubscribe(self, subject: str) -> None:
        """The messages that the server has already sent still reach the handler."""
        self._wanted.pop(subject, None)
        subscription = self._subscriptions.pop(subject, None)
        if subscription is None:
            return
        client = self.client
        try:
            async with asyncio.timeout(self.timeout):
                if client.is_connected:
                    await subscription.drain()
                else:
                    await subscription.unsubscribe()
        except (OSError, nats.errors.Error):
            await _close(client)  # or nats-py would renew the subscription when it reconnects. A new client will not.
        raise_if_cancelled()

    @contextlib.contextmanager
    def guarded(self) -> Iterator[None]:
        """Refuse at once while disconnected, and turn nats-py's errors into ours."""
        if not self.client.is_connected:
            raise NatsUnavailable(f"Cannot reach NATS at {self.options.address} ({self.last_error}).")
        task = asyncio.current_task()
        cancels = task.cancelling() if task else 0
        try:
            yield
        except nats.errors.NoRespondersError:
            raise NoResponder("Nobody on NATS answers this request.") from None
        except TimeoutError:
            raise NoAnswer(f"NATS at {self.options.address} did not answer in time.") from None
        except nats.js.errors.APIError as error:
            if isinstance(error, nats.js.errors.ServiceUnavailableError) and error.err_code is None:
                raise refusals.no_jetstream(self.options.address, self.options.domain) from None
            raise refusals.refused(error.err_code, error.description) from None
        except (nats.errors.Error, OSError) as error:
            raise NatsUnavailable(f"NATS failed a request ({printable(str(error))}).") from error
        finally:
            # nats-py swallows a cancel that comes with a reply or during a flush, and a loop would then never stop.
            if task and task.cancelling() > cancels:
                raise asyncio.CancelledError

    @contextlib.contextmanager
    def raising_if_denied(self, subject: str) -> Iterator[None]:
        """For a request on `subject`. If NATS denies it, that is raised as `NotPermitted` and not logged."""
        key = subject.lower()
        self._denied[key] = False
        try:
            yield
        except NoAnswer:
            if self._denied.get(key):
                raise NotPermitted(f"This NATS user may not publish on {subject}.") from None
            raise
        finally:
            self._denied.pop(key, None)

    async def _stay_connected(self) -> None:
        # nats-py reconnects by itself, but closes for good after some errors, such as a refused login.
        while not self.closed:
            try:
                await self._hold_connection()
            except Exception as error:
                await self._on_error(error)
            await asyncio.sleep(1)

    async def _hold_connection(self) -> None:
        client = Client()
        await client.connect(
            list(self.options.urls),
            name=f"foliocast {self._role}",
            inbox_prefix=self.options.names.inbox(self._role),
            user_credentials=self.options.creds,
            tls=self.options.tls,
            error_cb=self._on_error,
            reconnected_cb=self._on_connect,
            **self.options.timing(),
        )
        await self._subscribe_to_all(client)
        self.client = client
        self._largest_sent = 0
        await self._on_connect()
        # nats-py skips its `closed_cb` if it cannot send what is pending, as when the server has hung up on us.
        while not client.is_closed:
            await asyncio.sleep(RECONNECT_WAIT)
        self._note_refused_size()

    async def _subscribe_to_all(self, client: Client) -> None:
        self._subscriptions = {}
        while missing := self._wanted.keys() - self._subscriptions.keys():  # more may be wanted meanwhile
            for subject in missing:
                if subject in self._wanted:
                    self._subscriptions[subject] = await client.subscribe(subject, *self._wanted[subject])

    def _note_refused_size(self) -> None:
        if self._largest_sent and "maximum payload" in str(self.client.last_error).lower():
            self._refused_size = self._largest_sent

    async def _on_connect(self) -> None:
        if self._errors_since_connect:
            log.info("Connected to NATS at %s.", self.options.address)
        self.connects += 1
        self.complete_streams.clear()
        self._errors_since_connect = 0
        self._attempted.set()

    async def _on_error(self, error: Exception) -> None:
        if self.closed:
            return
        subject = denied_subject(error)
        if subject in self._denied:
            self._denied[subject] = True
            return
        self._note_refused_size()  # now, because nats-py is about to replace its last error with this one
        self.last_error = printable(str(error).removeprefix("nats: ") or type(error).__name__)
        log.warning("Trouble with NATS at %s: %s", self.options.address, self.last_error)
        self._errors_since_connect += 1
        if self._errors_since_connect >= len(self.options.urls):
            self._attempted.set()


async def _close(client: Client) -> None:
    with contextlib.suppress(OSError, nats.errors.Error):  # TimeoutError is an OSError
        async with asyncio.timeout(1):
            await client.close()
