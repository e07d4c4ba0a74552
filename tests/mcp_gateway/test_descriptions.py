"""The tools that trade say what this account can do, as far as that is known without asking."""

import json
from typing import get_args

import pytest

from backends.platform import PlatformBackend
from mcp_gateway.tools import listing
from schemas.account_kind import AccountKind
from schemas.orders import Order
from tests.harness.agent import http_agent, stdio_agent
from tests.harness.local_gateway import local_agent
from tests.harness.platform import ACCOUNT, TOKEN, reply
from tests.harness.waiting import until

SIMULATED = "This is a paper account on simulated prices"
REAL = "This is a paper account on real prices"


async def description(agent):
    tools = (await agent.client.list_tools()).tools
    return next(tool.description for tool in tools if tool.name == "plan_trade")


@pytest.mark.parametrize("kind", get_args(AccountKind))
def test_every_account_s_listing_is_small_and_offers_each_term_of_an_order(kind):
    tools = listing(read_only=False, account_kind=kind)
    assert len(json.dumps(tools)) < 10_000
    assert len(json.dumps(listing(read_only=False, account_kind=kind, has_database=True))) < 15_000
    [plan] = [tool for tool in tools if tool["name"] == "plan_trade"]
    assert set(plan["inputSchema"]["properties"]) == set(Order.__struct_fields__)


@pytest.mark.parametrize("kind", ["paper_simulated", "unknown"])
def test_an_agent_is_told_that_a_mistyped_symbol_trades_on_simulated_prices(kind):
    descriptions = {tool["name"]: tool["description"] for tool in listing(read_only=False, account_kind=kind)}
    assert "mistyped one, has a made-up price" in descriptions["plan_trade"]
    assert "any symbol has one" in descriptions["get_quote"]


def test_a_broker_s_account_is_promised_no_lock_and_no_reservation():
    descriptions = {tool["name"]: tool["description"] for tool in listing(read_only=False, account_kind="broker")}
    assert "reserves nothing" in descriptions["plan_trade"]
    assert "A market order too may be `working`" in descriptions["execute_trade"]
    assert "lock" not in descriptions["plan_trade"] + descriptions["execute_trade"]


@pytest.mark.parametrize("has_database", [True, False])
def test_rules_and_approval_are_described_where_there_can_be_any(has_database):
    text = json.dumps(listing(read_only=False, account_kind="platform", has_database=has_database))
    assert ("`awaiting_approval`" in text) == has_database
    assert ("`not_allowed`" in text) == has_database


async def test_cancelling_a_filled_market_order_gives_the_error_that_is_described(rig):
    async with rig.agent() as agent:
        filled = await agent.trade()
        error = await agent.error("execute_trade", trade_id=filled["trade_id"], action="cancel")
        [tool] = [tool for tool in (await agent.client.list_tools()).tools if tool.name == "execute_trade"]
    assert f"a filled market order or an expired plan is the error `{error['code']}`" in tool.description


async def test_listing_asks_no_backend_and_then_covers_every_kind_of_account(rig):
    async with rig.agent() as agent:
        text = await description(agent)
    assert rig.platform.requests == []
    for part in "`unsupported`", "150%", "midnight", "at the close":
        assert part in text


@pytest.mark.parametrize(
    ("price_source", "said", "not_said"),
    [("simulated", SIMULATED, "unsupported"), ("alpaca", REAL, "midnight"), (None, "`unsupported`", "150%")],
)
async def test_once_the_backend_has_answered_the_description_is_its_own(rig, price_source, said, not_said):
    account = {"account_id": ACCOUNT, "balance": 1, "starting_balance": 1, "buying_power": 1}
    account |= {"as_of": "2026-07-01T14:00:00Z", "price_source": price_source}
    with rig.platform.answering(reply(account), "/account"):
        async with local_agent(rig.environ()) as agent:
            await agent.status()
            text = await description(agent)
    assert said in text
    assert not_said not in text


async def test_over_http_the_first_listing_knows_what_the_worker_does(rig, store, pool):
    await rig.worker()
    await until(lambda: store.read_checked_credentials(PlatformBackend(pool, rig.platform.url, TOKEN).fingerprint))
    async with http_agent(await rig.http_gateway(), TOKEN) as agent:
        assert SIMULATED in await description(agent)


async def test_the_embedded_account_is_described_from_the_first_listing(newcomer):
    async with stdio_agent(newcomer) as agent:
        assert SIMULATED in await description(agent)
        await agent.status()  # so that the stack is not still starting when it is stopped
