"""An account's history at each broker, from the stand-in through a worker and its database to the tools."""

import time
from datetime import timedelta

import pytest

from backends.brokerage import calendar
from schemas.times import NewYorkTime
from tests.harness import alpaca, schwab
from tests.harness.brokers import close_of
from tests.harness.waiting import until

DAY = 86_400
HOUR = 3600
only_alpaca = pytest.mark.parametrize("broker", [alpaca.AlpacaStandIn], indirect=True, ids=["alpaca"])
only_schwab = pytest.mark.parametrize("broker", [schwab.SchwabStandIn], indirect=True, ids=["schwab"])


@pytest.fixture(params=[alpaca.AlpacaStandIn, schwab.SchwabStandIn], ids=["alpaca", "schwab"])
async def broker(request, rig, tmp_path):
    """It has no stream, so there is a snapshot only when the test asks."""
    async with request.param(tmp_path).running() as broker:
        broker.streaming = False
        rig.variables |= {
            **broker.variables,
            "FOLIOCAST_BACKEND": broker.name,
            "FOLIOCAST_DATABASE_URL": f"sqlite:///{tmp_path / 'history.db'}",
            "CACHE_TTL_PORTFOLIO": 0,
            "TRADING_API_URL": "",
            "TRADING_TOKEN": "",
        }
        yield broker


def sessions(count):
    """The last few trading days, oldest first."""
    days = [calendar.previous_trading_day(NewYorkTime.at(time.time()).date())]
    while len(days) < count:
        days.insert(0, calendar.previous_trading_day(days[0]))
    return days


def codes(answer):
    return [warning["code"] for warning in answer["warnings"]]


async def history(agent, **arguments):
    """Since the records began, once the worker has fetched the past."""

    async def fetched():
        answer = await agent.call("portfolio_history", period="all", **arguments)
        is_early = any("still being fetched" in w["message"] or "No worker" in w["message"] for w in answer["warnings"])
        return not is_early and answer

    return await until(fetched)


def figures(answer):
    return answer["net_deposits"], answer["pl"], answer["return_pct"]


async def test_a_deposit_is_no_return_and_a_dividend_is(rig, broker):
    await rig.worker()
    async with rig.agent() as agent:
        await history(agent)
        broker.deposit(10_000)
        assert figures(await history(agent)) == (10_000, 0, 0)
        broker.dividend(200)
        assert figures(await history(agent)) == (10_000, 200, 1)


async def test_cash_has_no_return_until_the_broker_lists_its_deposit(rig, broker):
    await rig.worker()
    async with rig.agent() as agent:
        await history(agent)
        broker.cash += 5000
        unlisted = await history(agent)
        assert figures(unlisted) == (None, None, None)
        assert "unexplained_cash" in codes(unlisted)

        broker.cash -= 5000
        broker.deposit(5000)

        async def explained():
            return figures(await history(agent)) == (5000, 0, 0)

        await until(explained)  # the worker asks again by itself


async def test_an_order_that_filled_shows_as_executed_and_one_that_was_cut_short_as_ended(rig, broker):
    whole = broker.place_as_owner("KO", "buy", 2, limit=500)
    part = broker.place_as_owner("KO", "buy", 2, limit=500)
    await rig.worker()
    async with rig.agent() as agent:
        await history(agent)
        since = (await agent.call("portfolio_status"))["freshness"]["built_at"]
        for order in whole, whole, part:
            broker.fill_part(order.id, 1)
        broker.finish_cancel(part.id)
        ended = (await agent.call("portfolio_changes", since=since))["orders_ended"]
    assert {order["trade_id"]: order["status"] for order in ended} == {whole.id: "executed", part.id: "ended"}


async def test_130_trades_between_two_snapshots_are_all_kept(rig, broker):
    await rig.worker()
    async with rig.agent() as agent:
        await history(agent)
        for _ in range(65):
            broker.trade(1, 100)
            broker.trade(-1, 102)
        answer = await history(agent)
        assert (answer["pl"], answer["realized_pl"], codes(answer)) == (130, 130, [])
        pages = [await agent.call("list_trades", offset=offset) for offset in (0, 50, 100)]
        assert len({trade["trade_id"] for page in pages for trade in page["trades"]}) == 130


