"""The pytest plugin and the examples, in pytest runs of their own."""

import os
import re
import select
import socket
import sys
from pathlib import Path

import pytest

from tests.harness.processes import ROOT
from tests.harness.user_programs import CLIENT, run_pytest, user_environ

UNUSED = """
import sys

def test_nothing_is_loaded():
    loaded = {name for name in sys.modules if name.startswith(("foliocast", "nats", "msgspec"))}
    assert loaded == {"foliocast_client", "foliocast_client._pytest_plugin"}
"""

ASYNC = """
import asyncio, pytest
from foliocast_client import Client
from foliocast_client.testing import wait_until

@pytest.fixture
def anyio_backend():
    return "asyncio"

@pytest.mark.MARK
@pytest.mark.parametrize("amount", [1, 2])
async def test_a_service_on_this_loop(foliocast_account, amount):
    seen = []
    async with Client.from_env(foliocast_account.env) as client:
        async def service():
            async for update in client.watch(foliocast_account.id):
                seen.append(update.snapshot.account.balance)
        task = asyncio.create_task(service())
        foliocast_account.move_cash(amount)
        await wait_until(lambda: 100_000 + amount in seen)
    await task
"""

SHARED = """
import os, pathlib, pytest

@pytest.mark.parametrize("number", range(8))
def test_fresh(foliocast_account, number):
    assert foliocast_account.move_cash(1).account.balance == 100_001
    pathlib.Path(f"{number}.url").write_text(f"{os.getpid()} {foliocast_account.env['NATS_URL']}")
"""


async def output_of(tmp_path, code, *arguments, **variables):
    (tmp_path / "test_mine.py").write_text(code)
    if "no:asyncio" not in arguments:
        (tmp_path / "pytest.ini").write_text("[pytest]\nasyncio_default_fixture_loop_scope = function")
    result = await run_pytest(tmp_path, "-W", "error", *arguments, environ=user_environ(tmp_path, **variables))
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


async def test_a_run_that_does_not_use_it_loads_nothing(tmp_path):
    assert "1 passed" in await output_of(tmp_path, UNUSED)


@pytest.mark.parametrize(("mark", "other"), [("asyncio", "anyio"), ("anyio", "asyncio")])
async def test_async_tests_can_await_a_service_whatever_the_developer_s_own_settings(tmp_path, mark, other):
    own = {"NATS_CA": "missing.pem", "FOLIOCAST_NAMESPACE": "real"}
    code = ASYNC.replace("MARK", mark).replace("(foliocast_account.env)", "({**os.environ, **foliocast_account.env})")
    assert "2 passed" in await output_of(tmp_path, f"import os{code}", "-p", f"no:{other}", **own)


async def test_under_xdist_each_process_has_one_sandbox_and_leaves_nothing(tmp_path):
    (tmp_path / "tmp").mkdir()
    assert "8 passed" in await output_of(tmp_path, SHARED, "-n", "2", TMPDIR=tmp_path / "tmp")
    pairs = {tuple(path.read_text().split()) for path in tmp_path.glob("*.url")}
    assert len(pairs) == len({pid for pid, _ in pairs}) == len({url for _, url in pairs}) == 2
    assert list((tmp_path / "tmp").glob("foliocast-*")) == []


async def test_the_tests_in_the_manual_pass(tmp_path):
    pages = (CLIENT / "README.md").read_text() + (ROOT / "docs" / "pytest.md").read_text()
    blocks = [block for block in re.findall(r"```python\n(.*?)```", pages, re.S) if "def test_" in block]
    assert "4 passed" in await output_of(tmp_path, "\n".join(blocks), "--asyncio-mode=auto")


@pytest.mark.parametrize(("example", "tests"), [("risk_monitor", 7), ("trading_agent", 2)])
async def test_the_example_s_own_tests_pass_and_never_reach_the_developer_s_account(tmp_path, example, tests):
    with socket.create_server(("127.0.0.1", 0)) as real:
        address = f"127.0.0.1:{real.getsockname()[1]}"
        own = dict.fromkeys(("TRADING_API_URL", "ALPACA_API_URL", "ALPACA_DATA_URL"), f"http://{address}")
        own |= dict.fromkeys(("TRADING_TOKEN", "ALPACA_API_KEY", "ALPACA_SECRET_KEY", "FOLIOCAST_NAMESPACE"), "real")
        own |= {"NATS_URL": f"nats://{address}", "FOLIOCAST_BACKEND": "alpaca", "FOLIOCAST_PRICES": "alpaca"}
        environ = user_environ(tmp_path, **own)
        # As in a virtual environment that was not activated.
        folders = environ["PATH"].split(os.pathsep)
        environ["PATH"] = os.pathsep.join(each for each in folders if Path(each) != Path(sys.executable).parent)
        result = await run_pytest(ROOT / "examples" / example, environ=environ)
        has_callers, _, _ = select.select([real], [], [], 0)
    assert f"{tests} passed" in result.stdout, result.stdout
    assert result.returncode == 0
    assert not has_callers
