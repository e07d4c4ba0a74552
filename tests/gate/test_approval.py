"""Orders that wait for a person."""

import asyncio

import pytest

from database import outbox
from portfolio.orders import oversight
from schemas.errors import Failure
from schemas.rules.gate import approval
from tests.harness.broker_orders import option
from tests.harness.notified import hook
from tests.harness.waiting import until

MINUTE = 60
on_paper = pytest.mark.parametrize("kind", ["paper"])
on_one_of_each = pytest.mark.parametrize("kind", ["paper", "alpaca"])


async def waiting(agent, *order, **terms):
    answer = await agent.confirm(await agent.plan(*order, **terms))
    assert answer["status"] == "awaiting_approval", answer
    return answer


async def stages(agent):
    return {row["trade_id"]: row["stage"] for row in (await agent.status())["pending_trades"]}


async def test_an_order_over_the_threshold_waits_and_goes_once_approved(account):
    agent = await account.agent(approve_over=500)
    assert (await agent.trade("buy", 5))["status"] == "executed"
    plan = await agent.plan("buy", 6)
    assert plan["needs_approval"] is True
    for _ in range(2):
        answer = await agent.confirm(plan)
        assert f"foliocast approve {plan['trade_id']}" in answer["message"]
    assert await stages(agent) == {plan["trade_id"]: "awaiting_approval"}
    assert account.sent == 1

    await account.worker()
    await account.approve(plan)
    assert await stages(agent) == {plan["trade_id"]: "planned"}
    for _ in range(2):
        assert (await agent.confirm(plan))["status"] == "executed"
    assert (account.sent, account.holding("SPY")) == (2, 11)
    actions = [line.action for line in await account.audit() if line.trade_id == plan["trade_id"]]
    assert actions[:5] == ["plan", "approval_asked", "approval", "sent", "outcome"]


@on_one_of_each
async def test_a_refused_order_is_not_allowed_and_is_no_longer_shown(account):
    agent = await account.agent(approve_over=0)
    await account.worker()
    order = await waiting(agent)
    await account.reject(order)
    assert (await agent.confirm(order))["code"] == "not_allowed"
    assert await stages(agent) == {}
    assert account.sent == 0


@on_one_of_each
async def test_a_waiting_order_can_be_cancelled_and_then_not_approved(account):
    agent = await account.agent(approve_over=0)
    order = await waiting(agent, "sell", 100, "KO")
    assert (await agent.cancel(order))["status"] == "cancelled"
    assert await stages(agent) == {}
    with pytest.raises(Failure, match="was cancelled"):
        await account.approve(order)
    assert (await agent.confirm(order))["code"] == "rejected"
    assert (await agent.plan("sell", 100, "KO"))["status"] == "pending"


@on_paper
async def test_a_plan_cannot_be_approved_before_it_is_confirmed(account):
    agent = await account.agent(approve_over=0)
    with pytest.raises(Failure, match="only a plan"):
        await account.approve(await agent.plan())


@on_one_of_each
async def test_an_order_that_reduces_counts_at_its_value(account):
    agent = await account.agent(approve_over=500)
    assert (await agent.trade("sell", 10, "KO"))["status"] == "executed"
    await waiting(agent, "sell", 11, "KO")


@on_one_of_each
async def test_an_approval_holds_for_15_minutes(account):
    agent = await account.agent(approve_over=0)
    order = await waiting(agent, limit_price=90)
    await account.approve(order)
    account.clock.ahead += 15 * MINUTE + 1
    again = await agent.confirm(order)
    assert again["status"] == "awaiting_approval"
    assert "over 15 minutes old" in again["message"]
    await account.approve(order)
    assert (await agent.confirm(order))["status"] == "working"


@on_one_of_each
@pytest.mark.parametrize(("price", "status"), [(90, "executed"), (101, "executed"), ("101.01", "awaiting_approval")])
async def test_an_approval_is_void_if_the_price_moves_over_1_percent_against_the_account(account, price, status):
    agent = await account.agent(approve_over=0)
    order = await waiting(agent)
    await account.approve(order)
    account.clock.ahead += 2 * MINUTE
    await account.set_price("SPY", price)
    assert (await agent.confirm(order))["status"] == status