async def test_a_written_call_that_is_assigned_realizes_its_premium_and_the_shares_gain(rig, broker):
    call = alpaca.CALL if broker.name == "alpaca" else schwab.CALL
    broker.cash = 60_000
    broker.trade(100, 500, at=time.time() - 9 * DAY)
    broker.trade(-1, 4, call, at=time.time() - 8 * DAY)
    await rig.worker()
    async with rig.agent() as agent:
        await history(agent)
        broker.end_option(call, 1, shares=-100)
        answer = await history(agent)
        assert (answer["net_deposits"], answer["pl"], answer["realized_pl"], codes(answer)) == (0, 4400, 4400, [])


async def test_trades_from_before_the_first_use_are_listed_with_their_profit(rig, broker):
    broker.trade(10, 100, at=time.time() - 300 * DAY)
    broker.trade(-4, 130, at=time.time() - 200 * DAY)
    await rig.worker()
    async with rig.agent() as agent:
        await history(agent)
        answer = await agent.call("list_trades")
        assert [(trade["side"], trade.get("realized_pl")) for trade in answer["trades"]] == [
            ("sell", 120),
            ("buy", None),
        ]


@only_alpaca
@pytest.mark.parametrize("after_the_close", [False, True])
async def test_alpaca_s_past_gives_a_return_and_a_benchmark_on_first_use(rig, broker, after_the_close):
    """It gains 10%, is doubled by a deposit, and gains 10% again."""
    days = sessions(8)
    broker.cash = 0
    broker.deposit(10_000, at=close_of(str(days[0])) - HOUR)
    broker.dividend(1000, at=close_of(str(days[1])) - HOUR)
    broker.deposit(11_000, at=close_of(str(days[3])) + (HOUR if after_the_close else -HOUR))
    broker.dividend(2200, at=close_of(str(days[5])) - HOUR)
    broker.daily_equity = dict(zip(days, [10_000, 11_000, 11_000, 22_000, 22_000, 24_200, 24_200, 24_200], strict=True))
    broker.set_closes("SPY", {days[0] - timedelta(days=7): 1, days[0]: 500} | dict.fromkeys(days[1:], 525))
    broker.free_plan = True
    await rig.worker()
    async with rig.agent() as agent:
        answer = await history(agent, benchmark="SPY")
    assert NewYorkTime.parse(answer["from"]) == calendar.closes_at(days[0])
    assert figures(answer) == (11_000, 3200, 21)
    assert answer["max_drawdown_pct"] == 0
    assert answer["benchmark"] == {"symbol": "SPY", "return_pct": 5}


@only_schwab
async def test_schwab_s_return_begins_at_the_first_use_and_says_so(rig, broker):
    began = time.time()
    broker.deposit(5000, at=began - 10 * DAY)
    broker.set_closes("SPY", dict.fromkeys(sessions(3), 500))
    await rig.worker()
    async with rig.agent() as agent:
        await history(agent)
        answer = await agent.call("portfolio_history", period="1m", benchmark="SPY")
    assert NewYorkTime.parse(answer["from"]).timestamp() >= int(began)
    assert figures(answer) == (0, 0, 0)
    assert "gap" in codes(answer)
    assert answer["benchmark"] == {"symbol": "SPY", "return_pct": 0}


async def test_a_benchmark_that_the_broker_does_not_know_is_null(rig, broker):
    await rig.worker()
    async with rig.agent() as agent:
        answer = await history(agent, benchmark="NOPE")
    assert answer["benchmark"]["return_pct"] is None
    assert "no_benchmark" in codes(answer)


async def test_a_long_past_is_fetched_within_the_rate_limit_and_reads_go_on(rig, broker):
    """Either past takes over 100 requests."""
    if broker.name == "alpaca":
        broker.fills = [alpaca.fill(number) for number in range(10_000)]
    else:
        broker.furthest_days = 5000
        broker.most_types = 1
    rig.variables |= {"FOLIOCAST_RATE_LIMIT": 60, "FOLIOCAST_TIMEOUT": 6, "CACHE_TTL_PORTFOLIO": 600}
    await rig.worker()
    async with rig.agent() as agent:
        await until(lambda: agent.reads_from("snapshot"))
        answer = await agent.call("portfolio_history", period="all")  # it waits some seconds for the past
    assert any("still being fetched" in warning["message"] for warning in answer["warnings"])
    assert "account" in await rig.refresh(b'{"max_age_s": 0}', broker.account_id)
    assert any(
        request.query.get("direction") == "asc" or request.query.get("types") == "TRADE" for request in broker.requests
    )
    assert len(broker.requests) <= 60
