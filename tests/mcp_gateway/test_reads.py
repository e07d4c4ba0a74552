import ast
import asyncio
import contextlib
import json
import re
import time
from datetime import datetime

import pytest

from mcp_gateway import answers
from tests.harness.agent import exact, held
from tests.harness.platform import FIVE, reply
from tests.harness.waiting import until

LISTS = ("stock_positions", "option_positions", "pending_trades", "recent_trades")


def expired(snapshot):
    return time.time() > datetime.fromisoformat(snapshot["freshness"]["fresh_until"]).timestamp()


async def test_a_flat_account_has_four_empty_lists(rig):
    await rig.worker()
    async with rig.agent() as agent:
        answer = await agent.status()
    assert list(answer) == ["schema_version", "account", "summary", "freshness", *LISTS]
    assert [answer[name] for name in LISTS] == [[], [], [], []]
    assert answer["summary"]["equity"] == 100_000
    assert [warning["code"] for warning in answer["summary"]["warnings"]] == ["simulated_prices"]
    assert answer["freshness"].pop("source") == "snapshot"
    assert answer["freshness"].pop("age_ms") >= 0
    assert answer == await rig.stored()


OWN_FIGURES = {
    "account": {"account_id": "desk-7", "balance": 512.25, "starting_balance": 900.0, "buying_power": 401.5, "as_of": "2026-02-03T09:45:00-05:00"},
    "stock_positions": [{"symbol": "KO", "quantity": 4, "avg_price": 61.1, "current_price": 60.2, "market_value": 240.8, "unrealized_pl": -3.6, "unrealized_pl_pct": -1.47}],
    "option_positions": [{"symbol": "F", "option_type": "put", "strike": 12.5, "expiration": "2026-03-20", "quantity": 3, "avg_price": 0.41, "current_price": 0.5, "market_value": 150.0, "unrealized_pl": 27.0, "delta": -0.31, "gamma": 0.2, "theta": -0.004, "vega": 0.015}],
    "pending_trades": [{"trade_id": "p1", "symbol": "T", "side": "buy", "quantity": 5, "price": 22.15, "expires_at": "2026-02-03T14:45:40+00:00", "status": "pending"}],
    "recent_trades": [{"trade_id": "r1", "symbol": "KO", "side": "buy", "quantity": 4, "price": 61.1, "executed_at": "2026-02-02T15:59:01-05:00"}],
}  # fmt: skip


@pytest.fixture(params=["own", "original"])
def figures(request):
    if request.param == "own":
        return OWN_FIGURES
    spec = (request.getfixturevalue("reference") / "portfolio_status.txt").read_text()
    return ast.literal_eval(re.search(r"^\{$.*?^\}$", spec, re.S | re.M)[0].replace("...", ""))


async def test_a_backend_s_figures_come_back_field_for_field(rig, figures):
    envelopes = "positions", "positions", "trades", "trades"
    bodies = [figures["account"], *({key: figures[name]} for key, name in zip(envelopes, LISTS, strict=True))]
    with contextlib.ExitStack() as stack:
        for route, body in zip(FIVE, bodies, strict=True):
            stack.enter_context(rig.platform.answering(reply(body), route))
        await rig.worker()
        async with rig.agent() as agent:
            answer = await agent.status()
    assert answer["freshness"]["source"] == "snapshot"
    assert answer["account"].pop("mode") == "paper"
    assert answer["stock_positions"][0].pop("day_pl") is None
    assert [answer["option_positions"][0].pop(name) for name in ("day_pl", "iv", "underlying_price")] == [None] * 3
    assert answer["pending_trades"][0].pop("stage") == "planned"
    assert {name: answer[name] for name in figures} == exact(json.dumps(figures))


async def test_a_warm_read_makes_no_backend_call_even_on_a_new_gateway(rig):
    await rig.worker()
    await rig.settled()
    rig.platform.requests.clear()
    async with rig.agent() as agent:
        for _ in range(20):
            assert await agent.reads_from("snapshot")
    assert rig.platform.requests == []


