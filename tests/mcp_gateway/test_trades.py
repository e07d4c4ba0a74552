import json

from tests.harness.platform import reply

OPTION = {"option_type": "call", "strike": 540, "expiration": "2036-06-20"}


async def test_the_answers_have_the_contract_s_fields(rig):
    async with rig.agent() as agent:
        plan, option = await agent.plan("buy", 10), await agent.plan(**OPTION)
        done = await agent.call("execute_trade", trade_id=plan["trade_id"], action=" Confirm")
        cancelled = await agent.call("execute_trade", trade_id=option["trade_id"], action="cancel")
    assert list(plan) == "trade_id asset_type symbol side quantity price total expires_at status".split()  # noqa: SIM905
    assert plan["total"] == 10 * plan["price"]
    assert option["total"] == 100 * option["price"]
    assert option.items() >= {**OPTION, "asset_type": "option", "status": "pending"}.items()
    assert done.pop("executed_at").endswith(("-04:00", "-05:00"))
    assert done == {
        "trade_id": plan["trade_id"],
        "status": "executed",
        "symbol": "SPY",
        "side": "buy",
        "quantity": 10,
        "executed_price": plan["price"],
        "total": plan["total"],
        "new_balance": 100_000 - plan["total"],
        "new_position": {"symbol": "SPY", "quantity": 10, "avg_price": plan["price"]},
    }
    assert cancelled.pop("cancelled_at").endswith("+00:00")
    assert cancelled == {
        "trade_id": option["trade_id"],
        "status": "cancelled",
        "released_buying_power": option["total"],
    }


async def test_the_event_is_stored_before_the_trade_returns_and_once_for_a_repeat(rig):
    async with rig.agent() as agent:
        done = await agent.trade(**OPTION)
        assert await agent.call("execute_trade", trade_id=done["trade_id"], action="confirm") == done
        message = await rig.nats.jetstream().get_last_msg("foliocast_trades", "foliocast.trades.paper-001")
    event = json.loads(message.data)
    assert message.seq == 2
    assert event["type"] == "trade.executed"
    assert event["id"] == f"{done['trade_id']}:executed"
    assert event["data"].items() >= OPTION.items()


async def test_the_backend_s_no_is_rejected_with_its_reason(rig):
    async with rig.agent() as agent:
        error = await agent.error("plan_trade", symbol="SPY", side="sell", quantity=1)
    assert error["code"] == "rejected"
    assert error["message"].startswith("Cannot sell 1 SPY: the account holds 0.")


async def test_a_bad_argument_reaches_no_backend(rig):
    async with rig.agent() as agent:
        errors = [
            await agent.error("plan_trade", symbol="SPY", side="buy", quantity=-1),
            await agent.error("execute_trade", trade_id="t", action="maybe"),
        ]
    assert [(error["code"], error["message"].split()[0]) for error in errors] == [
        ("invalid_request", "`quantity`"),
        ("invalid_request", "`action`"),
    ]
    assert rig.platform.requests == []


async def test_a_limit_order_on_a_platform_without_the_route_is_unsupported_and_changes_nothing(rig):
    async with rig.agent() as agent:
        with rig.platform.answering(reply({"detail": "Not Found"}, 404), "/orders"):
            error = await agent.error("plan_trade", symbol="SPY", side="buy", quantity=1, limit_price=200)
        status = await agent.status()
    assert error["code"] == "unsupported"
    assert [request.route for request in rig.platform.requests if request.method != "GET"] == ["/orders"]
    assert status["pending_trades"] == status["recent_trades"] == []


async def test_a_plan_that_lost_its_limit_is_gone_and_the_change_is_announced(rig):
    async with rig.agent() as agent:
        market_plan = await agent.plan()
        with rig.platform.answering(reply(json.dumps(market_plan, default=float)), "/orders"):
            error = await agent.error("plan_trade", symbol="SPY", side="buy", quantity=1, limit_price=200)
        status = await agent.status()
    message = await rig.nats.jetstream().get_last_msg("foliocast_trades", "foliocast.trades.paper-001")
    assert error["code"] == "bad_backend_reply"
    assert status["pending_trades"] == []
    assert json.loads(message.data)["type"] == "account.changed"
