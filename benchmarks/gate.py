"""What the limits add to an order."""

import asyncio
from statistics import median

from benchmarks.lab import Result, interleaved, read, timed

ALL_LIMITS = {
    "FOLIOCAST_MAX_ORDER": 10_000,
    "FOLIOCAST_MAX_DAILY": 1_000_000,
    "FOLIOCAST_MAX_POSITION_PCT": 50,
    "FOLIOCAST_SYMBOLS": "S0,NEW",
    "FOLIOCAST_APPROVE_OVER": 5000,
}
THINKING = 0.2
"""The seconds between two calls of an agent. A model takes longer."""


def order(agent, symbol, pause):
    """A contestant. It times the plan and the confirm, and not the pause between them."""

    async def contestant():
        await read(agent)
        plans = []

        async def plan():
            plans.append(await agent.plan(symbol=symbol))

        planning = await timed(plan())
        await asyncio.sleep(pause)
        confirming = await timed(agent.call("execute_trade", trade_id=plans[0]["trade_id"], action="confirm"))
        await asyncio.sleep(THINKING)
        return [(planning, confirming)]

    return contestant


def steps(samples):
    planning, confirming = map(median, zip(*samples, strict=True))
    return f"plan {planning:.0f} ms, confirm {confirming:.0f} ms"


async def gate_cost(lab, quick):
    lab.with_database()
    await lab.worker_process(**lab.accounts_file(["bound-20", "free-20"]))
    async with (
        lab.agent_process(TRADING_TOKEN="bound-20", **ALL_LIMITS) as bound,
        lab.agent_process(TRADING_TOKEN="free-20") as free,
    ):
        assert (await bound.refusal(symbol="S0", quantity=1000))["code"] == "not_allowed"
        contestants = {
            "none": order(free, "S0", THINKING),
            "held": order(bound, "S0", THINKING),
            "new": order(bound, "NEW", THINKING),
            "at once": order(bound, "S0", 0),
        }
        samples = await interleaved(1 if quick else 30, contestants)
    none = median(map(sum, samples["none"]))
    yield Result("A market order with no rule set", "", steps(samples["none"]))
    for name, measure in (
        ("held", "With all limits set, for a stock that is held"),
        ("new", "With all limits set, for a stock that is not held"),
        ("at once", "For the stock that is held, confirmed the instant that its plan returns"),
    ):
        taken = median(map(sum, samples[name]))
        measured = f"{steps(samples[name])}: {taken / none:.2f} times"
        yield Result(measure, "at most 1.3 times as long as with none", measured, taken <= 1.3 * none)
