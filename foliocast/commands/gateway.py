"""`foliocast gateway`."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator
from typing import TYPE_CHECKING

from foliocast import __version__
from foliocast.bootstrap.connector import Connector
from foliocast.process import Address
from foliocast.settings import GroupSettings, Settings
from mcp_gateway.callers import one_scope
from mcp_gateway.server import create_server
from mcp_gateway.stdio import serve_stdio
from portfolio.deadline import Deadline
from schemas.account_kind import AccountKind

if TYPE_CHECKING:
    from portfolio.groups.service import AccountOrGroup

log = logging.getLogger(__name__)


async def on_stdio(settings: Settings, metrics: Address | None) -> None:
    settings.require_backend()
    scope = settings.own_scope()
    read_only = not scope.can_trade or settings.service.read_only
    accounts = scope.members if isinstance(scope, GroupSettings) else (scope,)
    trades_only_at_brokers = {account.login is not None for account in accounts if account.can_trade} == {True}
    async with _connector(settings, metrics) as connector:

        def account_kind() -> AccountKind:
            return "broker" if trades_only_at_brokers else connector.account_kind()

        async def find_service(deadline: Deadline) -> "AccountOrGroup":
            connections = await connector.connections(deadline)
            return connections.own_service

        caller_of = one_scope(
            find_service,
            read_only=read_only,
            has_database=settings.database_url is not None,
            account_kind=account_kind,
            timeout=settings.service.timeout,
            member_names=scope.member_names if isinstance(scope, GroupSettings) else (),
        )
        # The stack starts after the handshake is answered, so as not to compete with it.
        await serve_stdio(create_server(caller_of, version=__version__), answered=connector.prepare)


async def on_http(settings: Settings, address: Address, metrics: Address | None) -> None:
    from foliocast.process import serving
    from mcp_gateway.http import http_app

    settings.require_backend(token=False)
    settings.require_bearers()
    async with contextlib.AsyncExitStack() as stack:
        listener = stack.enter_context(serving.listen(*address))
        connector = await stack.enter_async_context(_connector(settings, metrics))
        await connector.open()

        async def authenticate(token: str, deadline: Deadline) -> "AccountOrGroup":
            connections = await connector.connections(deadline)
            return await connections.bearer_auth.authenticate(token, deadline)

        hosts = [*serving.host_names(address[0]), *settings.allowed_hosts]
        stopping = asyncio.Event()
        app = await stack.enter_async_context(
            http_app(authenticate, hosts, timeout=settings.service.timeout, version=__version__, stopping=stopping)
        )
        await stack.enter_async_context(serving.serving(app, listener))
        stack.callback(stopping.set)  # added after the listener, so that it runs before that stops
        log.info("The gateway is at %s/mcp.", serving.origin(listener))
        await asyncio.Event().wait()


@contextlib.asynccontextmanager
async def _connector(settings: Settings, metrics: Address | None) -> AsyncIterator[Connector]:
    async with contextlib.AsyncExitStack() as stack:
        connector = await stack.enter_async_context(contextlib.aclosing(Connector(settings, stores_rules=True)))
        following = asyncio.create_task(connector.follow_stack())
        stack.callback(following.cancel)
        if metrics:
            from foliocast.process.monitoring import monitored

            await stack.enter_async_context(
                monitored(metrics, ready=lambda: connector.ready, connected=lambda: connector.nats_connected)
            )
            connector.prepare()  # or /readyz would wait for the first client
        yield connector
