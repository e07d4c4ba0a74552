"""The tool, on a real gateway."""

import json
from decimal import Decimal

import pytest

from mcp_gateway.tools.what_if import WHAT_IF
from schemas.orders import Order
from tests.harness import alpaca
from tests.harness.platform import reply

CALL = {"option_type": "call", "strike": 520, "expiration": "2036-01-18"}
BUY = {"symbol": "SPY", "side": "buy", "quantity": 1}


def row(symbol, price, multiplier=1, **option):
    figures = {"quantity": 1, "avg_price": price, "current_price": price, "unrealized_pl": 0}
    return {"symbol": symbol, "market_value": price * multiplier, **figures, **option}


def serve(rig, route, body, status=200):
    rig.stack.enter_context(rig.platform.answering(reply(body, status), route))


def warnings_in(answer):
    return {warning["code"]: warning["message"] for warning in answer["warnings"]}


def test_the_listing_is_short_and_its_trades_are_plan_trade_s():
    listing = WHAT_IF.listing("unknown")
    assert len(json.dumps(listing, separators=(",", ":"))) < 1300
    assert set(listing["inputSchema"]["properties"]["trades"]["items"]["properties"]) < set(Order.__struct_fields__)


async def test_with_no_change_it_repeats_the_status(rig):
    await rig.worker()
    async with rig.agent() as agent:
        await agent.trade("buy", 10)
        await agent.trade("buy", 1, **CALL)
        status = await agent.reads_from("snapshot")
        answer = await agent.call("what_if", price_change_pct=0, moves="", trades="null", colour="red")
    summary = status["summary"]
    before = {"equity": summary["equity"], "balance": status["account"]["balance"], "greeks": summary["greeks"]}
    assert (answer["before"], answer["after"], answer["pl"]) == (before, before, 0)
    assert answer["freshness"] | {"age_ms": 0} == status["freshness"] | {"age_ms": 0}
    assert answer["ignored_arguments"] == ["colour"]
    assert "simulated_prices" in warnings_in(answer)


async def test_it_shows_a_trade_that_was_just_made(rig):
    await rig.worker()
    async with rig.agent() as agent:
        for held in 1, 2, 3:
            await agent.trade("buy", 1)
            assert (await agent.call("what_if", price_change_pct="-10%"))["positions"][0]["quantity"] == held


async def test_a_read_only_account_can_try_trades_and_nothing_is_sent(rig):
    async with rig.agent(FOLIOCAST_READ_ONLY=1) as agent:
        assert "what_if" in [tool.name for tool in (await agent.client.list_tools()).tools]
        [day] = (await agent.call("option_chain", symbol="SPY", strike_count=5))["expirations"].values()
        trades = [BUY, BUY | CALL | {"strike": float(day["calls"][0]["strike"])}]
        answer = await agent.call("what_if", trades=json.dumps(trades), price_change_pct=5)
    assert len(answer["trades"]) == 2
    assert answer["pl"] > 0
    assert {request.method for request in rig.platform.requests} == {"GET"}


async def test_a_bad_argument_reaches_no_backend(rig):
    async with rig.agent() as agent:
        assert (await agent.error("what_if", trades=[BUY] * 21))["code"] == "invalid_request"
    assert rig.platform.requests == []


async def test_of_thousands_of_positions_the_total_has_all_and_the_list_ten(rig):
    serve(rig, "/positions", [row(f"S{price}", price) for price in range(1, 2001)])
    async with rig.agent() as agent:
        answer = await agent.call("what_if", price_change_pct=-100)
    assert answer["pl"] == -sum(range(1, 2001))
    assert [effect["pl"] for effect in answer["positions"]] == list(range(-2000, -1990))


async def test_underlyings_are_quoted_ten_at_a_time_and_only_if_their_options_move(rig):
    serve(rig, "/positions/options", [row(f"S{number}", 1, 100, **CALL) for number in range(25)])
    async with rig.agent() as agent:
        await agent.call("what_if")
        assert not [request for request in rig.platform.requests if "quote" in request.route]
        answer = await agent.call("what_if", price_change_pct=-100)
    assert answer["pl"] == -2500
    assert len([request for request in rig.platform.requests if "quote" in request.route]) == 3


