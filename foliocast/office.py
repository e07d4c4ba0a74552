"""A gateway's connections to NATS and to its backends, for as long as their addresses hold."""

import contextlib
import time
from collections.abc import Callable

from backends import Pool
from foliocast import wiring
from foliocast.accounts import AccountSettings
from foliocast.settings import Settings
from mcp_gateway.announcer import Announcer
from mcp_gateway.desk import Desk
from schemas.errors import NatsUnavailable
from snapshot_store import Link, Store


class Office:
    def __init__(self, settings: Settings) -> None:
        self.settings, self._pool = settings, Pool()
        # A frozen NATS must leave most of a call's time for the backend.
        link = Link(wiring.nats_options(settings), "gateway", timeout=min(1, settings.policy.timeout / 6))
        self.store = Store(link)
        self._announcer = Announcer(self.store)
        self._own: Desk | None = None

    async def open(self) -> None:
        await self.store.link.open()
        with contextlib.suppress(NatsUnavailable):
            await self.store.create()

    @property
    def own_desk(self) -> Desk:
        self._own = self._own or self.desk(self.settings.own_account())
        return self._own

    def desk(self, account: AccountSettings, admit: Callable[[], None] | None = None) -> Desk:
        backend = wiring.backend(account, self._pool)
        return Desk(backend, self.store, self._announcer, self.settings.policy, time.time, admit)

    async def close(self) -> None:
        await self._announcer.drain()
        await self.store.link.close()
        await self._pool.close()
