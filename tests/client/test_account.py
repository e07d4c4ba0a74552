"""What a test can do with its account in the sandbox."""

import asyncio
import math
from concurrent.futures import ThreadPoolExecutor
from datetime import date, datetime, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import httpx
import pytest

from backends.platform import PREFIX
from foliocast_client import Client, _warming, compare
from foliocast_client._freshness import WarmRequest
from foliocast_client.testing import SandboxError, wait_until
from tests.harness.client import first

START = datetime.fromisoformat("2026-05-26T10:00:00-04:00")
PUT = {"option_type": "put", "strike": 490, "expiration": date(2026, 6, 18)}
KO = {"symbol": "KO", "quantity": 1, "avg_price": 60}


def test_an_account_begins_flat_and_shares_nothing(account, sandbox):
    other = sandbox.new_account()
    other.open(time="2020-01-02T10:00:00-05:00")
    other.trade("SPY", "buy", 1, 300)
    snapshot = account.snapshot()
    assert snapshot.account.account_id == account.id
    assert snapshot.summary.equity == 100_000
    assert snapshot.account.as_of.year > 2020


def test_env_has_the_account_s_own_token(account):
    env = account.env
    headers = {"Authorization": f"Bearer {env['TRADING_TOKEN']}"}
    answer = httpx.get(f"{env['TRADING_API_URL']}{PREFIX}/account", headers=headers, trust_env=False)
    assert answer.json()["account_id"] == account.id


def test_the_opening_cash_positions_and_time_can_be_chosen(account):
    positions = [
        {"symbol": "KO", "quantity": 10, "avg_price": 60, "current_price": "62.10"},
        {"symbol": "SPY", "quantity": -1, "avg_price": 5, **PUT},
    ]
    snapshot = account.open(cash=Decimal("50000.10"), positions=positions, time=START)
    assert snapshot.account.as_of == START
    assert snapshot.summary.equity == Decimal("50121.10")
    assert snapshot.option_positions[0].quantity == -1


def test_a_float_is_taken_as_it_is_written(account):
    assert account.trade("F", "buy", 3, 0.1).account.balance == Decimal("99999.70")


@pytest.mark.parametrize(("noisy", "meant"), [(50 * 1.1, "55"), (0.1 + 0.2, "0.3"), (100.1 - 100, "0.1")])
def test_every_float_loses_its_noise(account, noisy, meant):
    position = {"symbol": "KO", "quantity": noisy, "avg_price": noisy}
    opened = account.open(cash=noisy, positions=[position], time=START)
    [held] = opened.stock_positions
    assert opened.account.balance == held.quantity == held.avg_price == Decimal(meant)
    assert account.move_cash(noisy).account.balance == 2 * Decimal(meant)
    assert account.set_price("KO", noisy).stock_positions[0].current_price == Decimal(meant)
    [order] = account.place_order("KO", "sell", noisy, limit_price=noisy * 3).pending_trades
    assert (order.quantity, order.limit_price) == (Decimal(meant), 3 * Decimal(meant))
    [trade] = account.trade("F", "buy", 1, noisy).recent_trades
    assert trade.price == Decimal(meant)


def test_a_large_float_keeps_its_cents(account):
    assert account.open(cash=999_999_999_999.99).account.balance == Decimal("999999999999.99")


def test_a_price_with_the_time_of_an_expiry_is_the_one_that_settles(account):
    account.open(time=START)
    account.set_price("SPY", 500)
    account.trade("SPY", "buy", 1, 5, **PUT)
    settled = account.set_price("SPY", 472, time="2026-06-18T16:00:00-04:00")
    assert settled.option_positions == ()
    assert settled.summary.total_pl == 1800 - 500
    with pytest.raises(SandboxError, match="cannot go back"):
        account.set_price("SPY", 1, time=START)