@on_one_of_each
async def test_no_move_voids_the_approval_of_an_order_that_reduces(account):
    agent = await account.agent(approve_over=0)
    order = await waiting(agent, "sell", 100, "KO")
    await account.approve(order)
    account.clock.ahead += 2 * MINUTE
    await account.set_price("KO", 40)
    assert (await agent.confirm(order))["executed_price"] == 40


@on_paper
async def test_a_plan_whose_lock_has_lapsed_keeps_its_id_to_the_end(account):
    agent = await account.agent(approve_over=0)
    order = await waiting(agent, limit_price=90)
    account.clock.ahead += 5 * MINUTE
    assert await stages(agent) == {order["trade_id"]: "awaiting_approval"}
    await account.approve(order)
    answers = await asyncio.gather(*(agent.confirm(order) for _ in range(5)))
    assert {(answer["trade_id"], answer["status"]) for answer in answers} == {(order["trade_id"], "working")}
    assert await stages(agent) == {order["trade_id"]: "working"}
    await account.set_price("SPY", 89)
    assert (await agent.confirm(order))["status"] == "executed"
    [fill] = (await agent.status())["recent_trades"]
    assert fill["order_id"] == order["trade_id"]
    assert account.holding("SPY") == 1


@on_one_of_each
async def test_a_limit_or_a_halt_outranks_an_approval(account):
    agent = await account.agent(approve_over=500, max_daily=1000)
    order = await waiting(agent, "buy", 6)
    await account.approve(order)
    await account.person.halt("all")
    assert "halted" in (await agent.confirm(order))["message"]
    await account.person.resume()
    await agent.trade("buy", 5)
    assert "FOLIOCAST_MAX_DAILY" in (await agent.confirm(order))["message"]


@on_one_of_each
async def test_an_order_waits_for_an_hour(account):
    agent = await account.agent(approve_over=0)
    order = await waiting(agent)
    account.clock.ahead += 61 * MINUTE
    assert await account.person.waiting() == []
    assert await stages(agent) == {}
    assert "expired" in (await agent.confirm(order))["message"]


@on_one_of_each
async def test_an_approval_is_of_what_was_shown(account):
    agent = await account.agent(approve_over=0)
    order = await waiting(agent)
    [shown] = await account.person.waiting()
    await account.approve(order)
    account.clock.ahead += 2 * MINUTE
    await account.set_price("SPY", 150)
    await agent.confirm(order)
    with pytest.raises(Failure, match="changed since it was shown"):
        await account.person.approve(shown)


@on_paper
async def test_a_person_is_told_once(account):
    async with hook() as phone:
        await account.worker(notify=phone.url)
        agent = await account.agent(approve_over=0)
        first = await waiting(agent, "buy", 7)
        await agent.confirm(first)
        second = await waiting(agent, "buy", 8)
        await until(lambda: any(second["trade_id"] in text for text in phone.accepted))
    assert len(phone.accepted) == 2
    assert "Buy 7 SPY at the market" in phone.accepted[0]


@on_paper
async def test_only_so_many_orders_wait(account, monkeypatch):
    monkeypatch.setattr(approval, "MAX_WAITING", 2)
    agent = await account.agent(approve_over=0)
    await waiting(agent)
    await waiting(agent)
    assert "already wait" in (await agent.confirm(await agent.plan()))["message"]


@on_paper
async def test_only_so_many_notifications_are_sent_in_an_hour(account, monkeypatch):
    monkeypatch.setattr(approval, "MOST_NOTIFIED_IN_AN_HOUR", 2)
    agent = await account.agent(approve_over=0)
    for _ in range(3):
        await agent.cancel(await waiting(agent))
    assert len(await account.database.read(outbox.waiting)) == 2


@pytest.mark.parametrize("kind", ["alpaca"])
async def test_an_approval_is_void_once_the_option_that_covered_the_order_is_sold(unopened):
    long, written = option(95, "put"), option(100, "put")
    await unopened.set_price(long, "0.10")
    await unopened.set_price(written, 1)
    unopened.open({long: 5})
    agent = await unopened.agent(approve_over=1000)
    put = {"option_type": "put", "expiration": str(long.expiration)}
    order = await waiting(agent, "sell_short", 5, strike=100, limit_price=2, **put)
    await unopened.approve(order)
    assert (await agent.trade("sell", 5, strike=95, **put))["status"] == "executed"
    again = await agent.confirm(order)
    assert "more at risk than was approved" in again["message"]
    assert "$50,000.00" in again["effect"]


