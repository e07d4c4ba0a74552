"""While the database is away, no order is sent, and a cancel still is."""

import logging

import pytest

from tests.harness.gated import gated_account
from tests.harness.waiting import until


@pytest.fixture
async def account(kind, rig, postgres):
    account = await gated_account(kind, rig, postgres.url)
    account.open()
    return account


@pytest.mark.parametrize("kind", ["paper", "schwab"])
async def test_orders_are_refused_and_a_cancel_is_sent_and_audited_afterwards(account, postgres):
    agent = await account.agent()
    working = await agent.trade(limit_price=90)
    plan = await agent.plan()
    started_since = await account.agent()
    await postgres.stop()
    assert (await agent.refusal())["code"] == "backend_unavailable"
    assert (await agent.confirm(plan))["code"] == "backend_unavailable"
    assert account.sent == 1
    assert (await started_since.cancel(working))["status"] == "cancelled"

    await postgres.start()

    async def is_audited():
        statuses = [line.details["status"] for line in await account.audit("outcome")]
        return "cancelled" in statuses and await account.audit("cancel")

    [line] = await until(is_audited)
    assert line.trade_id == working["trade_id"]


@pytest.mark.parametrize("kind", ["paper", "alpaca"])
async def test_an_order_that_waits_for_approval_is_not_said_to_be_cancelled(account, postgres):
    agent = await account.agent(approve_over=0)
    waiting = await agent.trade()
    assert waiting["status"] == "awaiting_approval"
    await postgres.stop()
    assert (await agent.cancel(waiting))["code"] == "backend_unavailable"

    await postgres.start()

    async def is_cancelled():
        return (await agent.cancel(waiting)).get("status") == "cancelled"

    await until(is_cancelled)
    assert (await agent.status())["pending_trades"] == []


@pytest.mark.parametrize("kind", ["alpaca"])
async def test_the_owners_order_is_not_cancelled_either(account, postgres):
    own = account.backend.place_as_owner("SPY", "buy", 1, limit=90)
    agent = await account.agent()
    await postgres.stop()
    assert (await agent.cancel({"trade_id": own.id}))["code"] == "backend_unavailable"
    assert account.backend.cancels_received == []


async def test_a_gateway_that_has_none_logs_each_trade(rig, caplog):
    caplog.set_level(logging.INFO, "portfolio")
    async with rig.agent() as agent:
        done = await agent.trade("buy", 3)
    lines = [
        (record.getMessage(), record.fields["outcome"])
        for record in caplog.records
        if record.name == "portfolio.trading"
    ]
    assert lines == [("Plan: Buy 3 SPY at the market.", "pending"), (f"Confirm {done['trade_id']}.", "executed")]
