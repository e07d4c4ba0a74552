"""A process's connections to NATS and to its backends, and the account services that use them."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

from backends.http import HttpPool
from foliocast.bootstrap import wiring
from foliocast.settings import AccountSettings, GroupSettings, Settings
from foliocast.settings.accounts import SIMULATED
from mcp_gateway.auth import BearerAuth
from portfolio.groups.service import AccountOrGroup, GroupService
from portfolio.service import AccountService, SharedResources
from schemas.times import Clock
from snapshot_store import NatsConnection, NatsStore


class Connections:
    """They last as long as the addresses in `settings` hold. `Connector` makes new ones when those change."""

    def __init__(self, settings: Settings, clock: Clock = time.time) -> None:
        self.settings = settings
        self._clock = clock
        self._pool = HttpPool()
        # A frozen NATS must leave most of a call's time for the backend.
        timeout = min(1, settings.service.timeout / 6)
        self._store = NatsStore(NatsConnection(wiring.nats_options(settings), "gateway", timeout=timeout))
        self._database = wiring.database(settings)
        self._shared = SharedResources(self._store, settings.service, clock, database=self._database)
        # By the `id` of each account's settings. Its own token and its groups share its checks and its snapshot.
        self._services: dict[int, AccountService] = {}

    @property
    def nats_connected(self) -> bool:
        return self._store.connection.connected

    async def open(self) -> None:
        await self._store.open()

    def store_rules(self) -> None:
        """For a gateway: begin to store its accounts' rules, and go on until that is done."""
        for account in self.settings.accounts:
            has_credentials = account.platform_token or not account.speaks_platform_api
            if account.orders.rules.any_set and has_credentials:
                self._configured(account).store_rules()

    async def close(self) -> None:
        await self._shared.drain()
        await self._store.connection.close()
        await self._pool.close()
        if self._database:
            await self._database.close()

    @cached_property
    def own_service(self) -> AccountOrGroup:
        """For a gateway on stdio."""
        return self.service_of(self.settings.own_scope())

    def service_of(self, scope: AccountSettings | GroupSettings) -> AccountOrGroup:
        """For one of the accounts or groups in `settings`."""
        if isinstance(scope, AccountSettings):
            return self._configured(scope)
        members = dict(zip(scope.member_names, map(self._configured, scope.members), strict=True))
        simulated = [str(each.name) for each in scope.members if each.paper and each.paper.prices == SIMULATED]
        return GroupService(scope.name, members, simulated=simulated)

    @cached_property
    def bearer_auth(self) -> BearerAuth:
        """For the HTTP gateway, where each request's token selects its account or group."""
        accounts = self.settings.accounts
        scopes: list[AccountSettings | GroupSettings] = [*accounts, *self.settings.groups]
        configured = {scope.token: self.service_of(scope) for scope in scopes if scope.token}
        platforms = {account.url: account for account in accounts if account.speaks_platform_api}
        if len(platforms) != 1:
            # With several platforms an unknown token is not tried on any: one of them would learn another's secret.
            return BearerAuth(configured, None)
        [platform] = platforms.values()
        orders = self.settings.orders_of_other_tokens()

        def service_for_token(token: str, before_first_check: Callable[[], None]) -> AccountService:
            return self._service(
                replace(platform, token=token, name=None, paper=None, orders=orders), before_first_check
            )

        return BearerAuth(configured, service_for_token)

    def _configured(self, account: AccountSettings) -> AccountService:
        if id(account) not in self._services:
            self._services[id(account)] = self._service(account)
        return self._services[id(account)]

    def _service(
        self, account: AccountSettings, before_first_check: Callable[[], None] | None = None
    ) -> AccountService:
        backend = wiring.backend(account, self._pool, self._clock)
        trading = wiring.trading_access(account, backend)
        return AccountService(
            backend, self._shared, name=account.name, trading=trading, before_first_check=before_first_check
        )
