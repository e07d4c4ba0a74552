"""The connection to NATS: the user's own, or one that is made in the background and never given up."""

import asyncio
import contextlib
import inspect
import logging
import re
from collections.abc import Iterator
from typing import Any

import nats.errors
from nats.aio.client import Client as NatsClient

from foliocast_client import _options, _tasks
from foliocast_client._errors import NatsUnavailable

log = logging.getLogger("foliocast_client")

# nats-py's options to reconnect for ever, and to notice a frozen server within about six seconds.
DEFAULT_OPTIONS = {
    "name": "foliocast client",
    "max_reconnect_attempts": -1,
    "reconnect_time_wait": 0.25,
    "ping_interval": 2,
    "max_outstanding_pings": 2,
}
CHECK_EVERY = 0.25
CLOSE_TIMEOUT = 1.0


class NoResponder(NatsUnavailable):
    """Nobody listens on the subject."""


class NoAnswer(NatsUnavailable):
    """The request was sent, and timed out."""


class Connection:
    """A nats-py connection that somebody else opens and closes."""

    def __init__(self, client: NatsClient) -> None:
        self.client = client

    @property
    def has_ended(self) -> bool:
        """Whether it will never work again."""
        return self.client.is_closed

    @property
    def session(self) -> tuple[NatsClient, int] | None:
        """Differs after each reconnect, and is None while there is no connection."""
        return (self.client, self.client.stats["reconnects"]) if self.client.is_connected else None

    async def open(self) -> None:
        """That is for its owner to do."""

    async def close(self) -> None:
        """That is for its owner to do."""

    def unavailable(self) -> NatsUnavailable:
        state = "closed" if self.client.is_closed else "not connected"
        return NatsUnavailable(f"The NATS connection that the client was given is {state}.")

    async def request(self, subject: str, body: bytes, timeout: float, headers: dict[str, str] | None = None) -> bytes:
        """Raises `NatsUnavailable`."""
        session = self.session
        earlier_error = self.client.last_error
        try:
            with self.guarded():
                reply = await self.client.request(subject, body, timeout, headers=headers)
        except NoAnswer:
            if self.session != session:
                raise NatsUnavailable("The connection to NATS was lost during a request.") from None
            # The server reports a forbidden subject to the connection, and the request only times out.
            error = self.client.last_error
            refusal = str(error).lower()
            forbids_request = error is not earlier_error and f'"{subject.lower()}"' in refusal
            if "permissions violation" in refusal and (forbids_request or "subscription" in refusal):
                raise NatsUnavailable(f"NATS does not allow this user that: {_described(error)}.") from None
            raise
        return reply.data

    @contextlib.contextmanager
    def guarded(self) -> Iterator[None]:
        """Refuse at once while disconnected, and turn nats-py's errors into ours."""
        if not self.client.is_connected:
            raise self.unavailable()
        try:
            with _tasks.cancellable():
                yield
        except nats.errors.NoRespondersError:
            raise NoResponder("Nobody on NATS answers this request.") from None
        except TimeoutError:
            raise NoAnswer("NATS did not answer in time.") from None
        except (nats.errors.Error, OSError) as error:
            raise NatsUnavailable(f"NATS failed a request: {_described(error)}.") from None


class OwnConnection(Connection):
    """A connection to URLs. nats-py closes for good after some errors, and then a new one takes its place."""

    def __init__(self, urls: str, options: dict[str, Any]) -> None:
        """Raises `ValueError`, or `TypeError` for an option that nats-py does not have."""
        super().__init__(NatsClient())
        self._urls = [_options.complete_url(url.strip()) for url in urls.strip(", ").split(",")]
        self._address = ", ".join(re.sub("(?<=://).*@", "", url) for url in self._urls)
        self._options = {**DEFAULT_OPTIONS, **options}
        inspect.signature(self.client.connect).bind(self._urls, **self._options)
        _options.check_credentials(options)
        _options.check_tls(self._urls, options)
        self._users_error_callback = self._options.pop("error_cb", None)
        self._task: asyncio.Task[None] | None = None
        # Set once the first connect has succeeded, or every server has failed one try.
        self._attempted = asyncio.Event()
        # How many tries have failed since `open`, and the last error of any kind.
        self._failures = 0
        self._last_error = "not connected yet"

    @property
    def has_ended(self) -> bool:
        return self._task is None or self._task.done()

    async def open(self) -> None:
        """Raises `NatsUnavailable` if the login is refused. A server that is away is tried again in the background."""
        self._attempted = asyncio.Event()
        self._failures = 0
        self._task = task = asyncio.create_task(self._stay_connected())
        task.add_done_callback(lambda _: self._attempted.set())
        try:
            await self._attempted.wait()
            if task.done():
                task.result()
            if not self.client.is_connected and "authorization" in self._last_error.lower():
                raise NatsUnavailable(f"NATS at {self._address} refused the login. Check the credentials.")
        except BaseException:
            await self.close()
            raise

    async def close(self) -> None:
        if self._task is not None:
            await _tasks.stop([self._task])
            self._task = None
        # A client that never connected, or whose server is gone, can fail to close in many ways.
        with contextlib.suppress(Exception):
            async with asyncio.timeout(CLOSE_TIMEOUT):
                await self.client.close()
        # nats-py leaves its socket open if a close fails, or if it is cancelled while it ends a try to connect.
        with contextlib.suppress(Exception):
            if self.client._transport is not None:
                self.client._transport.close()

    def unavailable(self) -> NatsUnavailable:
        return NatsUnavailable(f"Cannot reach NATS at {self._address}: {self._last_error}.")

    async def _stay_connected(self) -> None:
        while True:
            self.client = NatsClient()
            try:
                with _tasks.cancellable():
                    await self.client.connect(list(self._urls), error_cb=self._on_error, **self._options)
            except (nats.errors.Error, OSError) as error:
                await self._on_error(error)
                self._attempted.set()
            else:
                self._attempted.set()
                # nats-py skips its `closed_cb` if it cannot send what is pending, as when the server has hung up.
                while not self.client.is_closed:
                    await asyncio.sleep(CHECK_EVERY)
            await asyncio.sleep(CHECK_EVERY)

    async def _on_error(self, error: Exception) -> None:
        self._last_error = _described(error)
        log.debug("Trouble with NATS at %s: %s", self._address, self._last_error)
        self._failures += 1
        if self._failures >= len(self._urls):
            self._attempted.set()
        if self._users_error_callback is not None:
            await self._users_error_callback(error)


def _described(error: Exception | None) -> str:
    return str(error).removeprefix("nats: ") or type(error).__name__
