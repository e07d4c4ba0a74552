"""Resting orders and spreads, from the MCP client to the paper backend and the event stream."""

from tests.harness.agent import exact, held


async def events(rig):
    stream = rig.nats.jetstream()
    last = (await stream.stream_info("foliocast_trades")).state.last_seq
    return [exact((await stream.get_msg("foliocast_trades", seq)).data) for seq in range(1, last + 1)]


async def execute(agent, trade_id, action):
    return await agent.call("execute_trade", trade_id=trade_id, action=action)


async def put_spread(agent):
    """The legs of a spread that is bought: two puts just below the price."""
    later = (await agent.call("option_chain", symbol="SPY", strike_count=5))["available_expirations"][3]
    chain = await agent.call("option_chain", symbol="SPY", expiration=later, strike_count=5)
    lower, _, higher = [float(put["strike"]) for put in chain["expirations"][later]["puts"][:3]]
    put = {"option_type": "put", "expiration": later}
    return [put | {"side": "buy", "strike": higher}, put | {"side": "sell_short", "strike": lower}]


async def test_a_limit_order_is_placed_read_and_cancelled(rig):
    await rig.worker()
    async with rig.agent() as agent:
        trade_id = (await agent.plan("buy", 10, limit_price=20, time_in_force="GTC"))["trade_id"]
        working = await execute(agent, trade_id, "confirm")
        repeated = await execute(agent, trade_id, "confirm")
        resting = await agent.status()
        cancelled = await execute(agent, trade_id, "cancel")
        after = await agent.status()
        too_late = await agent.error("execute_trade", trade_id=trade_id, action="confirm")
    terms = {"trade_id": trade_id, "order_type": "limit", "limit_price": 20, "time_in_force": "gtc", "quantity": 10}
    assert working.items() >= (terms | {"status": "working", "filled_quantity": 0}).items()
    assert repeated == working
    [pending] = resting["pending_trades"]
    assert pending.items() >= (terms | {"stage": "working"}).items()
    assert resting["account"]["buying_power"] == 99_800
    assert (cancelled["status"], cancelled["released_buying_power"]) == ("cancelled", 200)
    assert after["pending_trades"] == []
    assert after["account"]["buying_power"] == 100_000
    assert too_late["code"] == "rejected"
    stored = await events(rig)
    assert [event["id"] for event in stored] == [f"{trade_id}:{step}" for step in ("planned", "working", "cancelled")]
    assert stored[1]["type"] == "trade.working"
    assert stored[1]["data"].items() >= terms.items()


async def test_a_spread_fills_whole_with_an_event_for_each_leg(rig):
    await rig.worker()
    async with rig.agent() as agent:
        done = await agent.trade("buy", 2, legs=await put_spread(agent))
        assert await execute(agent, done["trade_id"], "confirm") == done
        status = await agent.status()
    bought, written = done["legs"]
    assert done["executed_price"] == bought["price"] - written["price"]
    assert status["account"]["balance"] == 100_000 - 200 * done["executed_price"]
    positions = {position["strike"]: position["quantity"] for position in status["option_positions"]}
    assert positions == {bought["strike"]: 2, written["strike"]: -2}
    planned, *fills = await events(rig)
    assert [leg["side"] for leg in planned["data"]["legs"]] == ["buy", "sell"]
    assert [event["id"] for event in fills] == [f"{leg['trade_id']}:executed" for leg in done["legs"]]
    assert [event["data"] for event in fills] == [
        leg | {"symbol": "SPY", "order_id": done["trade_id"]} for leg in done["legs"]
    ]


async def test_cancelling_one_leg_ends_the_whole_spread(rig):
    async with rig.agent() as agent:
        working = await agent.trade("buy", 1, legs=await put_spread(agent), limit_price=0.0001, time_in_force="gtc")
        legs = (await agent.status())["pending_trades"]
        await execute(agent, legs[1]["trade_id"], "cancel")
        assert (await agent.status())["pending_trades"] == []
    assert [leg["order_id"] for leg in legs] == [working["trade_id"]] * 2
    assert (await events(rig))[-1]["id"] == f"{working['trade_id']}:cancelled"


async def test_dollars_buy_a_fraction_and_a_short_sale_is_a_negative_holding(rig):
    async with rig.agent() as agent:
        bought = await agent.trade("buy", None, amount=50)
        shorted = await agent.trade("sell_short", 3, "KO")
        status = await agent.status()
    assert bought["total"] == 50
    assert 0 < held(status) == bought["quantity"] < 1
    assert shorted["side"] == "sell"
    assert held(status, "KO") == -3
