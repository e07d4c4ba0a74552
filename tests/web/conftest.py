"""The tests that use Chromium share one, and so run in one event loop."""

import contextlib

import pytest
import pytest_asyncio

from foliocast.settings.database_url import sqlite_url
from tests.harness.browser import running_chromium
from tests.harness.browser_programs import NO_CHROMIUM, chromium_program
from tests.harness.platform import Platform
from tests.harness.processes import NatsServer
from tests.harness.rig import Rig


@pytest_asyncio.fixture(scope="session", loop_scope="session")
async def browser():
    if not chromium_program():
        pytest.skip(NO_CHROMIUM)
    async with running_chromium() as browser:
        yield browser


@pytest_asyncio.fixture(loop_scope="session")
async def site(tmp_path):
    """A `Rig` with a database, in the browser's event loop. An order of over $5,000 waits for approval."""
    async with contextlib.AsyncExitStack() as stack:
        server = await NatsServer(tmp_path / "nats").up()
        stack.callback(server.kill)
        platform = Platform(tmp_path)
        stack.callback(platform.db.close)
        await stack.enter_async_context(platform.running())
        rig = Rig(tmp_path, server, platform, stack)
        rig.variables |= {
            "FOLIOCAST_DATABASE_URL": sqlite_url(tmp_path / "foliocast.db"),
            "FOLIOCAST_APPROVE_OVER": 5000,
            "FOLIOCAST_KEEP_WARM": 120,
        }
        await rig.connect()
        yield rig
