import json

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
    assert error == {"code": "rejected", "message": "Cannot sell 1 SPY: the account holds 0."}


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
