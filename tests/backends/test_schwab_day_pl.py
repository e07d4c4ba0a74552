"""The day's gain of a Schwab account and of its positions. The clock starts on the Tuesday after a holiday."""

import pytest

from tests.harness.adapters import adapter_of, snapshot_of
from tests.harness.schwab import CALL, cash_transaction, instrument, position, transfer_of_securities

DAY = 86_400


@pytest.fixture
def backend(schwab, pool):
    """The day has started, and since then the account's shares have gained 10."""
    schwab.positions = [position("KO", 10, 100)]
    schwab.start_day()
    schwab.positions = [position("KO", 10, 101)]
    return adapter_of(schwab, pool)


async def day_pl(backend):
    return (await snapshot_of(backend))["summary"]["day_pl"]


@pytest.mark.parametrize(
    ("kind", "amount"),
    [
        ("ACH_RECEIPT", 5000),
        ("ACH_DISBURSEMENT", -5000),
        ("CASH_RECEIPT", 5000),
        ("CASH_DISBURSEMENT", -5000),
        ("ELECTRONIC_FUND", 5000),
        ("WIRE_IN", 5000),
        ("WIRE_OUT", -5000),
        ("JOURNAL", -5000),
    ],
)
async def test_money_that_moves_is_not_profit(schwab, backend, kind, amount):
    schwab.book(kind, amount)
    assert await day_pl(backend) == 10


async def test_a_dividend_is_profit_and_a_deposit_that_is_spent_at_once_is_not(schwab, backend):
    schwab.book("DIVIDEND_OR_INTEREST", 7)
    schwab.book("ACH_RECEIPT", 5000)
    await schwab.fill(50)
    assert await day_pl(backend) == 17


async def test_a_journal_of_a_fee_is_a_loss(schwab, backend):
    schwab.book("JOURNAL", -3, description="ADR MGMT FEE")
    assert await day_pl(backend) == 7


async def test_transfers_cost_no_request(schwab, backend):
    await snapshot_of(backend)
    schwab.book("ACH_RECEIPT", 5000)
    schwab.requests.clear()
    await snapshot_of(backend)
    assert len(schwab.requests) == backend.cost == 3


async def test_a_deposit_that_the_opening_balance_already_holds_is_not_taken_off(schwab, backend, clock):
    schwab.book("ACH_RECEIPT", 5000, at=clock.now - 9 * 3600)
    schwab.start_day()
    schwab.book("WIRE_OUT", -300)
    assert await day_pl(backend) == 0


async def test_a_deposit_since_the_last_close_is_taken_off_if_the_opening_balance_lacks_it(schwab, backend, clock):
    schwab.book("ACH_RECEIPT", 5000, at=clock.now - 2 * DAY)
    assert await day_pl(backend) == 10


async def test_without_the_opening_cash_only_today_s_transfers_are_taken_off(schwab, backend, clock):
    del schwab.opening_balances["cashBalance"]
    schwab.fills.append(cash_transaction(9, clock.now - DAY, "ACH_RECEIPT", 700))
    schwab.book("ACH_RECEIPT", 5000)
    assert await day_pl(backend) == 10


async def test_a_reversed_deposit_does_not_count(schwab, backend, clock):
    del schwab.opening_balances["cashBalance"]
    schwab.fills.append(cash_transaction(1, clock.now, "ACH_RECEIPT", 5000, status="INVALID"))
    assert await day_pl(backend) == 10


async def test_cash_that_no_transaction_explains_makes_it_unknown(schwab, backend):
    schwab.cash += 5000
    assert await day_pl(backend) is None


async def test_opening_balances_that_have_not_rolled_over_do_not_pass_for_today_s(schwab, backend, clock):
    await schwab.fill(5)
    clock.now += DAY - 2 * 3600
    assert await day_pl(backend) is None


async def test_a_deposit_whose_amount_cannot_be_read_makes_it_unknown(schwab, backend, clock):
    schwab.cash += 5000
    schwab.fills.append(cash_transaction(1, clock.now, "ACH_RECEIPT", "?"))
    assert await day_pl(backend) is None


@pytest.mark.parametrize("kind", ["TRADE", "RECEIVE_AND_DELIVER", "JOURNAL"])
async def test_a_transfer_of_securities_makes_it_unknown(schwab, backend, clock, kind):
    schwab.positions.append(position("SPY", 40))
    schwab.fills.append(transfer_of_securities(1, clock.now, type=kind))
    assert await day_pl(backend) is None


async def test_an_option_that_expires_is_no_transfer(schwab, backend, clock):
    removal = {"type": "RECEIVE_AND_DELIVER", "description": "Removed due to Expiration"}
    schwab.fills.append(transfer_of_securities(1, clock.now, -1, CALL, **removal))
    assert await day_pl(backend) == 10


async def test_if_schwab_lists_one_type_at_a_time_trades_remain_and_it_is_unknown(schwab, backend):
    schwab.most_types = 1
    schwab.book("ACH_RECEIPT", 5000)
    await schwab.fill(1)
    snapshot = await snapshot_of(backend)
    assert len(snapshot["recent_trades"]) == 1
    assert snapshot["summary"]["day_pl"] is None


def fund(asset_type, **fields):
    return {"instrument": {"assetType": asset_type, "symbol": "FUND", **fields}}


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({}, 15),
        ({"instrument": instrument(CALL)}, 15),
        ({"previousSessionLongQuantity": 0, "currentDayCost": 985}, 15),
        (fund("COLLECTIVE_INVESTMENT", netChange=1.5), 15),
        (fund("COLLECTIVE_INVESTMENT", netChange=0.2), None),
        (fund("MUTUAL_FUND", netChange=1.5), None),
        ({"previousSessionLongQuantity": 0}, None),  # transferred in
        ({"currentDayCost": 985}, None),  # a cost, although nothing was bought
        ({"currentDayProfitLoss": None}, None),
    ],
)
async def test_a_position_has_the_day_s_gain_only_where_it_can_be_trusted(schwab, backend, fields, expected):
    held_overnight = {"currentDayProfitLoss": 15, "previousSessionLongQuantity": 10, "currentDayCost": 0}
    schwab.positions = [position(**held_overnight | fields)]
    snapshot = await snapshot_of(backend)
    assert [row["day_pl"] for row in snapshot["stock_positions"] + snapshot["option_positions"]] == [expected]
