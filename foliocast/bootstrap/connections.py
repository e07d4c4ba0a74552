"""A process's connections to NATS and to its backends, and the account services that use them."""

import time
from collections.abc import Hashable

from backends.http import HttpPool
from foliocast.bootstrap import wiring
from foliocast.bootstrap.services import Services
from foliocast.settings import AccountSettings, GroupSettings, Settings
from mcp_gateway.auth import BearerAuth
from portfolio.groups.service import AccountOrGroup
from portfolio.service import SharedResources
from schemas.errors import Failure
from schemas.times import Clock
from snapshot_store import NatsConnection, NatsStore


class Connections:
    """They last as long as the addresses in `settings` hold. `Connector` makes new ones when those change."""

    def __init__(self, settings: Settings, clock: Clock = time.time) -> None:
        self.settings = settings
        self._pool = HttpPool()
        # A frozen NATS must leave most of a call's time for the backend.
        timeout = min(1, settings.service.timeout / 6)
        self._store = NatsStore(NatsConnection(wiring.nats_options(settings), "gateway", timeout=timeout))
        self._database = wiring.database(settings)
        self._shared = SharedResources(self._store, settings.service, clock, database=self._database)
        self._services = Services(self._pool, self._shared)
        # By entry, the services that have been asked for under these settings.
        self._found: dict[Hashable, AccountOrGroup] = {}
        self._has_reloaded = False

    @property
    def nats_connected(self) -> bool:
        return self._store.connection.connected

    async def open(self) -> None:
        await self._store.open()

    def take(self, settings: Settings) -> None:
        """In place of those that it had, from which they differ only in the accounts file."""
        self.settings = settings
        self._has_reloaded = True
        self._found = {}
        self._services.keep_only(settings)

    def store_rules(self) -> None:
        """For a gateway: begin to store its accounts' rules, and go on until that is done."""
        for account in self.settings.accounts:
            # After a reload, an account that has no rules may have some to withdraw from the database.
            if account.has_credentials and (account.orders.rules.any_set or self._has_reloaded):
                self._services.of_account(account).store_rules()

    def configure(self, auth: BearerAuth) -> None:
        """For the HTTP gateway, where each request's token selects its account or group."""
        self._services.configure(auth, self.settings)

    async def close(self) -> None:
        await self._shared.drain()
        await self._store.connection.close()
        await self._pool.close()
        if self._database:
            await self._database.close()

    @property
    def own_service(self) -> AccountOrGroup:
        """For a command that is not reloaded."""
        return self.service_at(self.settings.own_scope().entry)

    def service_at(self, entry: Hashable) -> AccountOrGroup:
        """Raises `unauthorized` if a reload has removed that account or group."""
        if entry not in self._found:
            scope = self.settings.scope_of(entry)
            if scope is None:
                raise Failure("unauthorized", "This account or group is no longer in FOLIOCAST_CONFIG as it was.")
            self._found[entry] = self.service_of(scope)
        return self._found[entry]

    def service_of(self, scope: AccountSettings | GroupSettings) -> AccountOrGroup:
        """For one of the accounts or groups in `settings`."""
        return self._services.of(scope)
