"""`OrderGate`: the one way from a caller to a backend's orders, where there is a database."""

import asyncio
import contextlib
from functools import partial
from typing import TYPE_CHECKING

from backends.fanout import bugs_as_failures
from backends.origin import stored_backend
from backends.protocol import Backend
from portfolio.deadline import Deadline
from portfolio.orders import cancelling, confirming, planning, steps
from portfolio.orders.call import GateCall
from portfolio.orders.facts import FactReader
from portfolio.orders.oversight import Oversight
from portfolio.orders.records import OrderRecords
from portfolio.orders.venues import BrokerVenue, PlatformVenue
from portfolio.results import TradeResult
from portfolio.trading_access import TradingAccess
from schemas.account_ref import AccountRef
from schemas.errors import Failure
from schemas.orders import Order
from schemas.rules.gate.answers import REPEAT_THE_CALL

if TYPE_CHECKING:
    from portfolio.service import AccountService, SharedResources

BY_SETTINGS = "a gateway's settings"


class OrderGate:
    """Implements `Trader` for one account."""

    def __init__(
        self, service: "AccountService", backend: Backend, access: TradingAccess, shared: "SharedResources"
    ) -> None:
        self._service = service
        self._backend = backend
        self._access = access
        self._shared = shared
        self._facts = FactReader(service, backend, shared.clocks.wall)
        self._venue = _venue_of(access)
        # A platform's rows are kept under an id that it gives when it is first asked for the account.
        self._knows_backend = isinstance(self._venue, BrokerVenue)

    async def plan(self, account_id: str, order: Order, by: str, deadline: Deadline) -> TradeResult:
        return await planning.plan(await self._begin(account_id, by, deadline), self._venue, order)

    async def confirm(self, account_id: str, trade_id: str, by: str, deadline: Deadline) -> TradeResult:
        return await confirming.confirm(await self._begin(account_id, by, deadline), self._venue, trade_id)

    async def cancel(self, account_id: str, trade_id: str, by: str, deadline: Deadline) -> TradeResult:
        with contextlib.suppress(Failure):  # the platform knows its own ids, so a cancel can go on
            await self._identify(deadline.halved())
        return await cancelling.cancel(self._call(account_id, by, deadline), self._venue, trade_id)

    async def store_rules(self, deadline: Deadline) -> None:
        """So that they bind the other gateways from now on, and not only from this one's first order."""
        await self._begin(await self._service.token_check.account_id(deadline), BY_SETTINGS, deadline)

    async def account(self, deadline: Deadline) -> AccountRef:
        """As the database knows it."""
        account_id = await self._service.token_check.account_id(deadline)
        await self._identify(deadline)
        return self._account(account_id)

    def oversight(self, by: str) -> Oversight:
        return Oversight(self._service.require_database(), by, self._shared.clocks.wall)

    async def _begin(self, account_id: str, by: str, deadline: Deadline) -> GateCall:
        await self._identify(deadline)
        account = self._account(account_id)
        own = self._access.own_rules
        if self._access.stores_rules and own.is_due(account):
            await self._call(account_id, BY_SETTINGS, deadline).write(partial(steps.store_rules, own=own))
            own.stored_for = account
        return self._call(account_id, by, deadline)

    def _call(self, account_id: str, by: str, deadline: Deadline) -> GateCall:
        shared = self._shared
        database = self._service.require_database()
        records = OrderRecords(
            database, self._account(account_id), by, shared.clocks.wall, self._access.own_rules.rules
        )
        return GateCall(records=records, facts=self._facts, shared=shared, name=self._service.name, deadline=deadline)

    def _account(self, account_id: str) -> AccountRef:
        return AccountRef(stored_backend(self._backend.server), account_id)

    async def _identify(self, deadline: Deadline) -> None:
        if self._knows_backend:
            return
        try:
            async with asyncio.timeout(deadline.left()):
                with bugs_as_failures():
                    await self._backend.identify()
        except TimeoutError:
            raise Failure("backend_unavailable", f"The backend did not answer in time. {REPEAT_THE_CALL}") from None
        self._knows_backend = True


def _venue_of(access: TradingAccess) -> PlatformVenue | BrokerVenue:
    if access.broker is not None:
        return BrokerVenue(access.broker)
    assert access.platform is not None
    return PlatformVenue(access.platform)
