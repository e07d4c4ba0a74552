"""The four limits and the halt, through MCP, on each kind of account."""

import pytest

from foliocast.settings.database_url import sqlite_url
from paper_backend import accounts
from paper_backend.accounts import add_token
from portfolio.orders import tracking
from portfolio.orders.facts import FactReader
from portfolio.service import AccountService
from schemas.errors import Failure
from tests.harness.agent import http_agent
from tests.harness.gated import BROKERS
from tests.harness.waiting import until

A_DAY = 86_400
at_brokers = pytest.mark.parametrize("kind", BROKERS)
on_one_of_each = pytest.mark.parametrize("kind", ["paper", "alpaca"])


async def test_an_order_within_the_limits_is_executed_and_shown(account):
    agent = await account.agent(max_order=1000, max_daily=1000, max_position_pct=1, symbols="spy")
    done = await agent.trade("buy", 10)
    assert (done["status"], done["quantity"], done["executed_price"], done["total"]) == ("executed", 10, 100, 1000)
    assert account.holding("SPY") == 10
    [fill] = [trade for trade in (await agent.status())["recent_trades"] if trade["symbol"] == "SPY"]
    assert done["trade_id"] in (fill["trade_id"], fill.get("order_id"))


@pytest.mark.parametrize(
    ("rule", "told"),
    [
        ({"max_order": 999}, "FOLIOCAST_MAX_ORDER allows $999.00"),
        ({"max_daily": 999}, "leaves $999.00"),
        ({"max_position_pct": 0.5}, "leaves $525.00"),
        ({"symbols": "KO, BRK.B"}, "only in KO, BRK.B"),
    ],
)
async def test_a_plan_that_breaks_a_limit_is_told_the_rule_and_the_room(account, rule, told):
    agent = await account.agent(**rule)
    refusal = await agent.refusal("buy", 10)
    assert refusal["code"] == "not_allowed"
    assert told in refusal["message"]
    assert {request.method for request in account.backend.requests} == {"GET"}
    assert [line.details["code"] for line in await account.audit("refusal")] == ["not_allowed"]


@pytest.mark.parametrize("kind", ["paper"])
async def test_a_stock_that_is_held_is_quoted_only_before_a_refusal(account):
    def quotes():
        return sum("/quote" in request.route for request in account.backend.requests)

    agent = await account.agent(max_order=1000)
    await agent.trade("buy", 1)
    before = quotes()
    assert before > 0
    await agent.plan("buy", 10)
    assert quotes() == before

    del account.backend.requests[:]
    assert (await agent.refusal("buy", 11))["code"] == "not_allowed"
    assert quotes() == 1
    assert {request.method for request in account.backend.requests} == {"GET"}


async def test_the_rules_are_checked_again_at_the_confirm(account):
    agent = await account.agent(max_daily=1500)
    first = await agent.plan("buy", 10)
    second = await agent.plan("buy", 10)
    assert (await agent.confirm(first))["status"] == "executed"
    refusal = await agent.confirm(second)
    assert refusal["code"] == "not_allowed"
    assert "leaves $500.00" in refusal["message"]
    assert account.sent == 1


@at_brokers
async def test_a_market_order_at_a_broker_is_judged_at_the_price_of_its_confirm(account):
    agent = await account.agent(max_order=1000)
    plan = await agent.plan("buy", 10)
    assert plan["price_is_estimate"] is True
    await account.set_price("SPY", 101)
    assert (await agent.confirm(plan))["code"] == "not_allowed"


async def test_small_orders_cannot_pass_the_share_of_equity(account):
    agent = await account.agent(max_position_pct=1)  # of 105,000
    await agent.trade("buy", 4)
    await agent.trade("buy", 4, limit_price=50)
    await agent.plan("buy", 4)
    assert "leaves $50.00" in (await agent.refusal("buy", 1))["message"]


async def test_an_order_that_reduces_is_neither_blocked_nor_counted(account):
    agent = await account.agent(max_order=100, max_daily=100, max_position_pct=1, symbols="SPY")
    assert (await agent.trade("sell", 100, "KO"))["status"] == "executed"
    assert (await agent.trade("buy", 1))["status"] == "executed"


