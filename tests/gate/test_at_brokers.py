"""What only a broker does: no plans, late rejections, lists that lag, and the owner's own orders."""

import pytest

from tests.harness.broker_orders import fault
from tests.harness.broker_trading import DROP
from tests.harness.gated import BROKERS
from tests.harness.waiting import until

pytestmark = pytest.mark.parametrize("kind", BROKERS)


def codes(snapshot):
    return [warning["code"] for warning in snapshot["summary"]["warnings"]]


def pending(snapshot):
    return [(row["trade_id"], row["stage"]) for row in snapshot["pending_trades"]]


async def test_without_the_setting_nothing_can_be_sent(account):
    agent = await account.agent(orders="")
    assert (await agent.refusal())["code"] == "unsupported"
    assert (await agent.confirm({"trade_id": "ord-1"}))["code"] == "unsupported"
    assert (await agent.cancel({"trade_id": "ord-1"}))["code"] == "unsupported"
    assert {request.method for request in account.backend.requests} <= {"GET"}


async def test_each_step_shows_at_once_on_another_gateway_under_one_id(account):
    await account.worker(CACHE_TTL_PORTFOLIO=600)
    agent = await account.agent(CACHE_TTL_PORTFOLIO=600)
    other = await account.agent(CACHE_TTL_PORTFOLIO=600)
    plan = await agent.plan(limit_price=90)
    snapshot = await other.status()
    assert snapshot["freshness"]["source"] == "snapshot"
    assert pending(snapshot) == [(plan["trade_id"], "planned")]
    await agent.confirm(plan)
    assert pending(await other.status()) == [(plan["trade_id"], "working")]
    await other.cancel(plan)
    assert pending(await agent.status()) == []


async def test_a_plan_lapses(account):
    agent = await account.agent()
    plan = await agent.plan()
    account.clock.ahead += 61
    assert pending(await agent.status()) == []
    assert "expired" in (await agent.confirm(plan))["message"]
    assert account.sent == 0


async def test_a_worker_restores_the_plans_that_nats_has_lost(account, rig):
    await account.worker()
    agent = await account.agent()
    plan = await agent.plan()
    await rig.nats.jetstream().delete_stream("KV_foliocast_plans")
    await rig.announce(account.account_id)

    async def is_restored():
        info = await rig.nats.jetstream().streams_info()
        return any(each.config.name == "KV_foliocast_plans" and each.state.messages for each in info)

    await until(is_restored)
    await rig.settled(lambda snapshot: pending(snapshot) == [(plan["trade_id"], "planned")], account.account_id)


async def test_without_nats_a_plan_still_shows(account, rig):
    agent = await account.agent()
    other = await account.agent()
    rig.server.kill()
    plan = await agent.plan()
    assert plan["announced"] is False
    assert pending(await other.status()) == [(plan["trade_id"], "planned")]


async def test_sell_never_opens_a_short(account):
    agent = await account.agent()
    assert "holds 0" in (await agent.refusal("sell", 1))["message"]
    assert "holds 100" in (await agent.refusal("sell", 101, "KO"))["message"]


async def test_the_owners_stop_reserves_its_shares_and_cannot_be_cancelled(account):
    stop = account.backend.place_as_owner("KO", "sell", 60, stop=40)
    agent = await account.agent()
    assert (
        "reserve 60. Those have just filled, or are the owner's" in (await agent.refusal("sell", 41, "KO"))["message"]
    )
    assert (await agent.cancel({"trade_id": stop.id}))["code"] == "not_allowed"
    assert account.backend.cancels_received == []


async def test_a_position_can_be_sold_in_quick_parts(account):
    agent = await account.agent()
    for _ in range(4):
        assert (await agent.trade("sell", 25, "KO"))["status"] == "executed"
    assert (await agent.refusal("sell", 1, "KO"))["code"] == "rejected"


async def test_shares_are_not_sold_again_while_only_the_positions_lag(account):
    agent = await account.agent()
    with account.backend.lagging("positions"):
        await agent.trade("sell", 100, "KO")
        assert (await agent.refusal("sell", 100, "KO"))["code"] == "rejected"


async def test_shares_that_were_just_sold_are_not_sold_again_while_the_lists_lag(account):
    agent = await account.agent()
    first = await agent.plan("sell", 100, "KO")
    second = await agent.plan("sell", 100, "KO")
    with account.backend.lagging("positions", "fills", "orders"):
        assert (await agent.confirm(first))["status"] == "executed"
        assert "lists_lag" in codes(await agent.status())
        assert (await agent.confirm(second))["code"] == "rejected"
    assert account.holding("KO") == 0
    assert "lists_lag" not in codes(await agent.status())


async def test_a_rejection_after_a_2xx_is_an_error_and_counts_for_nothing(account):
    agent = await account.agent(max_daily=100)
    account.backend.rejects_next = "Not today."
    plan = await agent.plan()
    for _ in range(2):
        assert (await agent.confirm(plan))["code"] == "rejected"
    assert account.sent == 1
    assert (await agent.trade())["status"] == "executed"


@pytest.mark.parametrize(("cancels", "status"), [("after_a_fill", "executed"), ("pending", "working")])
async def test_a_cancel_answers_with_what_is_true(account, cancels, status):
    agent = await account.agent(timeout=2)
    working = await agent.trade(limit_price=90)
    account.backend.cancels = cancels
    assert (await agent.cancel(working))["status"] == status


async def test_without_quotes_risk_is_refused_and_the_way_out_stays_open(account, kind):
    agent = await account.agent(max_order=1000)
    working = await agent.trade(limit_price=90)
    with account.backend.answering("/snapshots" if kind == "alpaca" else "/quotes", {}, 429, Retry_After=60):
        assert "has no price" in (await agent.refusal("buy", 1))["message"]
        assert (await agent.cancel(working))["status"] == "cancelled"
        sale = await agent.plan("sell", 100, "KO")
        if kind == "schwab":  # it has FOLIOCAST_APPROVE_OVER, with which no value can be compared
            assert (await agent.confirm(sale))["status"] == "awaiting_approval"
            await account.approve(sale)
        assert (await agent.confirm(sale))["status"] == "executed"


async def test_a_fill_that_nobody_asks_about_reaches_the_audit_trail(account):
    await account.worker()
    await until(lambda: account.backend.sockets)
    agent = await account.agent()
    await agent.trade(limit_price=90)
    await account.set_price("SPY", 89)

    async def statuses():
        found = [line.details["status"] for line in await account.audit("outcome")]
        return "executed" in found and found

    assert await until(statuses) == ["working", "executed"]


async def test_a_cancel_keeps_a_lost_order_from_being_sent_again(account):
    agent = await account.agent()
    plan = await agent.plan()
    account.backend.on_arrival = fault(DROP)
    assert (await agent.confirm(plan))["code"] == "outcome_unknown"
    account.backend.on_arrival = None
    assert (await agent.cancel(plan))["code"] == "outcome_unknown"
    assert (await agent.confirm(plan))["code"] == "outcome_unknown"
    assert account.backend.held_orders == []
