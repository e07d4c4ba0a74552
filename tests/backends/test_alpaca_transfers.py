"""Money and securities that enter or leave an Alpaca account are no gain or loss."""

from decimal import Decimal

import pytest

from backends.fanout import fetch_in_order
from tests.harness.adapters import adapter_of, snapshot_of, warnings_of
from tests.harness.alpaca import CALL, activity, fill, position


@pytest.fixture
def backend(alpaca, pool):
    """An account that has gained 10 today."""
    alpaca.cash = 1600
    alpaca.account_fields = {"last_equity": "1590"}
    return adapter_of(alpaca, pool)


async def day_pl_of(backend):
    return (await snapshot_of(backend))["summary"]["day_pl"]


def move_cash(alpaca, kind, amount, **fields):
    alpaca.cash += amount
    alpaca.activities.append(activity(kind, amount, len(alpaca.activities), **fields))


def lookups(alpaca):
    return len([request for request in alpaca.requests if request.path.endswith("/activities")])


@pytest.mark.parametrize("seen_before", [False, True])
@pytest.mark.parametrize(("kind", "amount"), [("CSD", 5000), ("CSW", -500), ("JNLC", 70), ("JNL", -70), ("ACATC", 900)])
async def test_a_transfer_of_cash_is_not_profit(alpaca, backend, kind, amount, seen_before):
    if seen_before:
        await snapshot_of(backend)
    move_cash(alpaca, kind, amount)
    snapshot = await snapshot_of(backend)
    assert snapshot["summary"]["day_pl"] == 10
    assert warnings_of(snapshot) == []


@pytest.mark.parametrize(("kind", "amount"), [("DIV", 30), ("INT", 2), ("FEE", -4)])
async def test_income_and_fees_are_profit_and_loss(alpaca, backend, kind, amount):
    await snapshot_of(backend)
    move_cash(alpaca, kind, amount)
    snapshot = await snapshot_of(backend)
    assert snapshot["summary"]["day_pl"] == 10 + amount
    assert warnings_of(snapshot) == []


async def test_a_deposit_that_is_spent_before_the_next_look_is_not_profit(alpaca, backend):
    await snapshot_of(backend)
    move_cash(alpaca, "CSD", 1000)
    await alpaca.fill(10)
    assert await day_pl_of(backend) == 10


async def test_every_page_of_the_day_s_transfers_counts_but_no_cancelled_one(alpaca, backend):
    for _ in range(130):
        move_cash(alpaca, "JNLC", 5)
    alpaca.activities.append(activity("CSD", 999, 200, status="canceled"))
    assert await day_pl_of(backend) == 10


@pytest.mark.parametrize(
    ("day", "created_at", "closed_on", "day_pl", "warnings"),
    [
        pytest.param("2026-05-22", "2026-05-22T15:00:00Z", None, 110, [], id="before the last close"),
        pytest.param("2026-05-26", "2026-05-24T15:00:00Z", None, 10, [], id="on the long weekend"),
        pytest.param("2026-05-26", None, None, 10, [], id="with no time"),
        pytest.param("2026-05-22", "2026-05-22T15:00:00Z", "2026-05-21", 10, [], id="the books have not rolled over"),
        pytest.param("2026-05-22", "2026-05-22T22:00:00Z", None, 10, ["day_pl_uncertain"], id="that evening"),
    ],
)
async def test_transfers_count_from_the_close_that_last_equity_is_of(
    alpaca, backend, day, created_at, closed_on, day_pl, warnings
):
    alpaca.account_fields["balance_asof"] = closed_on
    move_cash(alpaca, "CSD", 100, date=day, created_at=created_at)
    snapshot = await snapshot_of(backend)
    assert snapshot["summary"]["day_pl"] == day_pl
    assert warnings_of(snapshot) == warnings


async def test_yesterday_s_deposit_is_forgotten_and_the_cost_foresees_the_day_s_first_look(alpaca, backend, clock):
    move_cash(alpaca, "CSD", 5000)
    await snapshot_of(backend)
    clock.now += 86_400
    alpaca.account_fields["last_equity"] = "6597"
    assert backend.cost == 5
    assert await day_pl_of(backend) == 3
    assert backend.cost == 4


