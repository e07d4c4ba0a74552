"""Each tool, for a group of accounts on a real paper backend."""

import asyncio
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest

from foliocast.settings.database_url import sqlite_url
from mcp_gateway.tools import TOOLS, listing
from tests.harness.agent import exact, held
from tests.harness.platform import reply
from tests.harness.waiting import until

BUY = {"symbol": "SPY", "side": "buy", "quantity": 1}
ALERT = {"metric": "equity", "direction": "below", "threshold": 5}
A_CALL = {"option_type": "call", "strike": Decimal(500), "expiration": datetime.now(UTC).date() + timedelta(days=90)}


@pytest.fixture
def home(rig):
    rig.with_group("ira", "play", outside=["work"])
    return rig


@pytest.fixture
async def agent(home):
    """With a worker and a database. Prices move each second, but a snapshot stays until its account trades."""
    home.variables["FOLIOCAST_DATABASE_URL"] = sqlite_url(home.folder / "foliocast.db")
    home.platform.fill("buy", 100, "SPY", account_id="id-ira")
    home.platform.fill("buy", 2, "SPY", price=5, account_id="id-play", **A_CALL)
    await home.worker()
    for account_id in "id-ira", "id-play":
        await home.settled(account_id=account_id)  # one that is not yet verified is rebuilt, at new prices
    connected = asyncio.Future()

    async def stay_connected():  # in a task of its own, because the client must be closed by the task that opened it
        async with home.agent() as agent:
            connected.set_result(agent)
            await asyncio.Event().wait()

    task = asyncio.create_task(stay_connected())
    yield await connected
    task.cancel()
    await asyncio.wait([task])


def rows(answer, name, *fields):
    return [tuple(row[field] for field in ("account", *fields)) for row in answer[name]]


def test_a_group_s_tools_have_one_more_argument_and_one_account_s_have_none():
    alone, grouped = (
        listing(read_only=False, account_kind="unknown", has_database=True, member_names=members)
        for members in ((), "ab")
    )
    for one, other in zip(alone, grouped, strict=True):
        assert list(other["inputSchema"]["properties"]) == [*one["inputSchema"]["properties"], "account"]
    needing_it = {tool["name"] for tool in grouped if "account" in tool["inputSchema"].get("required", ())}
    assert needing_it == {"plan_trade", "execute_trade", "set_alert", "delete_alert"}


@pytest.mark.parametrize("account", ["play", " PLAY ", "id-play"])
async def test_a_member_is_found_by_its_name_or_its_id_and_answers_as_if_alone(home, account):
    async with home.agent() as agent:
        status = await agent.call("portfolio_status", account=account)
    assert status["account"]["account_id"] == "id-play"
    assert "accounts" not in status


@pytest.mark.parametrize("account", [None, "", "null", "home"])
async def test_no_account_or_the_group_s_name_means_them_all(home, account):
    async with home.agent() as agent:
        assert (await agent.call("portfolio_status", account=account))["account"]["balance"] == 200_000


async def test_a_name_that_is_another_member_s_id_trades_in_neither(rig):
    rig.with_group("a", "id-a")
    async with rig.agent() as agent:
        assert "could mean a and id-a" in (await agent.error("plan_trade", **BUY, account="id-a"))["message"]


@pytest.mark.parametrize("more", [{}, {"account": "home"}, {"account": "ira", "account_id": "id-play"}])
async def test_nothing_is_traded_unless_one_account_is_named(home, more):
    async with home.agent() as agent:
        assert (await agent.error("plan_trade", **BUY, **more))["code"] == "invalid_request"
    assert [request for request in home.platform.requests if request.method != "GET"] == []


async def test_a_trade_goes_to_its_account_and_shows_in_the_group_s_next_read(agent):
    await agent.status()
    plan = await agent.plan(symbol="KO", account="play")
    assert rows(await agent.status(), "pending_trades", "trade_id") == [("play", plan["trade_id"])]
    confirm = {"trade_id": plan["trade_id"], "action": "confirm"}
    assert (await agent.error("execute_trade", **confirm, account="ira"))["code"] == "rejected"
    await agent.call("execute_trade", **confirm, account=plan["account"])
    status = await agent.status()
    assert rows(status, "stock_positions", "symbol") == [("ira", "SPY"), ("play", "KO")]
    assert rows(status, "recent_trades", "symbol")[0] == ("play", "KO")


async def test_a_weight_is_a_share_of_the_whole_group(agent):
    equity = (await agent.status())["summary"]["equity"]
    page = await agent.call("list_positions", symbols="SPY, KO")
    [row] = page["stock_positions"]
    assert row["weight_pct"] == round(100 * row["market_value"] / equity, 2)
    assert page["not_held"] == ["KO"]