async def test_a_short_sale_counts_at_one_and_a_half_times_its_value(account):
    agent = await account.agent(max_order=1500)
    assert (await agent.plan("sell_short", 10))["dollars_at_risk"] == 1500
    assert (await agent.refusal("sell_short", 10, limit_price=101))["code"] == "not_allowed"


async def test_a_cancel_gives_the_day_back_what_was_not_filled(account):
    agent = await account.agent(max_daily=1000)
    working = await agent.trade("buy", 10, limit_price=90)
    assert (await agent.refusal("buy", 2))["code"] == "not_allowed"
    assert (await agent.cancel(working))["status"] == "cancelled"
    assert (await agent.trade("buy", 10))["status"] == "executed"


@at_brokers
async def test_a_part_that_was_filled_stays_counted(account):
    agent = await account.agent(max_daily=1000)
    account.backend.fills_orders = False
    working = await agent.trade("buy", 10, limit_price=100)
    account.backend.fill_part(account.backend.held_orders[0].id, 4)
    ended = await agent.cancel(working)
    assert (ended["status"], ended["filled_quantity"]) == ("partially_filled", 4)
    assert "leaves $600.00" in (await agent.refusal("buy", 7))["message"]


@on_one_of_each
async def test_an_open_order_counts_on_each_day_and_a_fill_only_on_its_own(account):
    agent = await account.agent(max_daily=1000)
    await agent.trade("buy", 5)
    await agent.trade("buy", 10, limit_price=30, time_in_force="gtc")
    account.clock.ahead += A_DAY
    await account.set_price("SPY", 100)
    await account.set_price("KO", 50)
    assert "leaves $700.00" in (await agent.refusal("buy", 8))["message"]


async def test_an_order_that_has_expired_unasked_gives_its_share_back(account, kind):
    agent = await account.agent(max_daily=1000)
    await agent.trade("buy", 10, limit_price=90)
    account.clock.ahead += A_DAY
    if kind != "paper":
        account.backend.expire_day_orders()
    await account.set_price("SPY", 100)
    await account.set_price("KO", 50)
    assert (await agent.trade("buy", 10))["status"] == "executed"


@on_one_of_each
async def test_stored_rules_bind_a_gateway_that_was_started_without_them(account):
    await account.agent(max_order=500)
    await until(account.person.rules)
    other = await account.agent()
    assert (await other.refusal("buy", 10))["code"] == "not_allowed"


@on_one_of_each
async def test_a_gateway_keeps_to_its_own_rule_when_another_stores_a_looser_one(account):
    strict = await account.agent(max_order=500)
    await strict.plan()
    loose = await account.agent(max_order=5000)
    assert (await loose.plan("buy", 10))["status"] == "pending"
    assert (await strict.refusal("buy", 10))["code"] == "not_allowed"


@on_one_of_each
async def test_a_workers_rules_are_stored(account):
    await account.worker(symbols="KO")
    [rules] = (await until(account.person.rules)).values()
    assert rules.symbols == ("KO",)


async def test_a_halt_stops_plans_and_confirms_but_no_cancel(account):
    agent = await account.agent()
    plan = await agent.plan("sell", 1, "KO")
    working = await agent.trade("buy", 1, limit_price=90)
    await account.person.halt("all")
    assert (await agent.refusal("sell", 1, "KO"))["code"] == "not_allowed"
    assert "halted" in (await agent.confirm(plan))["message"]
    assert (await agent.confirm(working))["status"] == "working"
    assert (await agent.cancel(working))["status"] == "cancelled"
    await account.person.resume()
    assert (await agent.confirm(plan))["status"] == "executed"


async def test_a_halt_for_all_but_reducing_orders(account):
    agent = await account.agent()
    await account.person.halt("reducing", account.account_id)
    assert (await agent.refusal("buy", 1))["code"] == "not_allowed"
    assert (await agent.trade("sell", 1, "KO"))["status"] == "executed"


