import contextlib
import gc
import os
import zlib
from pathlib import Path
from unittest import mock

import certifi
import pytest
from hypothesis import settings

pytest.register_assert_rewrite("tests.harness")

from backends.http import HttpPool  # noqa: E402
from database.access import Database  # noqa: E402
from foliocast.commands.up import down  # noqa: E402
from foliocast.process.garbage import OBJECTS_BETWEEN_COLLECTIONS  # noqa: E402
from foliocast.settings import read_settings  # noqa: E402
from foliocast.settings.database_url import sqlite_url  # noqa: E402
from schemas.errors import CommandFailed  # noqa: E402
from schemas.names import Names  # noqa: E402
from snapshot_store import NatsConnection, NatsOptions, NatsStore  # noqa: E402
from tests.harness.platform import Platform  # noqa: E402
from tests.harness.postgres import running_postgres  # noqa: E402
from tests.harness.processes import CURRENT_NATS, NatsServer, clean_environ, nats_program  # noqa: E402
from tests.harness.rig import Rig  # noqa: E402
from tests.harness.waiting import Clock  # noqa: E402

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

SLOWEST = (
    "test_two_workers_under_endless_events",
    "test_a_revoked_token_loses_its_calls",
    "test_the_commands_show_the_group_or_one_member",
    "test_a_killed_stack_is_started_again",
    "test_the_guarantees_hold_while_orders_pass",
    "test_the_figures_are_within_one_percent",
    "test_without_nats_trades_work",
    "test_fills_reach_the_bucket_with_no_read",
    "test_reads_go_on_and_none_is_old",
)
"""How the names begin of the tests that take about 20 s or more. One that started last would run alone at the end."""


def pytest_collection_modifyitems(config, items):
    """Under xdist, start with the slowest, and mix the files, so that tests which wait run beside tests which compute.

    `--dist worksteal` gives each process one stretch of this list, which must be the same in all of them.
    """
    if hasattr(config, "workerinput"):
        items.sort(key=lambda item: (not item.name.startswith(SLOWEST), zlib.crc32(item.path.name.encode())))


NO_TOOL_HELPS = ("REFERENCE_DIR", "the history lacks", "this is no clone", "mount namespace", "only Linux")
"""Parts of the reasons for a skip that installing something would not remove."""


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """With REQUIRE_TOOLS, as in CI, a test that is skipped for want of a tool fails."""
    report = yield
    if report.skipped and os.environ.get("REQUIRE_TOOLS"):
        reason = report.longrepr[-1]
        if not any(part in reason for part in NO_TOOL_HELPS):
            report.outcome = "failed"
            report.longrepr = f"REQUIRE_TOOLS is set. {reason.removeprefix('Skipped: ')}"
    return report


def pytest_collection_finish():
    """A full garbage collection over thousands of collected tests would stall the servers that run in this process."""
    gc.collect()
    gc.freeze()
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)


def pytest_generate_tests(metafunc):
    """A test that is marked `nats` runs on the usual nats-server, and again on a current one."""
    if not metafunc.definition.get_closest_marker("nats") or os.environ.get("FOLIOCAST_NATS_SERVER"):
        return
    if CURRENT_NATS.exists() and CURRENT_NATS.samefile(nats_program()):  # as with Homebrew
        return
    metafunc.parametrize("nats_version", ["usual", "current"], ids=[pytest.HIDDEN_PARAM, "current_nats"], indirect=True)


@pytest.fixture(autouse=True)
def nats_version(request):
    if getattr(request, "param", "usual") == "usual":
        yield
        return
    if not CURRENT_NATS.exists():
        pytest.skip(f"There is no current nats-server. Run scripts/setup dev, or put one at {CURRENT_NATS}.")
    with mock.patch.dict(os.environ, FOLIOCAST_NATS_SERVER=str(CURRENT_NATS)):
        yield


@pytest.fixture(scope="session", autouse=True)
def one_tls_authority(tmp_path_factory):
    """No test reaches a public host, and each process would spend 0.1 s on loading all the machine's authorities."""
    first, its_end, _ = certifi.contents().partition("-----END CERTIFICATE-----")
    path = tmp_path_factory.mktemp("tls") / "authority.pem"
    path.write_text(first + its_end)
    with mock.patch.dict(os.environ, SSL_CERT_FILE=str(path)):
        yield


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


@pytest.fixture(scope="session")
def shared_postgres():
    with running_postgres() as server:
        yield server


@pytest.fixture
def postgres():
    """A server of the test's own: `url`, `await stop()`, `await start()`, `freeze()` and `thaw()`."""
    with running_postgres() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgres"])
def database_url(request, tmp_path):
    """An empty database. The test runs once on each kind."""
    if request.param == "sqlite":
        yield sqlite_url(tmp_path / "foliocast.db")
        return
    with request.getfixturevalue("shared_postgres").new_database() as url:
        yield url


@pytest.fixture
async def database(database_url):
    yield (database := Database(database_url))
    await database.close()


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
        with contextlib.suppress(CommandFailed):  # other tests judge `down`, and this one may have damaged a database
            await down(read_settings(environ))