async def test_while_quotes_fail_a_total_is_null_and_a_trade_gets_the_failure(rig):
    serve(rig, "/positions/options", [row("SPY", 1, 100, **CALL)])
    serve(rig, "/quote/SPY", {}, 503)
    async with rig.agent() as agent:
        answer = await agent.call("what_if", days=1)
        error = await agent.error("what_if", trades=[BUY])
    assert answer["pl"] is None
    assert {"not_repriced", "no_market_data"} <= set(warnings_in(answer))
    assert error["code"] == "backend_unavailable"


@pytest.mark.parametrize("strike", [520.123, 99_999])
async def test_a_strike_that_is_not_listed_is_refused_with_the_nearest(rig, strike):
    async with rig.agent() as agent:
        error = await agent.error("what_if", trades=[BUY | CALL | {"strike": strike}])
    assert error["code"] == "rejected"
    assert "The nearest that it lists" in error["message"]


async def test_a_stale_snapshot_is_warned_of(rig):
    await rig.worker(CACHE_TTL_PORTFOLIO=0)
    async with rig.agent(FOLIOCAST_STALE_IF_ERROR=600, CACHE_TTL_PORTFOLIO=0) as agent:
        await agent.reads_from("snapshot")
        serve(rig, "/positions", {}, 503)
        answer = await agent.call("what_if")
    assert answer["freshness"]["source"] == "stale"
    assert "stale" in warnings_in(answer)


@pytest.fixture
async def broker(rig, tmp_path):
    async with alpaca.AlpacaStandIn(tmp_path).running() as broker:
        rig.variables |= broker.variables | {"FOLIOCAST_BACKEND": "alpaca", "TRADING_API_URL": "", "TRADING_TOKEN": ""}
        yield broker


async def test_at_a_broker_a_strike_far_from_the_money_can_be_tried(rig, broker):
    broker.options |= {f"SPY360620P00{strike}000": alpaca.option_snapshot() for strike in range(300, 700)}
    hedge = BUY | {"option_type": "put", "strike": 300, "expiration": "2036-06-20"}
    async with rig.agent() as agent:
        answer = await agent.call("what_if", trades=[hedge])
    assert answer["trades"][0]["price"] == Decimal("4.5")
    assert answer["pl"] == -25


@pytest.mark.parametrize("has_greeks", [True, False])
async def test_a_broker_s_adjusted_option_is_not_repriced(rig, broker, has_greeks):
    adjusted = "SPY1360620C00540000"
    broker.positions += [alpaca.position("KO"), alpaca.position(adjusted, 1, 4)]
    if has_greeks:
        broker.options[adjusted] = alpaca.option_snapshot()
    async with rig.agent() as agent:
        answer = await agent.call("what_if", price_change_pct=-10)
        unchanged = await agent.call("what_if")
    assert answer["pl"] is None
    assert "SPY 2036-06-20 540 call may not be for 100 shares" in warnings_in(answer)["not_repriced"]
    assert unchanged["after"] == unchanged["before"]


async def test_a_broker_s_unreadable_option_is_not_moved_like_a_stock(rig, broker):
    broker.positions.append(alpaca.position("SPY_36JUN_540_CALL", 1, 4, asset_class="us_option"))
    async with rig.agent() as agent:
        answer = await agent.call("what_if", days=1)
    assert answer["pl"] is None
    assert "SPY_36JUN_540_CALL" in warnings_in(answer)["not_repriced"]


async def test_a_misnamed_argument_is_refused_if_no_scenario_is_left(rig):
    async with rig.agent() as agent:
        for blanks in {}, {"price_change_pct": "", "moves": [], "days": None}:
            error = await agent.error("what_if", change_pct=-10, **blanks)
            assert error["code"] == "invalid_request"
            assert "`change_pct`" in error["message"]
            assert "price_change_pct, moves, vol_change_points, days, trades" in error["message"]
        assert (await agent.call("what_if", trades=[BUY], colour="red"))["ignored_arguments"] == ["colour"]
        assert (await agent.call("what_if"))["pl"] == 0