async def test_fifty_reads_at_once_after_expiry_cost_one_rebuild(rig):
    await rig.worker(CACHE_TTL_PORTFOLIO=5)  # long enough for a busy machine to begin all the reads
    stored = await rig.settled()
    rig.platform.fill("buy", 7)
    async with rig.agent() as agent:
        await until(lambda: expired(stored))
        rig.platform.requests.clear()
        statuses = await asyncio.gather(*(agent.status() for _ in range(50)))
    assert {held(answer) for answer in statuses} == {7}
    assert len(rig.platform.requests) == 5


async def test_a_read_on_any_gateway_shows_each_plan_confirm_and_cancel_at_once(rig):
    await rig.worker()
    async with rig.agent() as trader, rig.agent() as reader:
        for shares in range(1, 6):
            plan = await trader.plan()
            assert [trade["trade_id"] for trade in (await reader.status())["pending_trades"]] == [plan["trade_id"]]
            done = await trader.call("execute_trade", trade_id=plan["trade_id"], action="confirm")
            answer = await reader.reads_from("snapshot")
            assert held(answer) == shares
            assert answer["account"]["balance"] == done["new_balance"]
        plan = await trader.plan()
        await reader.status()
        await trader.call("execute_trade", trade_id=plan["trade_id"], action="cancel")
        assert (await reader.status())["pending_trades"] == []


@pytest.mark.parametrize("who", ["worker", "gateway"])
async def test_with_a_ttl_of_0_on_either_side_every_read_rebuilds(rig, who):
    await rig.worker(CACHE_TTL_PORTFOLIO=0 if who == "worker" else 600)
    async with rig.agent(CACHE_TTL_PORTFOLIO=0 if who == "gateway" else 600) as agent:
        for shares in 1, 2, 3:
            rig.platform.fill()
            assert held(await agent.reads_from("snapshot")) == shares


async def test_reads_keep_the_account_warm(rig):
    await rig.worker(CACHE_TTL_PORTFOLIO=0.5, FOLIOCAST_KEEP_WARM=60)
    async with rig.agent() as agent:
        await agent.status()
    rig.platform.fill("buy", 4)
    assert (await rig.shows(4))["freshness"]["event_seq"] == 0


async def test_without_a_worker_reads_are_direct_and_uncached(rig):
    async with rig.agent() as agent:
        for shares in 1, 2:
            rig.platform.fill()
            assert held(await agent.reads_from("direct")) == shares
        assert await rig.stored() is None
        await rig.worker()
        assert await agent.reads_from("snapshot")


async def test_direct_reads_at_once_share_their_calls(rig):
    async with rig.agent() as agent:
        await asyncio.gather(*(agent.status() for _ in range(50)))
    assert rig.platform.rebuilds < 10


async def test_a_slow_backend_is_waited_for_and_not_taken_for_a_silent_worker(rig):
    await rig.worker()
    await rig.settled()
    polls = await rig.nats.subscribe("foliocast.refresh.paper-001")
    async with rig.agent() as agent:
        with rig.platform.holding("/history"):
            await rig.announce()
            reading = asyncio.create_task(agent.status())
            await until(lambda: polls.delivered >= 8)  # longer than the gateway bears silence
        assert (await reading)["freshness"]["source"] == "snapshot"


async def test_a_snapshot_is_encoded_once_however_often_it_is_read(rig, monkeypatch):
    encoded = []

    class Counted(answers.EncodedStatus):
        def __init__(self, snapshot, max_positions):
            encoded.append(snapshot)
            super().__init__(snapshot, max_positions)

    monkeypatch.setattr(answers, "EncodedStatus", Counted)
    await rig.worker()
    await rig.settled()
    async with rig.agent() as agent:
        for _ in range(5):
            await agent.status()
    assert len(encoded) == 1
