"""How long one agent or subscriber waits."""

import asyncio
import contextlib
import os
from statistics import median

from benchmarks.lab import ACCOUNT, Result, baseline_command, interleaved, p99, read, repeated, timed
from benchmarks.raw_client import raw_client
from tests.harness.agent import stdio_agent
from tests.harness.processes import FOLIOCAST, ROOT

ALPACA_CALLS = {
    "get_account_info": {},
    "get_all_positions": {},
    "get_orders": {"status": "open"},
    "get_account_activities_by_type": {"activity_type": "FILL", "page_size": 20},
}


async def alpaca_s_picture(agent):
    """All four calls at once, which is the best that a client can do."""
    results = await asyncio.gather(
        *(agent.client.call_tool(name, arguments) for name, arguments in ALPACA_CALLS.items())
    )
    assert not any(result.is_error for result in results), results


async def warm_reads(lab, quick):
    lab.with_database()
    await lab.worker_process()
    async with contextlib.AsyncExitStack() as stack:
        ours = await stack.enter_async_context(lab.agent_process())
        no_op, direct, original = [
            await stack.enter_async_context(lab.baseline(name)) for name in ("no-op", "direct", "original")
        ]
        await ours.call("set_alert", metric="equity", direction="below", threshold=1)
        raw_ours = await stack.enter_async_context(raw_client((FOLIOCAST, "gateway"), lab.environ()))
        raw_no_op = await stack.enter_async_context(raw_client(baseline_command("no-op"), lab.environ()))
        await asyncio.gather(raw_ours.initialize(), raw_no_op.initialize())
        contestants = {
            "raw foliocast": repeated(raw_ours.read, 20),
            "raw no-op": repeated(raw_no_op.read, 20),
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
    raw, raw_baseline = median(samples.pop("raw foliocast")), median(samples.pop("raw no-op"))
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
    yield Result(
        "The same median, through a raw JSON-RPC client",
        "no slower than no-op",
        f"{raw:.2f} ms: {raw / raw_baseline:.2f} of no-op ({raw_baseline:.2f} ms)",
        raw <= raw_baseline,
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
    lab.with_database()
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
    for name, measure, most in (
        ("event", "Event to subscriber, median", 0.96),
        ("read", "A read sent the instant a confirm returns", 1),
    ):
        ratio = medians[name] / medians["direct"]
        measured = f"{medians[name]:.1f} ms: {ratio:.2f} of direct"
        yield Result(measure, f"at most {most} of direct", measured, ratio <= most)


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
