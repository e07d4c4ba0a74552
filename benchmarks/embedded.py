"""A gateway with no settings: how soon it answers, and what it and its embedded stack take."""

import asyncio
import json
import time
from statistics import median
from typing import NamedTuple

from benchmarks.lab import Result, baseline_command, interleaved, megabytes
from benchmarks.raw_client import raw_client
from tests.harness.processes import FOLIOCAST, clean_environ, run
from tests.harness.release import RELEASE, unpack_release
from tests.harness.stacks import processes_in

GATEWAY = (FOLIOCAST, "gateway")


def newcomer(lab, name):
    environ = clean_environ(lab.folder / name, FOLIOCAST_TIMEOUT=60)
    lab.stack.push_async_callback(run, "down", environ=environ)
    return environ


def time_to_initialize(command, environ):
    """A contestant."""

    async def contestant():
        began = time.perf_counter()
        async with raw_client(command, environ) as client:
            await client.initialize()
            return [1000 * (time.perf_counter() - began)]

    return contestant


async def start_up(lab, quick):
    running = newcomer(lab, "running")
    stopped = newcomer(lab, "stopped")

    async def from_cold():
        began = time.perf_counter()
        async with raw_client(GATEWAY, stopped) as client:
            await client.initialize()
            greeted = time.perf_counter()
            await client.read()
            answered = time.perf_counter()
        await run("down", environ=stopped)
        return [(1000 * (greeted - began), 1000 * (answered - began))]

    async with raw_client(GATEWAY, running) as holder:  # it keeps that stack up
        await holder.initialize()
        await holder.read()
        contestants = {
            "ours": time_to_initialize(GATEWAY, running),
            "no-op": time_to_initialize(baseline_command("no-op"), running),
            "cold": from_cold,
        }
        samples = await interleaved(1 if quick else 11, contestants)
    ours = median(samples["ours"])
    no_op = median(samples["no-op"])
    greeted, answered = map(median, zip(*samples["cold"], strict=True))
    yield Result(
        "Start to the `initialize` reply, with the embedded stack running",
        "within 1.15 of no-op's",
        f"{ours:.0f} ms: {ours / no_op:.2f} of no-op",
        ours <= 1.15 * no_op,
    )
    yield Result(
        "Start to the first `portfolio_status`, with the stack not yet running",
        "at most 1.7 times that reply",
        f"{answered:.0f} ms: {answered / ours:.2f} times",
        answered <= 1.7 * ours,
    )
    yield Result(
        "The `initialize` reply in that start, while the stack loads beside it",
        "within 1.15 of no-op's",
        f"{greeted:.0f} ms: {greeted / no_op:.2f} of no-op",
        greeted <= 1.15 * no_op,
    )


class Memory(NamedTuple):
    """In megabytes. `resident` counts a shared page once for each process, and `private` not at all."""

    processes: int
    resident: float
    private: float

    def __str__(self):
        return f"{self.resident:.0f} MB ({self.private:.0f} private) in {self.processes} processes"


async def memory_in_use(lab, name, command, tools, settling):
    """After a trade and a call of each of `tools`."""
    environ = newcomer(lab, name)
    async with raw_client((*command, "gateway"), environ) as client:
        await client.initialize()
        await client.read()
        plan = json.loads(await client.call("plan_trade", symbol="SPY", side="buy", quantity=1))
        await client.call("execute_trade", trade_id=plan["trade_id"], action="confirm")
        for tool in tools:
            await client.call(tool)
        await asyncio.sleep(settling)
        processes = processes_in(lab.folder / name)
        private = sum(process.memory_full_info().uss for process in processes) / 1e6
        return Memory(len(processes), sum(map(megabytes, processes)), private)


async def stack_memory(lab, quick):
    settling = 0 if quick else 10
    ours = await memory_in_use(lab, "ours", (FOLIOCAST,), ("portfolio_status", "portfolio_history"), settling)
    measured = str(ours)
    met = ours.resident <= 253
    release = unpack_release(lab.folder / "code")
    if release:
        earlier = await memory_in_use(lab, "release", release.command, ("portfolio_status",), settling)
        measured += f"; {RELEASE} takes {earlier}"
        met = met and ours.resident <= earlier.resident
    measure = "The embedded stack with a gateway, history and the database"
    yield Result(measure, f"at most 253 MB, and no more than {RELEASE}", measured, met)


async def tool_listing(lab, quick):
    async with raw_client(GATEWAY, newcomer(lab, "newcomer")) as client:
        await client.initialize()
        await client.read()  # the descriptions then say what kind of account it is
        listing = await client.request("tools/list", {})
    size = len(json.dumps(listing, separators=(",", ":"), ensure_ascii=False).encode()) / 1000
    yield Result(
        "The tool listing", "every tool, under 14 KB", f"{len(listing['tools'])} tools, {size:.1f} KB", size < 14
    )