@pytest.mark.parametrize("kind", ["ACATS", "JNLS", "FOPT"])
@pytest.mark.parametrize(("symbol", "value"), [("KO", 400), (CALL, 40_000)])
async def test_securities_that_arrive_are_not_profit(alpaca, backend, kind, symbol, value):
    await snapshot_of(backend)
    alpaca.positions = [position(symbol, 4, 100, unrealized_intraday_pl=str(value))]
    alpaca.activities = [activity(kind, 0, symbol=symbol, qty="4")]
    snapshot = await snapshot_of(backend)
    [arrived] = snapshot["stock_positions"] + snapshot["option_positions"]
    assert snapshot["summary"]["day_pl"] == 10
    assert warnings_of(snapshot) == ["day_pl_uncertain"]
    assert arrived["day_pl"] is None


@pytest.mark.parametrize(
    "row", [activity("ACATS", 0, symbol="KO", qty="-4"), activity("CSD", "n/a")], ids=["no price", "no amount"]
)
async def test_a_transfer_of_unknown_value_leaves_no_day_pl(alpaca, backend, row):
    alpaca.activities = [row]
    snapshot = await snapshot_of(backend)
    assert snapshot["summary"]["day_pl"] is None
    assert warnings_of(snapshot) == ["day_pl_uncertain"]


async def test_while_transfers_cannot_be_read_only_day_pl_is_lost(alpaca, backend):
    await snapshot_of(backend)
    move_cash(alpaca, "CSD", 5000)
    with alpaca.answering("/activities", {}, 503):
        snapshot = await snapshot_of(backend)
    assert snapshot["summary"]["day_pl"] is None
    assert snapshot["summary"]["equity"] == 6600
    assert warnings_of(snapshot) == ["day_pl_uncertain"]
    assert await day_pl_of(backend) == 10


@pytest.mark.parametrize("cash", [True, False])
async def test_a_transfer_that_is_not_listed_yet_is_warned_of_until_it_is(alpaca, backend, cash):
    await snapshot_of(backend)
    if cash:
        alpaca.cash += 5000
        late = activity("CSD", 5000)
    else:
        alpaca.positions = [position("KO", 4, 100)]
        late = activity("ACATS", 0, symbol="KO", qty="4")
    for _ in range(2):
        assert warnings_of(await snapshot_of(backend)) == ["day_pl_uncertain"]
    assert backend.cost == 5
    alpaca.activities = [late]
    assert await day_pl_of(backend) == 10
    assert backend.cost == 4


async def test_trades_and_prices_cause_no_request_for_transfers(alpaca, backend):
    await snapshot_of(backend)
    alpaca.requests.clear()
    await alpaca.fill(3)
    await snapshot_of(backend)
    await fetch_in_order(backend)
    alpaca.positions = [position("SPY", 3, 104), position(CALL, 2, 4)]
    alpaca.fills.append(fill(2, symbol=CALL, qty="2", price="4"))
    alpaca.cash -= 800.125  # with a fee
    await snapshot_of(backend)
    assert lookups(alpaca) == 0


async def test_a_fill_that_is_listed_late_is_not_taken_for_a_transfer(alpaca, backend):
    await snapshot_of(backend)
    await alpaca.fill(3)
    late = alpaca.fills.pop()
    assert warnings_of(await snapshot_of(backend)) == []
    alpaca.fills.append(late)
    assert warnings_of(await snapshot_of(backend)) == []
    assert lookups(alpaca) == 2


async def test_the_fees_on_a_coin_are_not_taken_for_a_transfer(alpaca, backend):
    await snapshot_of(backend)
    alpaca.fills.append(fill(1, symbol="ETH/USD", qty="1", price="1000"))
    alpaca.positions = [position("ETHUSD", Decimal("0.9975"), 1000)]
    alpaca.cash -= 1000
    assert warnings_of(await snapshot_of(backend)) == []
    alpaca.fills.append(fill(2, symbol="ETH/USD", side="sell", qty="0.9975", price="1000"))
    alpaca.positions = []
    alpaca.cash += 995
    assert warnings_of(await snapshot_of(backend)) == []


async def test_a_fill_that_the_first_look_missed_does_not_hide_a_deposit_that_is_listed_late(alpaca, backend):
    await alpaca.fill(3)
    late = alpaca.fills.pop()
    await snapshot_of(backend)
    alpaca.fills.append(late)
    await snapshot_of(backend)
    alpaca.cash += 5000
    assert warnings_of(await snapshot_of(backend)) == ["day_pl_uncertain"]
    alpaca.activities = [activity("CSD", 5000)]
    snapshot = await snapshot_of(backend)
    assert snapshot["summary"]["day_pl"] == 10
    assert warnings_of(snapshot) == []
