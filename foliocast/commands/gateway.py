"""`foliocast gateway`."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Callable
from typing import TYPE_CHECKING

from foliocast import __version__
from foliocast.bootstrap.connector import Connector
from foliocast.process import Address
from foliocast.settings import Settings
from portfolio.deadline import Deadline

if TYPE_CHECKING:
    from foliocast.bootstrap.connections import Connections
    from mcp_gateway.grants import Grant
    from mcp_gateway.oauth import OAuthTokens
    from portfolio.groups.service import AccountOrGroup

log = logging.getLogger(__name__)


async def on_stdio(settings: Settings, metrics: Address | None) -> None:
    settings.require_backend()
    entry = settings.own_entry()
    async with _connector(settings, metrics, lambda connections: connections.store_rules()) as connector:
        # The MCP SDK takes most of a second to import, in which the stack starts on another core.
        connector.stack.start_early()
        from foliocast.bootstrap.stdio_outline import StdioOutline
        from mcp_gateway.callers import one_scope
        from mcp_gateway.server import create_server
        from mcp_gateway.stdio import serve_stdio

        async def find_service(deadline: Deadline) -> "AccountOrGroup":
            return (await connector.connections(deadline)).service_at(entry)

        outline = StdioOutline(connector, entry)
        caller_of = one_scope(
            find_service, outline.now, timeout=settings.service.timeout, reloads=lambda: connector.reloads
        )
        # The connections are opened after the handshake is answered, so as not to compete with it.
        await serve_stdio(create_server(caller_of, version=__version__), answered=connector.prepare)


async def on_http(settings: Settings, address: Address, metrics: Address | None) -> None:
    from foliocast.process import serving
    from mcp_gateway.auth import BearerAuth
    from mcp_gateway.http import http_app

    settings.require_backend(token=False)
    settings.require_bearers()
    async with contextlib.AsyncExitStack() as stack:
        listener = stack.enter_context(serving.listen(*address))
        oauth = await stack.enter_async_context(_oauth(settings))
        auth = BearerAuth(oauth)

        def on_settings(connections: "Connections") -> None:
            connections.configure(auth)
            connections.store_rules()

        connector = await stack.enter_async_context(_connector(settings, metrics, on_settings, over_http=True))
        await connector.open()

        async def authenticate(token: str, deadline: Deadline) -> "Grant":
            await connector.connections(deadline)
            return await auth.authenticate(token, deadline)

        hosts = [*serving.host_names(address[0]), *settings.allowed_hosts]
        stopping = asyncio.Event()
        app = await stack.enter_async_context(
            http_app(
                authenticate,
                hosts,
                timeout=settings.service.timeout,
                version=__version__,
                stopping=stopping,
                reloads=lambda: connector.reloads,
                oauth=oauth,
            )
        )
        await stack.enter_async_context(serving.serving(app, listener))
        stack.callback(stopping.set)  # added after the listener, so that it runs before that stops
        log.info("The gateway is at %s/mcp.", serving.origin(listener))
        await asyncio.Event().wait()


@contextlib.asynccontextmanager
async def _oauth(settings: Settings) -> AsyncIterator["OAuthTokens | None"]:
    from backends.http import HttpPool
    from mcp_gateway.issuer_keys import IssuerKeys
    from mcp_gateway.oauth import OAuthTokens

    if settings.oauth is None:
        if any(scope.bearers.subjects for scope in settings.scopes):
            log.warning("FOLIOCAST_CONFIG has `subjects`, which reach nothing without FOLIOCAST_OAUTH_ISSUER.")
        yield None
        return
    pool = HttpPool()
    try:
        with contextlib.closing(IssuerKeys(settings.oauth.issuer, pool)) as keys:
            yield OAuthTokens(keys, settings.oauth.base_url)
    finally:
        await pool.close()


@contextlib.asynccontextmanager
async def _connector(
    settings: Settings,
    metrics: Address | None,
    on_settings: Callable[["Connections"], None],
    *,
    over_http: bool = False,
) -> AsyncIterator[Connector]:
    async with contextlib.AsyncExitStack() as stack:
        connector = await stack.enter_async_context(contextlib.aclosing(Connector(settings, on_settings=on_settings)))
        following = asyncio.create_task(connector.follow_stack())
        stack.callback(following.cancel)
        if settings.files:
            from foliocast.settings.reloading import SettingsWatcher  # only now, since it loads the metrics

            watcher = SettingsWatcher(lambda: connector.settings, connector.take, over_http=over_http)
            watcher.reload_on_sighup()
            stack.callback(asyncio.create_task(watcher.run()).cancel)
        if metrics:
            from foliocast.process.monitoring import monitored

            await stack.enter_async_context(
                monitored(metrics, ready=lambda: connector.ready, connected=lambda: connector.nats_connected)
            )
            connector.prepare()  # or /readyz would wait for the first client
        yield connector
