"""`foliocast gateway`."""

import asyncio
import contextlib
import logging
import time
from collections.abc import AsyncIterator
from dataclasses import replace
from typing import TYPE_CHECKING

from foliocast import __version__
from foliocast.bootstrap.connector import Connector
from foliocast.settings import Settings
from mcp_gateway.server import create_server
from mcp_gateway.stdio import serve_stdio
from mcp_gateway.visits import OneAccount
from portfolio.deadline import Deadline

if TYPE_CHECKING:
    from mcp_gateway.desk import Desk

log = logging.getLogger(__name__)

Address = tuple[str, int]


@contextlib.asynccontextmanager
async def _connector(settings: Settings, metrics: Address | None) -> AsyncIterator[Connector]:
    async with contextlib.AsyncExitStack() as stack:
        connector = await stack.enter_async_context(contextlib.aclosing(Connector(settings)))
        if metrics:
            from foliocast.process.monitoring import monitored

            await stack.enter_async_context(
                monitored(metrics, ready=lambda: connector.ready, connected=lambda: connector.connected)
            )
            connector.prepare()
        yield connector


async def on_stdio(settings: Settings, metrics: Address | None) -> None:
    settings.require_backend()
    policy = replace(settings.service, read_only=settings.own_account().is_broker or settings.service.read_only)

    async def find_desk(call: Deadline) -> "Desk":
        return (await connector.connections(call)).own_desk

    async with _connector(settings, metrics) as connector:
        # The stack starts after the handshake is answered, so as not to compete with it.
        await serve_stdio(
            create_server(OneAccount(find_desk, policy, time.time), version=__version__), connector.prepare
        )


async def on_http(settings: Settings, address: Address, metrics: Address | None) -> None:
    from foliocast.process import serving
    from mcp_gateway.http import http_app

    settings.require_backend(token=False)
    settings.require_bearers()

    async def authenticate(token: str, call: Deadline) -> "Desk":
        return await (await connector.connections(call)).tokens.desk(token, call)

    async with contextlib.AsyncExitStack() as stack:
        listener = stack.enter_context(serving.listen(*address))
        connector = await stack.enter_async_context(_connector(settings, metrics))
        await connector.open()
        own = [] if address[0] in ("0.0.0.0", "::") else [f"[{address[0]}]" if ":" in address[0] else address[0]]
        app = http_app(authenticate, [*own, *settings.allowed_hosts], settings.service, time.time, version=__version__)
        await stack.enter_async_context(serving.serving(await stack.enter_async_context(app), listener))
        log.info("The gateway is at %s/mcp.", serving.origin(listener))
        await asyncio.Event().wait()
