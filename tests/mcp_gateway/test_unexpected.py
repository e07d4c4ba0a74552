"""A bug behind a tool or the resource is logged, and answered like any other failure."""

import pytest
from mcp import MCPError

from portfolio.service import AccountService
from tests.harness.agent import exact

URI = "portfolio://status"


@pytest.fixture
def broken(monkeypatch):
    async def fail(*arguments):
        raise ArithmeticError("a private detail")

    for method in "read", "quotes", "confirm", "stored_snapshot":
        monkeypatch.setattr(AccountService, method, fail)


async def reply_to(request):
    """The error in a tool's answer, or the data of a protocol error."""
    try:
        result = await request
    except MCPError as error:
        return (error.data or {}).get("error", {})
    return exact(result.content[0].text)["error"]


async def test_a_read_that_breaks_is_a_logged_failure_without_the_exception_s_text(rig, broken, caplog):
    async with rig.agent() as agent:

        async def listen():
            async with agent.client.listen(resource_subscriptions=[URI]):
                pass

        errors = [
            await reply_to(agent.client.call_tool("portfolio_status")),
            await reply_to(agent.client.call_tool("get_quote", {"symbols": "SPY"})),
            await reply_to(agent.client.read_resource(URI)),
            await reply_to(listen()),
        ]
        await agent.call("market_pulse")
    assert [error.get("code") for error in errors] == ["backend_unavailable"] * 4
    assert "a private detail" not in str(errors)
    assert caplog.text.count("ArithmeticError: a private detail") == 4


async def test_a_trade_that_breaks_is_never_said_to_be_unsent(rig, broken):
    async with rig.agent() as agent:
        error = await reply_to(agent.client.call_tool("execute_trade", {"trade_id": "t", "action": "confirm"}))
    assert error.get("code") == "outcome_unknown"