def test_an_expired_option_and_a_reused_trade_id_are_refused(account):
    account.open(time="2026-06-19T10:00:00-04:00")
    with pytest.raises(SandboxError, match="has expired"):
        account.trade("SPY", "buy", 1, 5, **PUT)
    account.place_order("SPY", "buy", 1, limit_price=490, trade_id="dip")
    with pytest.raises(SandboxError, match="another order"):
        account.place_order("KO", "buy", 1, limit_price=50, trade_id="dip")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"positions": KO}, "`positions` must be a list"),
        ({"positions": [KO, "SPY"]}, r"`positions\[1\]` must be a dict"),
        ({"positions": [{**KO, **PUT}, {"symbol": "F", "quantity": 1}]}, r"`positions\[1\]"),
        ({"positions": [KO, {**KO, **PUT, "qty": 1}]}, r"`positions\[1\].qty`"),
        ({"positions": [{**KO, "current_price": math.nan}]}, r"`positions\[0\].current_price` must be a finite"),
        ({"cash": math.inf}, "`cash` must be a finite"),
        ({"cash": "much"}, "`cash`"),
    ],
)
def test_a_refused_opening_names_the_argument(account, arguments, cause):
    with pytest.raises(SandboxError, match=cause):
        account.open(time=START, **arguments)


def test_an_order_rests_until_a_price_reaches_it(account):
    resting = account.place_order("SPY", "buy", 10, limit_price=490, trade_id="dip")
    assert not compare(resting, account.set_price("SPY", 491))
    changes = compare(resting, account.set_price("SPY", 488))
    assert [order.trade_id for order in changes.orders_ended] == ["dip"]
    assert changes.cash_change == -4880


def test_an_order_can_be_cancelled_and_an_unknown_one_is_an_error(account):
    [order] = account.place_order("SPY", "buy", 10, limit_price=490).pending_trades
    assert account.cancel_order(order.trade_id).pending_trades == ()
    with pytest.raises(SandboxError, match="no open order"):
        account.cancel_order(order.trade_id)


def test_one_leg_s_id_cancels_a_spread(account):
    account.open(time=START)
    legs = [{**PUT, "side": "buy"}, {**PUT, "side": "sell_short", "strike": 480}]
    rows = account.place_order("SPY", "buy", 1, legs=legs, limit_price=2).pending_trades
    assert len(rows) == 2
    assert account.cancel_order(rows[1].trade_id).pending_trades == ()


def test_only_cash_that_is_earned_is_profit(account):
    account.move_cash(1000)
    account.move_cash("-300")
    snapshot = account.move_cash(25, "dividend")
    assert snapshot.account.balance == 100_725
    assert snapshot.summary.total_pl == 25


def test_the_clock_advances_by_parts_of_a_second_too(account):
    before = account.snapshot().account.as_of
    account.advance(seconds=0.5)
    assert account.advance(days=1, seconds=0.5).account.as_of - before == timedelta(days=1, seconds=1)


def test_a_day_is_24_hours_also_when_the_clocks_change(account):
    account.set_time(datetime(2026, 10, 31, 12, tzinfo=ZoneInfo("America/New_York")))
    assert account.advance(days=1).account.as_of.isoformat() == "2026-11-01T11:00:00-05:00"


def test_the_first_time_may_be_in_the_past_and_no_later_one(account):
    account.set_price("SPY", 500)
    assert account.set_time(START).account.as_of == START
    with pytest.raises(SandboxError, match="cannot go back"):
        account.set_time(START - timedelta(seconds=1))
    with pytest.raises(SandboxError, match="cannot go back"):
        account.advance(hours=-1)


def test_looking_at_the_snapshot_causes_no_event(account):
    changed = account.set_price("SPY", 500)
    assert account.snapshot().freshness.event_seq == changed.freshness.event_seq


