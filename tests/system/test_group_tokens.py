"""What a group's token and a member's reach, at a real HTTP gateway."""

import asyncio

import pytest
from mcp import MCPError

from foliocast.settings.database_url import sqlite_url
from mcp_gateway.tools import TOOLS
from tests.harness.agent import exact, http_agent

URI = "portfolio://status"
BUY = {"symbol": "SPY", "side": "buy", "quantity": 1}
ARGUMENTS = {
    "plan_trade": BUY,
    "execute_trade": {"trade_id": "trd-1", "action": "confirm"},
    "get_quote": {"symbols": "SPY"},
    "option_chain": {"symbol": "SPY"},
    "set_alert": {"metric": "equity", "direction": "below", "threshold": 5},
    "delete_alert": {"alert_id": "alt-1"},
}


@pytest.fixture
async def url(rig):
    rig.with_group("ira", "play", outside=["work"])
    rig.variables["FOLIOCAST_DATABASE_URL"] = sqlite_url(rig.folder / "foliocast.db")
    for name, symbol in ("ira", "KO"), ("play", "F"), ("work", "GE"):
        rig.platform.fill(symbol=symbol, account_id=f"id-{name}")
    await rig.worker()
    return await rig.http_gateway()


async def test_no_token_reaches_an_account_or_a_group_beyond_its_own(rig, url):
    beyond = {"ira-token": ["home", "play", "id-play", "work"], "home-token": ["work", "id-work"]}
    for token, accounts in beyond.items():
        async with http_agent(url, token) as agent:
            for account in accounts:
                for tool in TOOLS:
                    error = await agent.error(tool, **ARGUMENTS.get(tool, {}), account=account)
                    assert error["code"] == "invalid_request", tool
                    assert f"`account` is '{account}'" in error["message"]
                assert (await agent.error("what_if", trades=[BUY | {"account": account}]))["code"] == "invalid_request"
                with pytest.raises(MCPError, match="Resource not found"):
                    await agent.client.read_resource(f"{URI}/{account}")
    assert [request for request in rig.platform.requests if request.method != "GET"] == []


async def test_each_token_sees_the_rows_and_the_arguments_that_are_its_own(rig, url):
    for token, symbols in ("ira-token", {"KO"}), ("home-token", {"KO", "F"}):
        async with http_agent(url, token) as agent:
            resource = exact((await agent.client.read_resource(URI)).contents[0].text)
            for answer in resource, await agent.status(), await agent.call("list_positions"):
                assert {row["symbol"] for row in answer["stock_positions"]} == symbols
            assert {row["symbol"] for row in (await agent.call("list_trades"))["trades"]} == symbols
            listed = (await agent.client.list_tools()).tools
            assert {"account" in tool.input_schema["properties"] for tool in listed} == {token == "home-token"}
    assert rig.platform.calls(token="home-token") == []


async def test_no_token_hears_of_an_account_beyond_its_own(rig, url):
    every_uri = [URI, *(f"{URI}/{name}" for name in ("home", "ira", "play", "work"))]

    async def change(name):
        stored = await rig.settled(account_id=f"id-{name}")
        await rig.announce(f"id-{name}")
        await rig.settled(lambda snapshot: snapshot["freshness"] != stored["freshness"], f"id-{name}")

    async def heard_within_a_moment(changes):
        """All that has been sent. It waits long for the first, so that silence proves something."""
        heard = [(await asyncio.wait_for(anext(changes), 20)).uri]
        while True:
            try:
                heard.append((await asyncio.wait_for(anext(changes), 0.5)).uri)
            except TimeoutError:
                return sorted(heard)

    for name in "ira", "play", "work":
        await rig.settled(account_id=f"id-{name}")
    for token, others, own in ("ira-token", ["play", "work"], [URI]), ("home-token", ["work"], [URI, f"{URI}/ira"]):
        async with http_agent(url, token) as agent, agent.client.listen(resource_subscriptions=every_uri) as changes:
            for name in *others, "ira":
                await change(name)
            assert await heard_within_a_moment(changes) == own
