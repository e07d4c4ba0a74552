"""Looking into an embedded stack, and trading on its paper backend without a gateway."""

import contextlib

import httpx
import psutil

from foliocast.settings import read_settings
from foliocast.stack.folder import StackFolder
from tests.harness.agent import exact
from tests.harness.processes import run
from tests.harness.waiting import until


def processes_in(folder):
    """The live processes whose FOLIOCAST_HOME lies in this test's folder."""
    found = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if process.environ().get("FOLIOCAST_HOME", "").startswith(str(folder)):
                found.append(process)
    return found


def stack_folder(environ):
    return StackFolder.of(read_settings(environ))


def stack_process(environ, name):
    return psutil.Process(stack_folder(environ).state().processes[name].pid)


async def kill_stack(environ):
    """kill -9 the supervisor, and then nats-server."""
    for name in "supervisor", "nats-server":
        stack_process(environ, name).kill()
    await until(lambda: not processes_in(environ["FOLIOCAST_HOME"]))


async def status(environ):
    result = await run("status", "--json", environ=environ)
    assert result.returncode == 0, result.stderr
    return exact(result.stdout)


def paper_client(environ, token=None):
    variables = stack_folder(environ).state().variables
    headers = {"Authorization": f"Bearer {token or variables['TRADING_TOKEN']}"}
    url = variables["TRADING_API_URL"] + "/api/v1/trading"
    return httpx.AsyncClient(base_url=url, headers=headers, timeout=30, trust_env=False)


async def buy_one(http):
    """The id of the trade, once the backend has acknowledged it."""
    plan = await http.post("/trades", json={"symbol": "KO", "side": "buy", "quantity": 1})
    trade_id = plan.json()["trade_id"]
    confirmed = await http.post(f"/trades/{trade_id}/confirm")
    confirmed.raise_for_status()
    return trade_id