@pytest.mark.parametrize("kind", ["paper"])
async def test_one_account_can_be_resumed_until_all_are_halted_again(account):
    agent = await account.agent()
    await account.person.halt("all", "another")
    await agent.plan()
    await account.person.halt("all")
    await account.person.resume(account.account_id)
    await agent.plan()
    await account.person.halt("all")
    assert (await agent.refusal())["code"] == "not_allowed"


async def test_a_plan_tells_its_effect(account):
    agent = await account.agent()
    working = await agent.trade("buy", 10, "KO", limit_price=45)
    plan = await agent.plan("buy", 10, "KO", limit_price=45)
    assert (plan["needs_approval"], plan["dollars_at_risk"], plan["largest_loss"]) == (False, 450, 450)
    [after] = plan["positions_after"]
    assert (after["symbol"], after["quantity"], float(after["weight_pct"])) == ("KO", 110, 5.24)
    assert plan["equal_order"] == working["trade_id"]
    assert plan["effect"].startswith("Buy 10 KO for at most 45")


@pytest.mark.parametrize("kind", ["paper"])
async def test_a_plan_made_at_the_platform_is_checked_at_its_confirm(account):
    past_the_gate = await account.agent(FOLIOCAST_DATABASE_URL="")
    large = await past_the_gate.plan("buy", 10)
    small = await past_the_gate.plan("buy", 1)
    agent = await account.agent(max_order=500)
    assert (await agent.confirm(large))["code"] == "not_allowed"
    assert (await agent.confirm(small))["status"] == "executed"
    assert (await agent.confirm({"trade_id": "no-such"}))["code"] == "rejected"
    assert account.sent == 1


@pytest.mark.parametrize("kind", ["paper"])
async def test_expired_orders_count_for_nothing_even_before_they_are_asked_about(account, monkeypatch):
    monkeypatch.setattr(tracking, "MOST_CAUGHT_UP", 0)
    await (await account.agent()).trade("buy", 10, limit_price=90)
    account.clock.ahead += A_DAY
    await account.set_price("SPY", 100)
    await account.set_price("KO", 50)
    assert (await (await account.agent(max_daily=100)).trade())["status"] == "executed"


async def test_a_token_that_the_accounts_file_does_not_name_gets_no_other_accounts_rules(rig, tmp_path):
    rig.with_accounts({"strict": "strict-token", "loose": "loose-token"})
    config = tmp_path / "accounts.toml"
    first, second = config.read_text().split("\n\n")
    config.write_text(f"{first}\nmax_order = 1\n\n{second}max_order = 1000000\n")
    add_token(rig.platform.db, "strict", "second-token")
    url = await rig.http_gateway(
        FOLIOCAST_DATABASE_URL=sqlite_url(tmp_path / "foliocast.db"), FOLIOCAST_MAX_ORDER=10**6
    )
    for token in "strict-token", "second-token":
        async with http_agent(url, token) as agent:
            assert "allows $1.00" in (await agent.refusal())["message"]


@pytest.mark.parametrize("kind", ["paper", "alpaca"])
@pytest.mark.parametrize("has_quote", [True, False])
async def test_an_order_in_dollars_is_told_to_retry_while_there_is_no_snapshot(account, monkeypatch, has_quote):
    async def away(*arguments):
        raise Failure("backend_unavailable", "It is away.", 7)

    agent = await account.agent(max_order=1000)
    monkeypatch.setattr(AccountService, "read", away)
    if not has_quote:
        monkeypatch.setattr(FactReader, "quotes", away)
    error = await agent.error("plan_trade", symbol="SPY", side="buy", amount=500)
    assert (error["code"], error["retry_after_s"]) == ("not_allowed", 7)
    assert "needs a fresh snapshot" in error["message"]


@pytest.mark.parametrize("kind", ["paper"])
async def test_the_day_s_total_has_orders_from_before_the_rule_and_before_a_reset(account):
    await (await account.agent()).trade("buy", 8)
    accounts.reset(account.backend.db, account.account_id, account.clock())
    message = (await (await account.agent(max_daily=1000)).refusal("buy", 3))["message"]
    assert "come to $800.00, which leaves $200.00. The total starts anew at midnight in New York" in message
