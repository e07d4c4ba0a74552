"""A read token neither lists nor reaches a tool that changes anything, and no backend sees it."""

import pytest

from foliocast.settings.database_url import sqlite_url
from tests.harness.agent import held, http_agent
from tests.harness.alpaca import AlpacaStandIn
from tests.harness.gated import CASH
from tests.harness.http_gateway import http_gateway_here
from tests.harness.processes import free_port

ACCOUNTS = """
[[account]]
name = "ira"
url = "{url}"
token_env = "IRA_TOKEN"
read_token_env = "IRA_READER"

[[account]]
name = "broker"
backend = "alpaca"
orders = true
token_env = "BROKER_TOKEN"
read_token_file = "broker-reader.txt"

[[group]]
name = "home"
accounts = ["ira", "broker"]
token_env = "HOME_TOKEN"
read_token_env = "HOME_READER"
"""
BUY = {"symbol": "SPY", "side": "buy", "quantity": 1}
ALERT = {"metric": "equity", "direction": "below", "threshold": 5}


@pytest.fixture
async def broker(rig):
    broker = await rig.stack.enter_async_context(AlpacaStandIn(rig.folder).running())
    broker.set_price("SPY", 100)
    broker.set_account(CASH, {"SPY": 3})
    rig.platform.open_account("id-ira", "ira-token")
    rig.platform.fill(quantity=2, account_id="id-ira")
    (rig.folder / "accounts.toml").write_text(ACCOUNTS.format(url=rig.platform.url))
    (rig.folder / "broker-reader.txt").write_text("broker-reader\n")
    rig.variables |= broker.variables | {
        "FOLIOCAST_CONFIG": rig.folder / "accounts.toml",
        "FOLIOCAST_DATABASE_URL": sqlite_url(rig.folder / "foliocast.db"),
        "IRA_TOKEN": "ira-token",
        "IRA_READER": "ira-reader",
        "BROKER_TOKEN": "broker-token",
        "HOME_TOKEN": "home-token",
        "HOME_READER": "home-reader",
    }
    await rig.worker()
    return broker


async def hints(agent):
    return {tool.name: tool.annotations.read_only_hint for tool in (await agent.client.list_tools()).tools}


async def test_over_http_it_only_reads_a_platform_account_a_broker_s_and_a_group(rig, broker):
    url = await http_gateway_here(rig, free_port())
    for name, where, shares in ("ira", {}, 2), ("broker", {}, 3), ("home", {"account": "ira"}, 5):
        async with http_agent(url, f"{name}-token") as owner, http_agent(url, f"{name}-reader") as reader:
            plan = await owner.plan(order_type="limit", limit_price=1, **where)
            await owner.call("set_alert", **ALERT, **where)
            alerts = (await owner.call("list_alerts", **where))["alerts"]
            calls = {
                "plan_trade": BUY,
                "execute_trade": {"trade_id": plan["trade_id"], "action": "confirm"},
                "set_alert": ALERT | {"threshold": 6},
                "delete_alert": {"alert_id": alerts[0]["alert_id"]},
            }
            every_tool = await hints(owner)
            reading = {tool for tool, only_reads in every_tool.items() if only_reads}
            assert every_tool.keys() - reading == calls.keys()
            before = len(rig.platform.requests)

            assert (await hints(reader)).keys() == reading
            for tool, arguments in calls.items():
                error = await reader.error(tool, **arguments, **where)
                assert (error["code"], "can only read" in error["message"]) == ("unsupported", True), tool
            assert held(await reader.status()) == shares
            assert (await reader.client.read_resource("portfolio://status")).contents
            await reader.call("what_if", trades=[BUY | where])
            for tool in reading:
                answer = await reader.attempt(tool, **where)
                assert "can only read" not in str(answer), tool

            assert {request.method for request in rig.platform.requests[before:]} <= {"GET"}
            assert (await reader.call("list_alerts", **where))["alerts"] == alerts
            await owner.call("execute_trade", trade_id=plan["trade_id"], action="cancel", **where)
    assert broker.received == []
    assert {request.token for request in rig.platform.requests} == {"ira-token"}
    assert broker.requests
    assert [request for request in broker.requests if "-reader" in f"{request.url} {request.raw_headers}"] == []


async def test_on_stdio_it_selects_its_account_and_only_reads(rig, broker):
    async with rig.agent_process(TRADING_TOKEN="ira-reader") as reader:
        assert set((await hints(reader)).values()) == {True}
        assert held(await reader.status()) == 2
        assert "can only read" in (await reader.refusal())["message"]
    assert {request.token for request in rig.platform.requests} == {"ira-token"}
