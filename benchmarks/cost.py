"""What foliocast asks of the backend, and of memory over time."""

import asyncio
import contextlib
import time

import psutil

from benchmarks.lab import ACCOUNT, DELAY, Result, megabytes, read, timed
from tests.harness.agent import http_agent


async def readers(lab, quick):
    """Agents on accounts of their own, all at once, at the platform's default rate limit."""
    ttl, crowds = (0.5, (1, 2)) if quick else (10, (1, 10, 100))
    tokens = [f"crowd{size}-20" for size in crowds]
    lab.variables |= lab.accounts_file([ACCOUNT, *tokens])
    lab.variables |= {"CACHE_TTL_PORTFOLIO": ttl, "FOLIOCAST_RATE_LIMIT": 0 if quick else 120}
    await lab.worker_process()
    url, period, reads = await lab.http_gateway(), 1.2 * ttl, 4
    measured_enough, crowd = asyncio.Future(), []

    async def read_often(agent, offset):
        """It is never cancelled, because the SDK's client fails if it is closed during a call."""
        await asyncio.wait([measured_enough], timeout=offset)
        while not measured_enough.done():
            await read(agent)
            await asyncio.wait([measured_enough], timeout=ttl / 2)

    async def warm_reads_of(agent):
        warm = 0
        for _ in range(reads):
            await asyncio.sleep(period)
            warm += await timed(read(agent)) < 1000 * DELAY
        return warm

    async with contextlib.AsyncExitStack() as stack:
        seldom = [
            await stack.enter_async_context(a)
            for a in (lab.agent_process(), lab.baseline("original", TRADING_TOKEN="original-20"))
        ]
        for token, size in zip(tokens, crowds, strict=True):
            for number in range(size):
                agent = await stack.enter_async_context(http_agent(url, token))
                crowd.append(asyncio.create_task(read_often(agent, number / size * ttl / 2)))
        await asyncio.sleep(ttl)
        await asyncio.gather(*map(read, seldom))
        before, began = [await lab.calls(token) for token in (ACCOUNT, *tokens)], time.monotonic()
        ours, original = await asyncio.gather(*map(warm_reads_of, seldom))
        minutes = (time.monotonic() - began) / 60
        alone, *rates = [
            (await lab.calls(token) - count) / minutes for token, count in zip((ACCOUNT, *tokens), before, strict=True)
        ]
        measured_enough.set_result(None)
        await asyncio.gather(*crowd)
    measured = f"{ours} of {reads} warm; original {original} of {reads}"
    yield Result(
        f"An agent that reads every {period:g} s", "every read after the first is warm", measured, ours == reads
    )
    yield Result(
        "Requests that keep-warm spends on that agent",
        "",
        f"{alone:.0f} a minute; original spends {5 * reads / minutes:.0f}",
    )
    measure, measured = (
        f"{', '.join(map(str, crowds))} agents on one account",
        ", ".join(f"{rate:.0f}" for rate in rates),
    )
    yield Result(
        measure, "backend calls do not grow", f"{measured} calls a minute", max(rates) <= rates[0] + 5 / minutes
    )


async def two_workers(lab, quick):
    counts = []
    async with lab.agent_process() as agent:
        for _ in range(2):
            await lab.worker_process()
            await lab.settled(account_id=ACCOUNT)
            before = await lab.calls()
            for _ in range(trades := 3 if quick else 50):
                await agent.trade()
                await read(agent)
            counts.append(await lab.calls() - before - 2 * trades)
    ratio = counts[1] / counts[0]
    yield Result(
        "Two workers against one",
        "at most 1.2 times the calls",
        f"{ratio:.2f} ({counts[1]} against {counts[0]})",
        ratio <= 1.2,
    )


async def soak(lab, quick):
    minute, worker = 0.1 if quick else 60, await lab.worker_process()
    async with lab.agent_process() as agent:
        [gateway] = [child for child in psutil.Process().children() if child.cmdline()[-1:] == ["gateway"]]
        sizes, trades = [], 0
        for _ in range(10):
            end = time.monotonic() + minute
            while time.monotonic() < end:
                await agent.trade()
                trades += 1
                for _ in range(10):
                    await read(agent)
            sizes.append((megabytes(worker), megabytes(gateway)))
    (first, last), names = (sizes[0], sizes[-1]), ("worker", "gateway")
    measured = ", ".join(f"{name} {a:.1f} to {b:.1f} MB" for name, a, b in zip(names, first, last, strict=True))
    flat = all(b <= 1.02 * a for a, b in zip(first, last, strict=True))
    yield Result(
        "Ten minutes of trades and reads",
        "memory flat after the first minute",
        f"{measured}, over {trades:,} trades",
        flat,
    )
