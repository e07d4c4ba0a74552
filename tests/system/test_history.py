"""The history that real workers record, on each kind of database and through each kind of failure."""

import time
from decimal import Decimal

import pytest

from paper_backend import accounts, transfers
from paper_backend.repository.accounts import AccountRepository
from tests.harness.agent import held
from tests.harness.platform import ACCOUNT, TOKEN, reply
from tests.harness.waiting import until

PLAIN = ("ledger_id", "books_id", "price_source", "backend_id")
"""What a platform that is not ours leaves out."""


def codes(answer):
    return [warning["code"] for warning in answer["warnings"] if warning["code"] != "simulated_prices"]


def deposit(platform, amount):
    transfers.move_cash(platform.ledger(), "deposit", Decimal(amount), time.time())


@pytest.fixture
def rig(rig, database_url):
    rig.variables["FOLIOCAST_DATABASE_URL"] = database_url
    return rig


@pytest.mark.parametrize("without", [(), PLAIN], ids=["paper", "another platform"])
async def test_two_workers_lose_none_of_many_trades_between_two_snapshots(rig, without):
    rig.platform.without = without
    await rig.worker()
    await rig.worker()
    async with rig.agent() as agent:
        assert (await agent.call("list_trades"))["trades"] == []
        seen = await agent.status()
        for price in range(100, 135):
            rig.platform.fill("buy", 2, price=price)
            rig.platform.fill("sell", 2, price=price + 1)
        await rig.announce()
        changes = await agent.call("portfolio_changes", since=seen["freshness"]["built_at"])
        first, second = [await agent.call("list_trades", offset=offset) for offset in (0, 50)]
    assert (len(changes["trades"]), changes["omitted_trades"], changes["cash_change"]) == (50, 20, 70)
    assert len({trade["trade_id"] for trade in first["trades"] + second["trades"]}) == 70
    assert (first["realized_pl"], codes(first)) == (70, [])


async def test_cash_that_a_platform_does_not_explain_gives_a_null_return(rig):
    rig.platform.without = PLAIN
    await rig.worker()
    async with rig.agent() as agent:
        assert (await agent.call("portfolio_history", period="all"))["return_pct"] == 0
        AccountRepository(rig.platform.db).set_balance(ACCOUNT, Decimal(105_000))
        await rig.announce()
        history = await agent.call("portfolio_history", period="all", benchmark="SPY")
    assert (history["return_pct"], history["pl"], history["end_equity"]) == (None, None, 105_000)
    assert codes(history) == ["unexplained_cash", "no_benchmark"]
    assert rig.platform.calls("/activity") == []


async def test_an_existing_paper_account_has_its_whole_history_on_first_use(rig):
    platform = rig.platform
    opened_at = time.time() - 100 * 86_400
    accounts.reset(platform.db, ACCOUNT, opened_at)
    for day, side in (1, "buy"), (40, "sell"), (41, "buy"):
        platform.clock = lambda day=day: opened_at + day * 86_400
        platform.fill(side, 10, price=500 + day)
    transfers.move_cash(platform.ledger(), "deposit", Decimal(50_000), opened_at + 60 * 86_400)
    await rig.worker()
    async with rig.agent(FOLIOCAST_TIMEOUT=40) as agent:
        history = await agent.call("portfolio_history", period="1y", benchmark="SPY")
        status = await agent.status()
        held_then = [held(await agent.call("list_positions", at=f"{days}d")) for days in (80, 59.5, 20)]
    assert codes(history) == []
    assert (history["start_equity"], history["net_deposits"], history["realized_pl"]) == (100_000, 50_000, 390)
    assert history["pl"] == status["summary"]["total_pl"]
    assert history["benchmark"]["return_pct"] is not None
    assert len(history["points"]) == 60
    assert held_then == [10, 0, 10]


@pytest.mark.nats
async def test_a_loss_of_all_that_nats_holds_neither_doubles_nor_loses_any_history(rig):
    await rig.worker()
    async with rig.agent() as agent:
        await agent.trade("buy", 3)
        assert len((await agent.call("list_trades"))["trades"]) == 1
        rig.server.kill()
        rig.platform.fill("sell", 1)
        deposit(rig.platform, 700)
        await rig.server.restart(empty=True)
        await rig.shows(2)
        await until(lambda: agent.reads_from("snapshot"))
        await agent.trade("sell", 2)
        history = await agent.call("portfolio_history", period="all")
        trades = await agent.call("list_trades")
    assert [trade["quantity"] for trade in trades["trades"]] == [2, 1, 3]
    assert (history["net_deposits"], codes(history)) == (700, [])
    assert history["pl"] == history["realized_pl"] == trades["realized_pl"]


async def test_changes_show_a_trade_at_once_also_with_no_worker(rig):
    worker = await rig.worker()
    async with rig.agent() as agent:
        since = (await agent.call("portfolio_changes"))["freshness"]["built_at"]
        for quantity in 1, 2, 3:
            if quantity == 3:
                worker.cancel()
            await agent.trade("buy", quantity)
            changes = await agent.call("portfolio_changes", since=since)
            since = changes["freshness"]["built_at"]
            assert ([trade["quantity"] for trade in changes["trades"]], codes(changes)) == ([quantity], [])
    assert changes["freshness"]["source"] == "direct"


async def test_a_token_sees_only_its_own_history(rig):
    rig.with_accounts({ACCOUNT: TOKEN, "other": "token-of-the-other-desk"})
    rig.platform.fill("buy", 7, account_id="other")
    await rig.worker()
    async with rig.agent() as first, rig.agent(TRADING_TOKEN="token-of-the-other-desk") as second:
        assert len((await second.call("list_trades"))["trades"]) == 1
        assert (await first.call("list_trades"))["trades"] == []
        assert (await first.error("list_trades", account="other"))["code"] == "invalid_request"


async def test_a_backend_that_will_not_tell_its_past_is_warned_of_and_asked_again(rig):
    deposit(rig.platform, 700)
    async with rig.agent() as agent:
        with rig.platform.answering(reply({"detail": "down"}, 503), "/activity"):
            await rig.worker()
            history = await agent.call("portfolio_history", period="all")
            assert "The backend is failing" in history["warnings"][0]["message"]

        async def has_the_deposit():
            return (await agent.call("portfolio_history", period="all"))["net_deposits"] == 700

        await until(has_the_deposit)


async def test_another_worker_finishes_the_fetch_of_one_that_was_killed(rig):
    deposit(rig.platform, 700)
    with rig.platform.holding("/activity") as held_up:
        killed = await rig.worker_process()
        await until(lambda: held_up)
        killed.kill()
    await rig.worker()
    async with rig.agent(FOLIOCAST_TIMEOUT=40) as agent:
        history = await agent.call("portfolio_history", period="all")
    assert (history["net_deposits"], codes(history)) == (700, [])


async def test_a_reset_account_has_no_history(rig):
    await rig.worker()
    async with rig.agent() as agent:
        await agent.trade("buy", 3)
        seen = await agent.call("list_trades")
        assert len(seen["trades"]) == 1
        accounts.reset(rig.platform.db, ACCOUNT, time.time())
        await rig.announce()
        assert (await agent.call("list_trades"))["trades"] == []
        history = await agent.call("portfolio_history")
        changes = await agent.call("portfolio_changes", since=seen["freshness"]["built_at"])
    assert "has been reset" in changes["warnings"][0]["message"]
    assert (history["pl"], codes(history)) == (0, [])
