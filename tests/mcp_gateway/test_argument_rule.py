"""What each tool does with arguments that it does not have, and with the ones that clients fill in by themselves."""

import pytest

from tests.harness.platform import ACCOUNT

READING = {
    "portfolio_status": {},
    "list_positions": {},
    "get_quote": {"symbols": "SPY"},
    "option_chain": {"symbol": "SPY", "strike_count": 5},
    "market_pulse": {},
}
BUY = {"symbol": "SPY", "side": "buy", "quantity": 1}
ADDED_BY_N8N = {"toolCallId": "call_1", "sessionId": "a1", "chatInput": "buy one SPY", "action": "sendMessage"}
ABSENT = [None, "", " ", "null", "none", "None", 0, 0.0, "0", "0.0"]


def code(answer):
    return answer.get("error", {}).get("code")


async def test_no_tool_answers_for_an_account_that_is_not_the_caller_s(rig):
    async with rig.agent() as agent:
        confirm = {"trade_id": (await agent.plan())["trade_id"], "action": "confirm"}
        calls = READING | {"plan_trade": BUY, "execute_trade": confirm}
        for other in "paper-003", 3, "0", [ACCOUNT], False:
            codes = {tool: code(await agent.attempt(tool, **given, account=other)) for tool, given in calls.items()}
            assert codes == dict.fromkeys(calls, "invalid_request")
    assert [request.route for request in rig.platform.requests if request.method != "GET"] == ["/trades"]


@pytest.mark.parametrize("name", ["account_id", "accountId", "Account"])
async def test_an_account_under_another_name_for_the_argument_is_not_ignored(rig, name):
    async with rig.agent() as agent:
        for tool, given in (READING | {"plan_trade": BUY}).items():
            answer = await agent.attempt(tool, **given, account=ACCOUNT, **{name: "paper-003"})
            assert code(answer) == "invalid_request", tool
            assert "ignored_arguments" not in await agent.call(tool, **given, **{name: ACCOUNT})


async def test_every_tool_takes_the_caller_s_own_account(rig):
    async with rig.agent() as agent:
        for own in ACCOUNT, None, "", "null", 0:
            for tool, given in READING.items():
                assert "ignored_arguments" not in await agent.call(tool, **given, account=own)
            plan = await agent.plan(account=own)
            await agent.call("execute_trade", trade_id=plan["trade_id"], action="confirm", account=own)


async def test_a_reading_tool_names_the_arguments_that_it_ignored(rig):
    async with rig.agent() as agent:
        for tool, given in READING.items():
            answer = await agent.attempt(tool, **given, expiry="2036-06-20", **ADDED_BY_N8N)
            assert answer.get("ignored_arguments") == ["expiry", *ADDED_BY_N8N], tool
        assert "ignored_arguments" not in await agent.status()


async def test_the_names_of_ignored_arguments_are_few_short_and_printable(rig):
    async with rig.agent() as agent:
        answer = await agent.call("market_pulse", **{f"\x1b{number}{'x' * 200}": 1 for number in range(500)})
    names = answer.get("ignored_arguments", [])
    assert len(names) == 20
    assert all(name.isprintable() and len(name) < 70 for name in names)


async def test_a_trade_goes_through_with_the_arguments_that_n8n_adds(rig):
    async with rig.agent() as agent:
        plan = await agent.call("plan_trade", **ADDED_BY_N8N | BUY)
        done = await agent.call("execute_trade", **ADDED_BY_N8N | {"trade_id": plan["trade_id"], "action": "confirm"})
    assert plan["ignored_arguments"] == list(ADDED_BY_N8N)
    assert done["ignored_arguments"] == ["toolCallId", "sessionId", "chatInput"]
    assert done["status"] == "executed"


async def test_a_trading_tool_refuses_any_other_argument_and_an_action_that_it_would_not_follow(rig):
    calls = [
        ("plan_trade", BUY | ADDED_BY_N8N | {"max_price": 500}, "max_price"),
        ("plan_trade", BUY | {"max_price": 0}, "max_price"),
        ("plan_trade", BUY | {"action": "Sell"}, "action"),
        ("execute_trade", {"trade_id": "t", "action": "confirm", "quantity": 1}, "quantity"),
        ("execute_trade", {"trade_id": "t", **ADDED_BY_N8N}, "action"),
    ]
    async with rig.agent() as agent:
        for tool, given, named in calls:
            error = await agent.error(tool, **given)
            assert error["code"] == "invalid_request"
            assert error["message"].startswith(f"`{named}`")
    assert rig.platform.requests == []


async def test_a_side_given_as_action_is_refused_with_the_right_name(rig):
    async with rig.agent() as agent:
        error = await agent.error("plan_trade", symbol="SPY", quantity=1, action="Sell")
    assert error["code"] == "invalid_request"
    assert "`side`" in error["message"]


@pytest.mark.parametrize(
    ("tool", "required", "optional"),
    [
        ("plan_trade", BUY, ["option_type", "strike", "expiration"]),
        ("plan_trade", BUY, ["order_type", "limit_price", "stop_price", "time_in_force", "amount", "legs"]),
        ("option_chain", {"symbol": "SPY"}, ["expiration", "strike_count"]),
        ("list_positions", {}, ["symbols", "offset", "pending"]),
    ],
)
async def test_an_optional_argument_that_a_client_filled_counts_as_absent(rig, tool, required, optional):
    rig.platform.fill()
    async with rig.agent() as agent:
        plain = await agent.call(tool, **required)
        for filler in ABSENT:
            answer = await agent.call(tool, **required, **dict.fromkeys(optional, filler))
            assert list(answer) == list(plain)


def assert_plain(name, schema):
    assert schema.get("type") in ("string", "integer", "number", "boolean"), name
    assert set(schema) <= {"type", "description", "enum", "minimum", "maximum", "default"}, name


async def test_each_argument_in_the_listing_has_one_plain_type_or_is_a_list_of_flat_objects(rig):
    async with rig.agent() as agent:
        tools = (await agent.client.list_tools()).tools
    for tool in tools:
        for name, schema in tool.input_schema["properties"].items():
            if schema.get("type") != "array":
                assert_plain(name, schema)
                continue
            assert set(schema) == {"type", "description", "items"}, name
            assert set(schema["items"]) == {"type", "properties", "required"}, name
            for field, field_schema in schema["items"]["properties"].items():
                assert_plain(f"{name}.{field}", field_schema)