async def test_while_a_member_is_missing_nothing_is_said_to_be_not_held(home):
    home.platform.revoke("id-play")
    async with home.agent() as agent:
        page = await agent.call("list_positions", symbols="KO")
    assert "not_held" not in page
    assert page["warnings"][0]["code"] == "account_missing"


async def test_a_member_that_hangs_costs_the_others_nothing_but_the_wait(home):
    home.platform.fill("buy", 3, account_id="id-ira")
    async with home.agent(FOLIOCAST_TIMEOUT=5) as agent:
        with home.platform.holding(token="play-token"):
            status = await agent.status()
    assert held(status) == 3
    assert status["freshness"]["age_ms"] > 1000  # the wait is part of the age
    assert status["accounts"][1]["error"]["code"] == "backend_unavailable"


async def test_a_dead_login_is_not_tried_on_each_read_and_its_variable_is_named(home):
    home.platform.revoke("id-play")
    async with home.agent() as agent:
        statuses = await asyncio.gather(*(agent.status() for _ in range(3)))
        for _ in range(30):
            await agent.call("list_positions")
    assert len(home.platform.calls(token="play-token")) < 15
    assert statuses[0]["summary"]["warnings"][0]["message"].endswith("Check the token (TOKEN_play).")


async def test_a_stale_member_is_named(home):
    await home.worker()
    async with home.agent(FOLIOCAST_STALE_IF_ERROR=600, CACHE_TTL_PORTFOLIO=0) as agent:
        await agent.status()
        with home.platform.answering(reply({}, 503), token="play-token"):
            status = await agent.status()
    assert status["freshness"]["source"] == "stale"
    assert [each["message"][:5] for each in status["summary"]["warnings"] if each["code"] == "stale"] == ["play:"]


async def test_with_no_member_readable_it_is_an_error_and_not_an_empty_group(home):
    home.platform.revoke("id-ira")
    with home.platform.answering(reply({}, 503), token="play-token"):
        async with home.agent() as agent:
            error = await agent.error()
    assert error["code"] == "backend_unavailable"
    assert error["message"].startswith("No account of home could be read. ira: ")


async def test_one_account_under_two_names_is_never_counted_twice(home):
    async with home.agent(TOKEN_play="ira-token") as agent:
        status = await agent.status()
    assert status["summary"]["equity"] is None
    assert "the same account as ira" in status["accounts"][1]["error"]["message"]


async def test_a_what_if_is_the_sum_of_the_members_and_counts_the_shares_of_one_in_the_other_s_delta(agent):
    scenario = {"price_change_pct": -10, "days": 5}
    ira, play = [await agent.call("what_if", **scenario, account=name) for name in ("ira", "play")]
    both = await agent.call("what_if", **scenario)
    assert both["pl_by_account"] == {"ira": ira["pl"], "play": play["pl"]}
    assert both["pl"] == ira["pl"] + play["pl"]
    assert both["after"]["equity"] == ira["after"]["equity"] + play["after"]["equity"]
    assert both["after"]["greeks"]["SPY"]["delta"] == 100 + play["after"]["greeks"]["SPY"]["delta"]
    assert both["before"]["greeks"] == (await agent.status())["summary"]["greeks"]
    assert {row["account"] for row in both["positions"]} == {"ira", "play"}


async def test_each_trade_of_a_what_if_is_made_in_its_own_account(agent):
    sale = {"symbol": "SPY", "side": "sell", "quantity": 40}
    answer = await agent.call("what_if", trades=[{**BUY, "account": "play"}, {**sale, "account": "id-ira"}])
    assert rows(answer, "trades", "side") == [("ira", "sell"), ("play", "buy")]
    deltas = [answer[when]["greeks"]["SPY"]["delta"] for when in ("before", "after")]
    assert deltas[1] - deltas[0] == -39
    refused = await agent.error("what_if", trades=[{**BUY, "account": "ira"}, {**sale, "account": "play"}])
    assert refused["message"].startswith("play: `trades[1]`")
    assert "`account` must say" in (await agent.error("what_if", trades=[BUY]))["message"]
    assert (await agent.error("what_if", account="ira", trades=[{**BUY, "account": "play"}]))[
        "code"
    ] == "invalid_request"


async def test_a_move_is_not_held_only_if_no_member_holds_it(agent):
    await agent.trade(symbol="KO", account="ira")
    answer = await agent.call("what_if", moves=[{"symbol": each, "price_change_pct": 1} for each in ("KO", "F")])
    assert answer["not_held"] == ["F"]


