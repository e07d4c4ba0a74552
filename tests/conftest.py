import contextlib
import os
from pathlib import Path

import pytest
from hypothesis import settings

pytest.register_assert_rewrite("tests.harness")

from backends.http import HttpPool  # noqa: E402
from schemas.names import Names  # noqa: E402
from snapshot_store import NatsConnection, NatsOptions, NatsStore  # noqa: E402
from tests.harness.platform import Platform  # noqa: E402
from tests.harness.processes import NatsServer, clean_environ, run  # noqa: E402
from tests.harness.rig import Rig  # noqa: E402
from tests.harness.waiting import Clock  # noqa: E402

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def reference():
    """The folder of outside files (recorded replies, OpenAPI descriptions), which this repository does not hold."""
    if not os.environ.get("REFERENCE_DIR"):
        pytest.skip("REFERENCE_DIR is not set")
    return Path(os.environ["REFERENCE_DIR"])


@pytest.fixture
async def pool():
    yield (pool := HttpPool())
    await pool.close()


@pytest.fixture
async def server(request, tmp_path):
    """Parametrize it indirectly to configure the server."""
    yield (server := await NatsServer(tmp_path / "nats", **getattr(request, "param", {})).up())
    server.kill()


@pytest.fixture
async def store(server):
    connection = NatsConnection(NatsOptions(urls=(server.url,), names=Names("foliocast")), "test")
    await connection.open()
    yield NatsStore(connection)
    await connection.close()


@pytest.fixture
async def platform(tmp_path):
    async with Platform(tmp_path).running() as platform:
        yield platform
    platform.db.close()


@pytest.fixture
async def rig(tmp_path, server, platform):
    async with contextlib.AsyncExitStack() as stack:
        rig = Rig(tmp_path, server, platform, stack)
        await rig.connect()
        yield rig


@pytest.fixture
async def newcomer(tmp_path):
    """The environment of someone who has named no backend or server. Any stack that it starts is stopped afterwards."""
    environ = clean_environ(tmp_path / "home", FOLIOCAST_TIMEOUT=40)  # a busy machine starts the stack slowly
    yield environ
    if (tmp_path / "home" / "stacks").exists():
        await run("down", environ=environ)
