"""Approval in the MCP client's own prompt, and who the audit trail says has asked."""

import asyncio
import hashlib
import time

import pytest
from mcp import MCPError, types

from foliocast.settings.database_url import sqlite_url
from mcp_gateway import approval_prompts
from tests.harness.agent import exact, http_agent
from tests.harness.gated import gated_account

YES = types.ElicitResult(action="accept", content={"approve": True})
NO = types.ElicitResult(action="decline")
ASKS = {"approve_over": 0, "approve_in_client": 1}
ASKS_IN_A_PROCESS = {"FOLIOCAST_APPROVE_OVER": 0, "FOLIOCAST_APPROVE_IN_CLIENT": 1}
CLIENT = types.Implementation(name="desk", version="2.1")
in_both_generations = pytest.mark.parametrize("mode", ["auto", "legacy"])


@pytest.fixture
async def account(rig, tmp_path):
    account = await gated_account("alpaca", rig, sqlite_url(tmp_path / "foliocast.db"), time.time)
    account.open()
    return account


class User:
    """Gives one answer to each question, after `meanwhile` has run."""

    def __init__(self, answer, meanwhile=None):
        self.answer = answer
        self.meanwhile = meanwhile
        self.questions = []

    async def __call__(self, context, params):
        self.questions.append(params.message)
        if self.meanwhile:
            await self.meanwhile()
        return self.answer

    def options(self, mode="auto"):
        return {"mode": mode, "elicitation_callback": self, "client_info": CLIENT}


async def one_round(agent, plan, answer=None, state=None):
    """A confirm whose question, if there is one, is returned and not answered."""
    result = await agent.client.session.call_tool(
        "execute_trade",
        {"trade_id": plan["trade_id"], "action": "confirm"},
        input_responses=answer and {"approval": answer},
        request_state=state,
        allow_input_required=True,
    )
    return result if isinstance(result, types.InputRequiredResult) else exact(result.content[0].text)


@in_both_generations
async def test_a_yes_sends_the_order_and_the_audit_trail_names_the_prompt(account, mode):
    user = User(YES)
    agent = await account.agent(user.options(mode), **ASKS)
    assert (await agent.trade("buy", 3))["status"] == "executed"
    [question] = user.questions
    assert "a paper account?\nBuy 3 SPY at the market" in question
    assert account.sent == 1
    assert [(line.action, line.by) for line in await account.audit("plan", "approval", "sent")] == [
        ("plan", "desk 2.1 on stdio"),
        ("approval", "the prompt of desk 2.1 on stdio"),
        ("sent", "desk 2.1 on stdio"),
    ]


@in_both_generations
async def test_an_elicitation_that_is_declined_or_is_no_clear_yes_sends_nothing(account, mode):
    user = User(None)
    agent = await account.agent(user.options(mode), **ASKS)
    cases = [
        ("decline", None, "not_allowed"),
        ("decline", {"approve": True}, "not_allowed"),
        ("accept", {"approve": False}, "not_allowed"),
        ("accept", None, "awaiting_approval"),
        ("accept", {}, "awaiting_approval"),
        ("accept", {"approve": "true"}, "awaiting_approval"),
        ("accept", {"approve": 1}, "awaiting_approval"),
        ("cancel", {"approve": True}, "awaiting_approval"),
    ]
    for action, content, expected in cases:
        user.answer = types.ElicitResult(action=action, content=content)
        answer = await agent.confirm(await agent.plan())
        assert answer.get("status", answer.get("code")) == expected, user.answer
    assert len(user.questions) == len(cases)
    assert account.sent == 0


async def test_an_answer_that_is_replayed_or_was_not_asked_for_sends_nothing(account):
    agent = await account.agent(User(YES).options(), **ASKS)
    plan = await agent.plan()
    assert (await one_round(agent, plan, YES, "made up"))["status"] == "awaiting_approval"
    assert (await one_round(agent, plan, YES, ""))["status"] == "awaiting_approval"

    superseded = (await one_round(agent, plan)).request_state
    state = (await one_round(agent, plan)).request_state
    of_another_order = (await one_round(agent, await agent.plan())).request_state
    for wrong in None, plan["trade_id"], superseded, of_another_order:
        assert (await one_round(agent, plan, YES, wrong))["status"] == "awaiting_approval"

    await one_round(agent, plan, types.ElicitResult(action="cancel"), state)
    assert (await one_round(agent, plan, YES, state))["status"] == "awaiting_approval"
    assert account.sent == 0