async def test_what_changed_names_the_account_and_misses_nothing(agent):
    before = await agent.status()
    await agent.trade(symbol="KO", account="play")
    await agent.plan(symbol="F", account="ira")
    changes = await agent.call("portfolio_changes", since=before["freshness"]["built_at"])
    assert ("play", "KO") in rows(changes, "trades", "symbol")
    assert ("play", "KO", 1) in rows(changes, "positions", "symbol", "quantity_after")
    assert rows(changes, "orders_added", "symbol") == [("ira", "F")]
    assert changes["net_deposits"] == 0


async def test_the_pages_of_trades_hold_each_one_once_newest_first(home, agent):
    for number in range(70):
        home.platform.fill("buy", 1, "KO", price=number + 1, account_id=["id-ira", "id-ira", "id-play"][number % 3])
    for account_id in "id-ira", "id-play":
        await home.announce(account_id)

    async def all_pages():
        pages = [await agent.call("list_trades", symbols="KO", offset=offset) for offset in (0, 50)]
        return sum(len(page["trades"]) for page in pages) == 70 and pages

    first, second = await until(all_pages)
    assert [trade["price"] for trade in first["trades"] + second["trades"]] == list(range(70, 0, -1))
    assert (first["next_offset"], second["next_offset"]) == (50, None)


async def test_the_group_s_profit_is_its_members_and_it_has_a_benchmark(agent):
    history = await agent.call("portfolio_history", period="all", benchmark="SPY")
    assert history["pl"] == sum(member["pl"] for member in history["accounts"])
    assert history["end_equity"] == (await agent.status())["summary"]["equity"]
    assert history["benchmark"]["return_pct"] is not None


async def test_the_positions_of_an_earlier_time(agent):
    then = max(
        [(await agent.call("portfolio_status", account=name))["freshness"]["built_at"] for name in ("ira", "play")]
    )
    await agent.call("list_trades")  # which waits until both are recorded
    await agent.trade(symbol="KO", account="play")
    page = await agent.call("list_positions", at=then)
    assert rows(page, "stock_positions", "symbol") == [("ira", "SPY")]
    assert page["freshness"]["source"] == "history"


async def test_a_bad_time_is_an_error_and_not_a_missing_account(agent):
    assert (await agent.error("portfolio_changes", since="2199-01-01"))["code"] == "invalid_request"


async def test_an_alert_is_of_one_account_and_the_group_lists_them_all(agent):
    assert (await agent.error("set_alert", **ALERT))["code"] == "invalid_request"
    ids = [(await agent.call("set_alert", **ALERT, account=name))["alert_id"] for name in ("ira", "play")]
    assert rows(await agent.call("list_alerts"), "alerts", "alert_id") == [("ira", ids[0]), ("play", ids[1])]
    assert (await agent.error("delete_alert", alert_id=ids[0], account="play"))["code"] == "invalid_request"


async def test_a_quote_names_the_member_that_it_is_from(home):
    async with home.agent() as agent:
        assert (await agent.call("get_quote", symbols="SPY"))["account"] == "ira"


async def test_each_member_has_a_resource_whose_listeners_hear_only_of_it(home, agent):
    *uris, _ = [str(resource.uri) for resource in (await agent.client.list_resources()).resources]
    assert uris == ["portfolio://status", "portfolio://status/ira", "portfolio://status/play"]
    read = [exact((await agent.client.read_resource(uri)).contents[0].text) for uri in uris]
    assert [answer["account"]["account_id"] for answer in read] == ["home", "id-ira", "id-play"]
    async with agent.client.listen(resource_subscriptions=uris) as changes:
        for name in "play", "ira":
            await home.announce(f"id-{name}")
            heard = {(await asyncio.wait_for(anext(changes), 20)).uri for _ in range(2)}
            assert heard == {uris[0], f"{uris[0]}/{name}"}


async def test_a_dead_login_does_not_end_the_group_s_notifications(home):
    home.platform.revoke("id-ira")
    await home.worker()
    async with home.agent() as agent, agent.client.listen(resource_subscriptions=["portfolio://status"]) as changes:
        await home.announce("id-play")
        assert (await asyncio.wait_for(anext(changes), 20)).uri == "portfolio://status"


async def test_a_listener_hears_when_a_member_s_login_dies(home, monkeypatch):
    monkeypatch.setattr("portfolio.token_check.RECHECK_AFTER", 0)
    monkeypatch.setattr("portfolio.token_check.TRUST_FOR", 1)
    await home.worker()
    for account_id in "id-ira", "id-play":
        await home.settled(account_id=account_id)
    async with home.agent() as agent:
        await agent.status()
        async with agent.client.listen(resource_subscriptions=["portfolio://status"]) as changes:
            home.platform.revoke("id-ira")
            await asyncio.wait_for(anext(changes), 40)
        assert (await agent.status())["summary"]["equity"] is None


def test_every_tool_that_only_reads_answers_for_a_group():
    assert [tool.name for tool in TOOLS.values() if tool.read_only and tool.run_for_group is None] == []
