"""How long one agent or subscriber waits."""

import asyncio
import contextlib
import json
import os
import random
import sys
from statistics import median

from benchmarks.lab import ACCOUNT, Result, p99, read, timed
from tests.harness.agent import stdio_agent
from tests.harness.processes import FOLIOCAST, ROOT, clean_environ, run

ALPACA_CALLS = {
    "get_account_info": {},
    "get_all_positions": {},
    "get_orders": {"status": "open"},
    "get_account_activities_by_type": {"activity_type": "FILL", "page_size": 20},
}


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


async def alpaca_s_picture(agent):
    """All four calls at once, which is the best that a client can do."""
    results = await asyncio.gather(
        *(agent.client.call_tool(name, arguments) for name, arguments in ALPACA_CALLS.items())
    )
    assert not any(result.is_error for result in results), results


async def warm_reads(lab, quick):
    await lab.worker_process()
    async with contextlib.AsyncExitStack() as stack:
        ours = await stack.enter_async_context(lab.agent_process())
        no_op, direct, original = [
            await stack.enter_async_context(lab.baseline(name)) for name in ("no-op", "direct", "original")
        ]
        contestants = {
            "foliocast": repeated(lambda: read(ours), 20),
            "no-op": repeated(lambda: read(no_op), 20),
            "original": repeated(lambda: read(original), 20),
            "direct": repeated(lambda: read(direct)),
        }
        if python := os.environ.get("ALPACA_SERVER_PYTHON"):
            command = python, "-P", str(ROOT / "benchmarks" / "alpaca_server.py"), lab.platform.url
            alpaca = await stack.enter_async_context(stdio_agent(lab.environ(), command=command, mode="legacy"))
            contestants["Alpaca's server"] = repeated(lambda: alpaca_s_picture(alpaca))
        samples = await interleaved(rounds := 3 if quick else 150, contestants)
        assert await lab.calls("alpaca") == (4 * (rounds + 1) if python else 0)
    lab.medians = medians = {name: median(taken) for name, taken in samples.items()}
    own, tail = medians["foliocast"], {name: p99(samples[name]) for name in ("foliocast", "no-op")}
    yield Result(
        "Warm `portfolio_status`, median",
        "30 times faster than direct, and no slower than no-op",
        f"{own:.2f} ms: {medians['direct'] / own:.0f} times faster than direct ({medians['direct']:.1f} ms), "
        f"{own / medians['no-op']:.2f} of no-op ({medians['no-op']:.2f} ms)",
        medians["direct"] >= 30 * own and own <= medians["no-op"],
    )
    ratio = tail["foliocast"] / tail["no-op"]
    yield Result(
        "The same, p99", "within 2 times no-op's", f"{tail['foliocast']:.2f} ms: {ratio:.2f} of no-op", ratio <= 2
    )
    if theirs := medians.get("Alpaca's server"):
        measured = f"{theirs / own:.0f} times faster than its four calls at once ({theirs:.1f} ms)"
        yield Result(
            "The same picture from Alpaca's server", "30 times faster, in one call", measured, theirs >= 30 * own
        )
    yield Result(
        "A hit in original's own memory",
        "",
        f"{medians['original']:.2f} ms: {medians['original'] / own:.2f} of foliocast",
    )


async def event_to_subscriber(lab, account=ACCOUNT):
    """A contestant."""
    watcher = await (await lab.bucket()).watch(account)

    async def announce_and_wait():
        seq = (await lab.announce(account)).seq
        while not ((entry := await watcher.updates(20)) and b'"event_seq":%d,' % seq in entry.value):
            pass

    return repeated(announce_and_wait)


async def after_a_change(lab, quick):
    await lab.worker_process()
    await lab.settled(account_id=ACCOUNT)
    async with lab.agent_process() as ours, lab.baseline("direct") as direct:

        async def read_after_confirm():
            plan = await ours.plan()
            await asyncio.sleep(0.2)
            await ours.call("execute_trade", trade_id=plan["trade_id"], action="confirm")
            return [await timed(read(ours))]

        contestants = {
            "event": await event_to_subscriber(lab),
            "read": read_after_confirm,
            "direct": repeated(lambda: read(direct)),
        }
        medians = {name: median(taken) for name, taken in (await interleaved(2 if quick else 60, contestants)).items()}
    for name, measure in (
        ("event", "Event to subscriber, median"),
        ("read", "A read sent the instant a confirm returns"),
    ):
        ratio = medians[name] / medians["direct"]
        yield Result(measure, "no slower than direct", f"{medians[name]:.1f} ms: {ratio:.2f} of direct", ratio <= 1)


async def trading_rounds(lab, quick):
    """An agent that never pauses, so that only the rate budget can make it wait longer than one rebuild."""
    lab.variables |= {"FOLIOCAST_RATE_LIMIT": 120}
    await lab.worker_process()
    await lab.settled(account_id=ACCOUNT)
    rounds = 2 if quick else 10
    reads = []
    async with lab.agent_process() as agent:
        await read(agent)  # the gateway connects at its first call, which is no part of a round
        calls_before = await lab.calls()
        for _ in range(rounds):
            reads.append(await timed(read(agent)))
            plan = await agent.plan()
            await agent.call("execute_trade", trade_id=plan["trade_id"], action="confirm")
        calls = await lab.calls() - calls_before
    yield Result(
        f"{rounds} rounds of read, plan and confirm at a limit of 120, slowest read",
        "at most 500 ms",
        f"{max(reads):.0f} ms; median {median(reads):.0f} ms; {calls} backend requests",
        max(reads) <= 500,
    )


async def start_up(lab, quick):
    environ = clean_environ(lab.folder / "newcomer")
    lab.stack.push_async_callback(run, "down", environ=environ)
    await run("status", environ=environ)  # so that a stack which is starting does not slow the next contestant
    hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "benchmark", "version": "0"}}
    request = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello}).encode() + b"\n"

    def starting(*command):
        async def contestant():
            async def greet():
                nonlocal server
                server = await asyncio.create_subprocess_exec(*command, env=environ, cwd=ROOT, stdin=-1, stdout=-1)
                server.stdin.write(request)
                assert b'"result"' in await server.stdout.readline()

            server = None
            taken = await timed(greet())
            server.kill()
            await server.wait()
            return [taken]

        return contestant

    contestants = {
        "ours": starting(FOLIOCAST, "gateway"),
        "no-op": starting(sys.executable, "-m", "benchmarks.baselines", "no-op"),
    }
    ours, no_op = map(median, (await interleaved(1 if quick else 11, contestants)).values())
    yield Result(
        "Start to `initialize` reply",
        "within 1.15 of no-op's",
        f"{ours:.0f} ms: {ours / no_op:.2f} of no-op",
        ours <= 1.15 * no_op,
    )