@pytest.mark.parametrize(
    ("change", "code", "cause"),
    [
        (lambda account: account.trade("SPY", "sell", 1, 500), "rejected", "holds 0"),
        (lambda account: account.set_price("SPY", 5, strik=1), "invalid_request", "Did you mean `strike`"),
        (lambda account: account.set_price("SPY", object()), "invalid_request", "cannot be written as JSON"),
        (lambda account: account.set_price("SPY", Decimal("NaN")), "invalid_request", "`price` must be a finite"),
        (lambda account: account.set_price("SPY", 5, iv=math.nan, **PUT), "invalid_request", "`iv` must be a finite"),
        (
            lambda account: account.place_order("F", "buy", 1, limit_price=5, stop_price=math.inf),
            "invalid_request",
            "`stop_price` must be a finite",
        ),
        (
            lambda account: account.place_order("F", "buy", 1, legs=[{"ratio": math.nan}]),
            "invalid_request",
            r"`legs\[0\].ratio` must be a finite",
        ),
        (lambda account: account.move_cash(-math.inf), "invalid_request", "`amount` must be a finite"),
        (lambda account: account.advance(hours=math.nan), "invalid_request", "`hours` must be a finite"),
        (lambda account: account.advance(days=1e7), "invalid_request", "`days=10000000.0` would take"),
        (lambda account: account.advance(days=1e30), "invalid_request", "years 1 to 9999"),
        (lambda account: account.trade("SPY", "buy", 1, 5, time=START), "invalid_request", "Call `set_time` first"),
        (lambda account: account.trade("SPY", "hold", 1, 5), "invalid_request", "^`side`"),
        (lambda account: account.trade("SPY", "buy", 1, 5, iv=0.2, **PUT), "invalid_request", "`iv`.*`set_price`"),
        (lambda account: account.set_time("2026-05-26T10:00"), "invalid_request", "UTC offset"),
        (lambda account: account.move_cash(-200_000), "rejected", "Cannot withdraw"),
        (lambda account: account.open(cash=5), "rejected", "open already"),
    ],
)
def test_a_refusal_raises_with_its_cause_and_changes_nothing(account, change, code, cause):
    before = account.move_cash(1)
    with pytest.raises(SandboxError, match=cause) as raised:
        change(account)
    assert raised.value.code == code
    assert not compare(before, account.snapshot())


def test_a_refused_opening_can_be_tried_again(account):
    with pytest.raises(SandboxError, match="avg_price"):
        account.open(positions=[{"symbol": "KO", "quantity": 1}])
    assert account.open(cash=5).account.balance == 5


def test_threads_get_their_own_answers(sandbox):
    with ThreadPoolExecutor(4) as pool:
        snapshots = pool.map(lambda cash: sandbox.new_account().open(cash=cash), range(12))
    assert [snapshot.account.balance for snapshot in snapshots] == list(range(12))


async def test_a_watch_sees_each_change_though_the_calls_block_its_loop(account):
    async with Client.from_env(account.env) as client:
        updates = client.watch(account.id)
        await anext(updates)
        made = [account.move_cash(amount) for amount in (1, 2, 3)]
        assert [(await anext(updates)).snapshot for _ in made] == made


async def test_keep_warm_works_in_the_sandbox(account, monkeypatch):
    # The request is due half a second into the snapshot's ten, and not after eight.
    monkeypatch.setattr(_warming, "warm_request", lambda *_: WarmRequest(lead=9.5, max_age=0.25))
    opened = account.snapshot()
    async with Client.from_env(account.env) as client:
        updates = client.watch(account.id, keep_warm=True)
        later = await first(updates, lambda update: update.snapshot != opened)
    assert later.snapshot.freshness.event_seq == opened.freshness.event_seq
    assert later.snapshot.freshness.built_at < opened.freshness.fresh_until


async def test_wait_until_gives_the_first_true_value_or_says_what_it_last_saw():
    values = iter([None, [], "ready"])

    async def condition():
        return next(values)

    assert await wait_until(condition) == "ready"
    with pytest.raises(AssertionError, match=r"still gives \[\]"):
        await wait_until(list, timeout=0.01)


async def test_wait_until_ends_though_the_condition_hangs():
    async with asyncio.timeout(5):
        with pytest.raises(AssertionError, match="has not returned"):
            await wait_until(asyncio.Event().wait, timeout=0.01)


async def test_wait_until_passes_on_the_condition_s_own_timeout():
    with pytest.raises(TimeoutError):
        await wait_until(lambda: asyncio.wait_for(asyncio.Event().wait(), 0))
