"""A nats-server and the delayed backend, and the processes that a measurement starts on them."""

import contextlib
import statistics
import sys
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import httpx
import psutil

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


class Lab(Rig):
    """Workers have the default settings, except that nothing limits their rate unless a measurement asks for it."""

    def name_accounts(self, tokens):
        entries = (f'[[account]]\nurl = "{self.platform.url}"\ntoken_env = "T{n}"\n' for n in range(len(tokens)))
        (self.folder / "accounts.toml").write_text("".join(entries))
        self.variables |= {
            "FOLIOCAST_CONFIG": self.folder / "accounts.toml",
            **{f"T{n}": t for n, t in enumerate(tokens)},
        }

    def spawn(self, *command, **variables):
        return super().spawn(*command, PYTHONPATH=ROOT, **variables)

    def show_log(self, process):
        """A benchmark's output is its results."""

    def baseline(self, name, **variables):
        command = sys.executable, "-m", "benchmarks.baselines", name
        return stdio_agent(self.environ(**variables), command=command, cwd=ROOT)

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
        lab.spawn(sys.executable, "-m", "benchmarks.backend", port, DELAY)
        await until(lambda: listening(port))
        await lab.connect()
        yield lab


async def timed(awaitable):
    """In milliseconds."""
    began = time.perf_counter()
    await awaitable
    return (time.perf_counter() - began) * 1000


async def read(agent):
    result = await agent.client.call_tool("portfolio_status")
    assert not result.is_error and '"source":"direct"' not in result.content[0].text, result


def p99(samples):
    return statistics.quantiles(samples, n=100, method="inclusive")[-1]


def megabytes(process):
    return (
        process if isinstance(process, psutil.Process) else psutil.Process(process.popen.pid)
    ).memory_info().rss / 1e6
