"""A nats-server and the delayed backend, and the processes that a measurement starts on them."""

import contextlib
import random
import statistics
import sys
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import httpx
import psutil

from foliocast.settings.database_url import sqlite_url
from tests.harness.agent import stdio_agent
from tests.harness.processes import ROOT, NatsServer, free_port, listening
from tests.harness.rig import Rig
from tests.harness.waiting import until

DELAY = 0.05
ACCOUNT = "desk-20"


class Result(NamedTuple):
    measure: str
    target: str
    measured: str
    met: bool | None = None
    """None for a figure that has no target."""


def baseline_command(name):
    return sys.executable, "-m", "benchmarks.baselines", name


class Lab(Rig):
    """Workers have the default settings, except that nothing limits their rate unless a measurement asks for it."""

    def accounts_file(self, tokens, name="accounts"):
        """The variables that name these accounts."""
        path = self.folder / f"{name}.toml"
        entries = (f'[[account]]\nurl = "{self.platform.url}"\ntoken_env = "T{n}"\n' for n in range(len(tokens)))
        path.write_text("".join(entries))
        return {"FOLIOCAST_CONFIG": path, **{f"T{n}": token for n, token in enumerate(tokens)}}

    def with_database(self):
        """Workers then record the history and check alerts, and gateways send orders through the gate."""
        self.variables["FOLIOCAST_DATABASE_URL"] = sqlite_url(self.folder / "foliocast.db")

    def spawn(self, *command, **variables):
        return super().spawn(*command, PYTHONPATH=ROOT, **variables)

    def show_log(self, process):
        """A benchmark's output is its results."""

    def baseline(self, name, **variables):
        return stdio_agent(self.environ(**variables), command=baseline_command(name), cwd=ROOT)

    async def calls(self, token=ACCOUNT):
        async with httpx.AsyncClient(trust_env=False, verify=False) as client:
            return (await client.get(f"{self.platform.url}/calls")).json().get(token, 0)


@contextlib.asynccontextmanager
async def laboratory():
    async with contextlib.AsyncExitStack() as stack:
        folder, port = Path(stack.enter_context(tempfile.TemporaryDirectory())), free_port()
        stack.callback((server := await NatsServer(folder / "nats").up()).kill)
        lab = Lab(folder, server, SimpleNamespace(url=f"http://127.0.0.1:{port}"), stack)
        lab.variables |= {"TRADING_TOKEN": ACCOUNT, "CACHE_TTL_PORTFOLIO": 10, "FOLIOCAST_KEEP_WARM": 120}
        lab.backend = lab.spawn(sys.executable, "-m", "benchmarks.backend", port, DELAY)
        await until(lambda: listening(port))
        await lab.connect()
        yield lab


async def timed(awaitable):
    """In milliseconds."""
    began = time.perf_counter()
    await awaitable
    return (time.perf_counter() - began) * 1000


async def interleaved(rounds, contestants):
    """Each contestant's samples. The order is shuffled in each round, so that none always follows the same other."""
    samples, order = {name: [] for name in contestants}, random.Random(1)
    for number in range(rounds + 1):
        for name in order.sample(list(contestants), len(contestants)):
            taken = await contestants[name]()
            samples[name] += taken if number else []  # the first round warms up
    return samples


def repeated(action, times=1):
    async def contestant():
        return [await timed(action()) for _ in range(times)]

    return contestant


async def read(agent):
    result = await agent.client.call_tool("portfolio_status")
    assert not result.is_error and '"source":"direct"' not in result.content[0].text, result


def p99(samples):
    return statistics.quantiles(samples, n=100, method="inclusive")[-1]


def cpu_seconds(process):
    times = psutil.Process(process.popen.pid).cpu_times()
    return times.user + times.system


def megabytes(process):
    return (
        process if isinstance(process, psutil.Process) else psutil.Process(process.popen.pid)
    ).memory_info().rss / 1e6
