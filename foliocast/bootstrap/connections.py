"""A gateway's connections to NATS and to its backends, for as long as their addresses hold."""

import time
from dataclasses import replace
from functools import cached_property

from backends.http import HttpPool
from foliocast.bootstrap import wiring
from foliocast.settings import Settings
from foliocast.settings.accounts import AccountSettings
from mcp_gateway.desk import Desk, Services
from mcp_gateway.tokens import Admit, Tokens
from snapshot_store import NatsConnection, NatsStore


class Connections:
    def __init__(self, settings: Settings) -> None:
        self.settings, self._pool = settings, HttpPool()
        # A frozen NATS must leave most of a call's time for the backend.
        connection = NatsConnection(
            wiring.nats_options(settings), "gateway", timeout=min(1, settings.service.timeout / 6)
        )
        self.store = NatsStore(connection)
        self._services = Services(self.store, settings.service, time.time)

    async def open(self) -> None:
        await self.store.open()

    @cached_property
    def own_desk(self) -> Desk:
        return self._desk(self.settings.own_account())

    @cached_property
    def tokens(self) -> Tokens:
        accounts = self.settings.accounts
        platforms = {account.url: account for account in accounts if not account.is_broker}

        def platform_desk(token: str, admit: Admit) -> Desk:
            [platform] = platforms.values()
            return self._desk(replace(platform, token=token), admit)

        configured = {account.token: self._desk(account) for account in accounts if account.token}
        # With several platforms an unknown token is not tried on any: one of them would learn another's secret.
        return Tokens(configured, platform_desk if len(platforms) == 1 else None, time.time)

    def _desk(self, account: AccountSettings, admit: Admit | None = None) -> Desk:
        return Desk(wiring.backend(account, self._pool), self._services, admit)

    async def close(self) -> None:
        await self._services.announcer.drain()
        await self.store.connection.close()
        await self._pool.close()
