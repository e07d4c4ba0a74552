"""The client: what a service can do with foliocast's accounts over NATS."""

import contextlib
import math
import os
from collections.abc import AsyncGenerator, Mapping
from typing import Any, Self

from nats.aio.client import Client as NatsClient

from foliocast_client import _environment, _requests
from foliocast_client._alerts import AlertListener
from foliocast_client._connection import Connection, OwnConnection
from foliocast_client._names import Names, check_account_id
from foliocast_client._updates import Update
from foliocast_client._watch import Watch
from foliocast_client.structs import Snapshot


class Client:
    """Reads and watches accounts. Use it in `async with`.

    `nats` is a URL, several separated by commas, or a nats-py connection, which the client then never closes. For a
    URL, `nats_options` go to nats-py's `connect`: `user_credentials`, `tls`, `token` and so on. `timeout` is how many
    seconds a read or an announcement may take.

    Entering raises `NatsUnavailable` if the login is refused. A server that is away is tried until it is back.
    """

    def __init__(
        self,
        nats: str | NatsClient,
        *,
        namespace: str = "foliocast",
        domain: str | None = None,
        timeout: float = 15.0,
        **nats_options: Any,
    ) -> None:
        if not 0 < timeout < math.inf:
            raise ValueError(f"`timeout` is a number of seconds above 0, not {timeout!r}.")
        self._names = Names(namespace, domain or None)
        self._timeout = timeout
        self._connection = _connection(nats, nats_options)
        self._watches: set[Watch] = set()
        self._is_open = False

    @classmethod
    def from_env(cls, environ: Mapping[str, str] | None = None, **options: Any) -> Self:
        """A client with the settings that foliocast itself would take from `environ`, by default the process's.

        They are NATS_URL, NATS_CREDS, NATS_CA, NATS_CERT, NATS_KEY, FOLIOCAST_NAMESPACE and FOLIOCAST_NATS_DOMAIN.
        `options` are the constructor's, and outrank them. With a connection as `nats`, only the last two count.
        """
        return cls(**_environment.client_arguments(os.environ if environ is None else environ, options))

    async def __aenter__(self) -> Self:
        if self._is_open:
            raise RuntimeError("The client is open already.")
        await self._connection.open()
        self._is_open = True
        return self

    async def __aexit__(self, *exception: object) -> None:
        self._is_open = False
        try:
            for watch in list(self._watches):
                await watch.close()
        finally:
            await self._connection.close()

    async def read(self, account_id: str, *, max_age: float | None = None) -> Snapshot:
        """A snapshot that is fresh, and covers every event so far. With `max_age`, it is at most that many seconds old.

        It comes from a worker, never from the bucket. Raises `NoWorker`, `ReadFailed` or `NatsUnavailable`.
        """
        self._check_open()
        if max_age is not None and not 0 <= max_age < math.inf:
            raise ValueError(f"`max_age` is a number of seconds from 0, not {max_age!r}.")
        return await self._refresh(account_id, max_age)

    def watch(self, account_id: str, *, keep_warm: bool = False) -> AsyncGenerator[Update, None]:
        """The account's stored snapshot, each newer one, and a notice when the last has gone stale.

        It waits out any trouble with NATS, which it logs, and ends when the client closes. It raises `NatsUnavailable`
        only if the connection is the caller's own, and has closed.

        Snapshots are built after events. With `keep_warm`, each is also replaced before it goes stale, which costs
        requests to the account's backend.
        """
        check_account_id(account_id)
        return self._watch(account_id, keep_warm)

    def watch_all(self, *, keep_warm: bool = False) -> AsyncGenerator[Update, None]:
        """Like `watch`, for every account of the namespace, also one that comes later."""
        return self._watch(None, keep_warm)

    def alerts(self, account_id: str | None = None) -> AlertListener:
        """The account's alerts as they fire, or every account's. Enter it with `async with`, and iterate over it.

        NATS does not keep them, so one that fires while this client is not connected is missed.
        """
        self._check_open()
        return AlertListener(self._connection, self._names.alerts(account_id), lambda: self._is_open)

    async def announce(self, account_id: str, *, reason: str | None = None) -> None:
        """Say that the account has changed, once its backend has committed the change. Any later read then shows it.

        Returns when the event is stored. Raises `NatsUnavailable`. Announcing twice is harmless.
        """
        self._check_open()
        await _requests.announce(self._connection, self._names, account_id, reason, self._timeout)

    async def _refresh(self, account_id: str, max_age: float | None) -> Snapshot:
        return await _requests.refresh(self._connection, self._names, account_id, max_age, self._timeout)

    def _watch(self, account_id: str | None, keep_warm: bool) -> AsyncGenerator[Update, None]:
        self._check_open()
        refresh = self._refresh if keep_warm else None
        return self._updates(Watch(self._connection, self._names, account_id, refresh))

    async def _updates(self, watch: Watch) -> AsyncGenerator[Update, None]:
        if not self._is_open:
            return
        self._watches.add(watch)
        try:
            async with contextlib.aclosing(watch.updates()) as updates:
                async for update in updates:
                    yield update
        finally:
            await watch.close()
            self._watches.discard(watch)

    def _check_open(self) -> None:
        if not self._is_open:
            raise RuntimeError("The client is not open. Use it inside `async with`.")


def _connection(nats: str | NatsClient, options: dict[str, Any]) -> Connection:
    if isinstance(nats, str):
        return OwnConnection(nats, options)
    if not isinstance(nats, NatsClient):
        raise TypeError(f"`nats` is a URL or a nats-py connection, not {type(nats).__name__}.")
    if options:
        raise TypeError(f"A connection that is made already takes no options: {', '.join(options)}.")
    return Connection(nats)