async def test_a_replayed_yes_does_not_renew_an_approval_that_has_become_void(account):
    agent = await account.agent(User(YES).options(), **ASKS, CACHE_TTL_QUOTE=0)
    plan = await agent.plan()
    state = (await one_round(agent, plan)).request_state
    await account.set_price("SPY", 110)
    for _ in range(2):
        assert (await one_round(agent, plan, YES, state))["status"] == "awaiting_approval"
    assert len(await account.audit("approval")) == 1
    assert account.sent == 0


async def test_a_gateway_without_the_setting_neither_asks_nor_takes_an_answer(account):
    user = User(YES)
    asking = await account.agent(user.options(), **ASKS)
    other = await account.agent(user.options(), approve_over=0)
    plan = await asking.plan()
    state = (await one_round(asking, plan)).request_state
    assert (await one_round(other, plan, YES, state))["status"] == "awaiting_approval"
    assert (await other.confirm(plan))["status"] == "awaiting_approval"
    assert (user.questions, account.sent) == ([], 0)


@in_both_generations
async def test_a_client_that_shows_no_forms_is_not_asked(account, mode):
    only_links = types.ElicitationCapability(url=types.UrlElicitationCapability())
    for options in {"mode": mode}, User(YES).options(mode) | {"elicitation_capabilities": only_links}:
        agent = await account.agent(options, **ASKS)
        assert (await agent.trade())["status"] == "awaiting_approval"


@in_both_generations
async def test_a_no_takes_back_an_approval_that_was_given_meanwhile(account, mode):
    agent = await account.agent(User(NO, lambda: account.approve(plan)).options(mode), **ASKS)
    plan = await agent.plan()
    assert (await agent.confirm(plan))["code"] == "not_allowed"
    assert account.sent == 0


async def test_a_client_that_fails_or_never_answers_is_told_that_the_order_waits(account, monkeypatch):
    monkeypatch.setattr(approval_prompts, "ANSWER_SECONDS", 0.2)
    for user in User(types.ErrorData(code=types.INTERNAL_ERROR, message="no")), User(YES, asyncio.Event().wait):
        agent = await account.agent(user.options("legacy"), **ASKS)
        assert (await agent.trade())["status"] == "awaiting_approval"
    assert account.sent == 0


async def test_a_newer_client_whose_prompt_fails_raises_that_itself_and_the_order_waits(account):
    user = User(types.ErrorData(code=types.INTERNAL_ERROR, message="The prompt broke."))
    agent = await account.agent(user.options(), **ASKS)
    plan = await agent.plan()
    with pytest.raises(MCPError, match="The prompt broke"):
        await agent.confirm(plan)
    assert account.sent == 0
    user.answer = YES
    await agent.confirm(plan)
    assert account.sent == 1


async def test_on_the_older_stdio_a_person_may_take_longer_than_the_timeout(account, rig):
    user = User(YES, lambda: asyncio.sleep(4))
    async with rig.agent_process(user.options("legacy"), **ASKS_IN_A_PROCESS, FOLIOCAST_TIMEOUT=4) as agent:
        tools = (await agent.client.list_tools()).tools
        assert any("This account is at a broker" in tool.description for tool in tools)
        await agent.attempt("list_alerts")  # so that the gateway's imports are behind it
        assert (await agent.trade())["status"] == "executed"


async def test_over_http_one_gateway_asks_and_another_takes_the_answer(account, rig):
    token = "an-agent-s-token"
    first, second = await asyncio.gather(*(rig.http_gateway(**ASKS_IN_A_PROCESS, TRADING_TOKEN=token) for _ in "12"))
    user = User(YES)
    async with http_agent(first, token, **user.options("legacy")) as older:
        plan = await older.plan()
        assert (await older.confirm(plan))["status"] == "awaiting_approval"
    async with http_agent(first, token, **user.options()) as agent:
        state = (await one_round(agent, plan)).request_state
    async with http_agent(second, token, **user.options()) as agent:
        for _ in range(2):
            assert (await one_round(agent, plan, YES, state))["status"] == "executed"
    assert account.sent == 1
    how = f"over HTTP with token {hashlib.sha256(token.encode()).hexdigest()[:6]}"
    assert [line.by for line in await account.audit("plan", "sent")] == [f"an agent {how}", f"desk 2.1 {how}"]


async def test_the_audit_trail_has_the_group_and_a_client_s_name_short_and_printable(account, rig):
    rig.variables |= {"FOLIOCAST_BACKEND": "", "FOLIOCAST_ORDERS": ""}
    rig.with_group("one", "two")
    client = types.Implementation(name="\x1b[2J\n" * 100, version="1")
    agent = await account.agent(User(YES).options() | {"client_info": client}, **ASKS)
    answer = await agent.trade(account="two")
    assert (answer["status"], answer["account"]) == ("executed", "two")
    [line] = await account.audit("sent")
    assert line.by == "\\x1b[2J\\n" * 4 + "\\x1b… on stdio, in the group home"
