"""What an agent does, through the official client, on each transport and in each era of the protocol."""

import asyncio
import contextlib

import pytest
from mcp import MCPError, types

from tests.harness.agent import exact, held, http_agent
from tests.harness.platform import TOKEN

URI = "portfolio://status"


@contextlib.asynccontextmanager
async def connected(rig, transport, **options):
    await rig.worker()
    if transport == "stdio":
        opened = rig.agent_process(options)
    else:
        opened = http_agent(await rig.http_gateway(), TOKEN, **options)
    async with opened as agent:
        yield agent


async def open_the_session(agent):
    pulse = await agent.call("market_pulse")
    status = await agent.status()
    assert pulse["regime"] in ("risk_on", "neutral", "risk_off")
    assert set(pulse["active_alerts"]) == {"critical", "warning", "info"}
    assert status["account"]["balance"] == 100_000
    assert status["stock_positions"] == []


async def check_and_add_ten_shares(agent):
    before = await agent.status()
    quote = await agent.call("get_quote", symbols="SPY")
    assert 10 * quote["ask"] < before["account"]["buying_power"]
    done = await agent.trade(" Buy", "10")
    after = await agent.reads_from("snapshot")
    assert held(after) == held(before) + 10
    assert after["account"]["balance"] == before["account"]["balance"] - done["total"]


async def review_the_profit(agent):
    status = await agent.status()
    unrealized = sum(position["unrealized_pl"] for position in status["stock_positions"] + status["option_positions"])
    assert status["summary"]["total_pl"] == status["summary"]["day_pl"] == unrealized
    assert status["account"]["balance"] - status["account"]["starting_balance"] < unrealized - 1000


async def buy_and_close_a_put(agent):
    cash = (await agent.status())["account"]["balance"]
    expiration = (await agent.call("option_chain", symbol="SPY", strike_count=5))["available_expirations"][4]
    chain = await agent.call("option_chain", symbol="SPY", expiration=expiration, strike_count=5)
    put = {
        "option_type": "put",
        "strike": float(chain["expirations"][expiration]["puts"][2]["strike"]),
        "expiration": expiration,
    }
    bought = await agent.trade("buy", 2, **put)
    status = await agent.status()
    [position] = status["option_positions"]
    assert status["summary"]["greeks"]["SPY"]["delta"] == 10 + 200 * position["delta"] < 0
    sold = await agent.trade("sell", 2, **put)
    status = await agent.status()
    assert status["option_positions"] == []
    assert status["account"]["balance"] == cash - bought["total"] + sold["total"]


@pytest.mark.parametrize("mode", ["auto", "legacy"])
@pytest.mark.parametrize("transport", ["stdio", "http"])
async def test_the_workflows(rig, transport, mode):
    async with connected(rig, transport, mode=mode) as agent:
        for workflow in open_the_session, check_and_add_ten_shares, review_the_profit, buy_and_close_a_put:
            await workflow(agent)
        resource, _ = (await agent.client.list_resources()).resources
        assert held(exact((await agent.client.read_resource(resource.uri)).contents[0].text)) == 10
        with pytest.raises(MCPError, match="Resource not found"):
            await agent.client.read_resource("portfolio://other")


@pytest.mark.parametrize("transport", ["stdio", "http"])
async def test_a_listener_hears_of_somebody_else_s_trade(rig, transport):
    async with connected(rig, transport) as agent:
        await rig.settled()
        async with agent.client.listen(resource_subscriptions=[URI]) as changes:
            rig.platform.fill("buy", 3)
            await rig.announce()
            assert (await anext(aiter(changes))).uri == URI
            assert held(exact((await agent.client.read_resource(URI)).contents[0].text)) == 3


@pytest.mark.filterwarnings("ignore::mcp.MCPDeprecationWarning")
async def test_a_2025_client_on_stdio_subscribes_and_unsubscribes(rig):
    heard = asyncio.Queue()
    async with connected(rig, "stdio", mode="legacy", message_handler=heard.put) as agent:
        await rig.settled()
        await agent.client.subscribe_resource(URI)
        await rig.announce()
        notification = await heard.get()
        assert type(notification) is types.ResourceUpdatedNotification
        assert notification.params.uri == URI
        await agent.client.unsubscribe_resource(URI)
        await agent.trade()
        await agent.status()
        assert heard.empty()
