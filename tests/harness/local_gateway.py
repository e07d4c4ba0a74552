"""`foliocast gateway` in the test's own process, which spares it the two seconds that a new one takes to load."""

import asyncio
import contextlib
from unittest import mock

from mcp import Client

from foliocast.commands.gateway import on_stdio
from foliocast.settings import read_settings
from mcp_gateway import stdio
from tests.harness.agent import Agent


@contextlib.asynccontextmanager
async def local_agent(environ):
    """Like `stdio_agent`, for a test that is not about the gateway's pipes, log, signals, metrics or exit.

    An embedded stack counts it as a client until the tests end, so that stack never stops by itself.
    """
    servers = asyncio.Queue()

    async def serve_without_pipes(server, answered):
        answered()
        servers.put_nowait(server)
        await asyncio.Event().wait()

    async with asyncio.TaskGroup() as tasks:
        with mock.patch.object(stdio, "serve_stdio", serve_without_pipes):
            gateway = tasks.create_task(on_stdio(read_settings(environ), None))
            server = await servers.get()
        async with Client(server) as client:
            yield Agent(client)
        gateway.cancel()
