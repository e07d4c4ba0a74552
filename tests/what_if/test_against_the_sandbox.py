"""A what-if foretells what a real sandbox shows after the same trades and the same move."""

import asyncio
import json
from datetime import datetime, timedelta
from decimal import Decimal
from functools import partial

import pytest

from tests.harness.agent import exact
from tests.harness.processes import FOLIOCAST, clean_environ

START = datetime.fromisoformat("2026-05-26T10:00:00-04:00")
SPOTS = {"SPY": 500, "KO": 60}
NEAR = "2026-06-18"
FAR = "2026-12-18"
# Each is (symbol, type, strike, expiration, iv).
LISTED = [
    ("SPY", "call", 520, NEAR, 0.16),
    ("SPY", "put", 480, NEAR, 0.22),
    ("SPY", "put", 470, NEAR, 0.24),
    ("SPY", "put", 380, NEAR, 0.25),  # worthless
    ("SPY", "call", 350, FAR, 0.20),  # almost no time value
    ("KO", "put", 75, FAR, 0.18),  # at its exercise value
]
# Each is (side, quantity, index in LISTED or a symbol).
HELD = [
    ("buy", 100, "SPY"),
    ("sell_short", 50, "KO"),
    ("sell_short", 1, 0),
    ("buy", 3, 1),
    ("buy", 1, 4),
    ("buy", 2, 5),
]


def named(what):
    if isinstance(what, str):
        return {"symbol": what}
    return dict(zip(("symbol", "option_type", "strike", "expiration"), LISTED[what], strict=False))


def leg(side, index):
    return {"side": side, **named(index)}


TRADES = [
    {"symbol": "SPY", "side": "buy", "quantity": 2, "legs": [leg("buy", 1), leg("sell_short", 2)]},
    {"symbol": "SPY", "side": "buy", "amount": 1234},
    {"symbol": "KO", "side": "buy", "quantity": 20, "limit_price": 61},
    {"side": "sell", "quantity": 1, **named(5)},
]
CASES = [
    {"price_change_pct": -10},
    {"price_change_pct": 0.5},
    {"days": 1},
    {"price_change_pct": -25, "moves": [{"symbol": "KO", "price_change_pct": 25}], "days": 10},
    {"price_change_pct": 8, "days": 30},
    {"price_change_pct": -6, "days": 400},
    {"trades": TRADES, "price_change_pct": -7, "days": 5},
]


@pytest.fixture
async def sandbox(tmp_path):
    """The variables that attach to it, and a function that sends one of its accounts a line."""
    environ = clean_environ(tmp_path / "home")
    process = await asyncio.create_subprocess_exec(FOLIOCAST, "sandbox", env=environ, stdin=-1, stdout=-1)

    async def send(account_id, type, data, time=START):
        line = {"subject": account_id, "type": type, "data": data, "time": time.isoformat()}
        process.stdin.write(json.dumps(line).encode() + b"\n")
        answer = exact(await process.stdout.readline())
        assert "error" not in answer, answer
        return answer

    try:
        yield exact(await process.stdout.readline())["env"], send
    finally:
        process.stdin.close()
        await process.wait()


async def open_positions(agent, send):
    for symbol, spot in SPOTS.items():
        await send("price.changed", {"symbol": symbol, "price": spot + 1})
    for index, (*_, iv) in enumerate(LISTED):
        await send("price.changed", {**named(index), "price": 1, "iv": iv})
    for symbol, spot in SPOTS.items():  # the sandbox now prices each option at its `iv`
        await send("price.changed", {"symbol": symbol, "price": spot})
    for side, quantity, what in HELD:
        await agent.trade(side, quantity, **named(what))
    await send("trade.executed", {"side": "buy", "quantity": 5, "price": 0.01, **named(3)})
    await send("price.changed", {**named(3), "price": 0, "iv": LISTED[3][-1]})


async def test_the_figures_are_within_one_percent_of_the_sandbox_s(rig, sandbox, subtests):
    """A sandbox is slow to start, so the cases share one. Each account has its own prices and clock."""
    rig.variables, send = sandbox
    for number, case in enumerate(CASES):
        with subtests.test(str(case)):
            await assert_foretold(rig, partial(send, f"case-{number}"), case)


async def assert_foretold(rig, send, case):
    opened = await send("account.opened", {"balance": 100_000})
    async with rig.agent(TRADING_TOKEN=opened["token"]) as agent:
        await open_positions(agent, send)
        equity = (await agent.status())["summary"]["equity"]
        foretold = await agent.call("what_if", **case)
        for order in case.get("trades", []):
            plan = await agent.call("plan_trade", **order)
            await agent.call("execute_trade", trade_id=plan["trade_id"], action="confirm")
    moves = {move["symbol"]: move["price_change_pct"] for move in case.get("moves", [])}
    for symbol, spot in SPOTS.items():
        change = moves.get(symbol, case.get("price_change_pct", 0))
        await send("price.changed", {"symbol": symbol, "price": round(spot * (1 + change / 100), 2)})
    shown = await send("account.changed", {}, START + timedelta(days=case.get("days", 0)))

    within = Decimal("0.01")
    assert foretold["pl"] == pytest.approx(shown["summary"]["equity"] - equity, rel=within)
    assert foretold["after"]["equity"] == pytest.approx(shown["summary"]["equity"], rel=within)
    assert foretold["after"]["balance"] == shown["account"]["balance"]
    assert foretold["after"]["greeks"].keys() == shown["summary"]["greeks"].keys()
    for symbol, greeks in shown["summary"]["greeks"].items():
        assert foretold["after"]["greeks"][symbol] == pytest.approx(greeks, rel=within)