@on_one_of_each
async def test_with_no_worker_a_refused_sale_is_gone_at_once_and_frees_its_shares(account):
    agent = await account.agent(approve_over=1000)
    await account.reject(await waiting(agent, "sell", 100, "KO"))
    assert await stages(agent) == {}
    assert (await agent.trade("sell", 10, "KO"))["status"] == "executed"


async def test_the_history_names_the_approved_order_in_its_fill(account):
    agent = await account.agent(approve_over=0)
    order = await waiting(agent)
    account.clock.ahead += 2 * MINUTE
    await account.approve(order)
    assert [each.order.trade_id for each in await account.person.approved()] == [order["trade_id"]]
    await agent.confirm(order)
    await account.worker()

    async def order_ids():
        return [trade.get("order_id") for trade in (await agent.call("list_trades", symbols="SPY"))["trades"]]

    assert await until(order_ids) == [order["trade_id"]]


@on_paper
async def test_a_waiting_purchase_is_told_of_a_halt_that_lets_only_sales_through(account):
    agent = await account.agent(approve_over=0)
    order = await waiting(agent)
    await account.person.halt("reducing")
    assert (await agent.confirm(order))["code"] == "not_allowed"


@on_paper
@pytest.mark.parametrize(("later", "told"), [(50, 0), (500, 1)])
async def test_a_person_is_told_when_a_rule_is_loosened(account, later, told):
    for limit in 100, later:
        await (await account.agent(max_order=limit)).plan(limit_price=1)
    assert len(await account.database.read(outbox.waiting)) == told


@on_one_of_each
async def test_a_person_is_shown_what_an_order_that_fills_at_once_comes_to(account):
    agent = await account.agent(approve_over=0)
    for price in {"stop_price": 1}, {"limit_price": 900}:
        plan = await agent.plan("buy", 3, **price)
        assert "already reached" in plan["effect"]
        await agent.confirm(plan)
    assert ["it costs $300.00" in each.order.approval.text for each in await account.person.waiting()] == [True, True]


@pytest.mark.parametrize("kind", ["alpaca"])
async def test_an_agent_is_told_when_no_worker_has_its_gateway_s_url(account):
    account.clock.ahead = 0  # a worker dates its note by the real clock
    async with hook() as phone:
        await account.worker()
        agent = await account.agent(approve_over=0, notify=phone.url)
        order = await waiting(agent)
        for answer in order, await agent.confirm(order):
            assert "FOLIOCAST_NOTIFY has not been told" in answer["message"]
            assert "`foliocast down`" in answer["message"]
        assert "FOLIOCAST_NOTIFY" not in (await waiting(await account.agent()))["message"]
        await account.worker(notify=phone.url)
        assert "FOLIOCAST_NOTIFY" not in (await waiting(agent))["message"]


@on_paper
async def test_a_person_is_not_told_of_an_order_that_no_longer_waits(account, monkeypatch):
    monkeypatch.setattr(oversight, "WORKER_PATIENCE", 0)
    agent = await account.agent(approve_over=0)
    await waiting(agent, "buy", 1)
    account.clock.ahead += 61 * MINUTE
    await account.approve(await waiting(agent, "buy", 2))
    await account.reject(await waiting(agent, "buy", 3))
    await agent.cancel(await waiting(agent, "buy", 4))
    asked_twice = await waiting(agent, "buy", 5)
    await account.approve(asked_twice)
    account.clock.ahead += 16 * MINUTE
    await account.set_price("SPY", 120)
    await agent.confirm(asked_twice)

    async def none_is_left():
        return not await account.database.read(outbox.waiting)

    async with hook() as phone:
        await account.worker(notify=phone.url)
        await until(none_is_left)
    [text] = phone.accepted
    assert "Buy 5 SPY at the market, now 120" in text
