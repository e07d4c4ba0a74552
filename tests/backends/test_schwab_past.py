"""Schwab's transactions as an account's past."""

import json
from decimal import Decimal

import pytest

from schemas.times import UtcTime
from tests.harness.adapters import adapter_of, failure_of
from tests.harness.pasts import Past
from tests.harness.schwab import CALL, MAX_ROWS, instrument, transaction

DAY = 86_400


@pytest.fixture
def backend(schwab, pool):
    schwab.log_in(expires_in=1000 * DAY)  # so that no request is for a token
    return adapter_of(schwab, pool)


@pytest.fixture
def past(backend, schwab):
    return Past(backend, schwab)


@pytest.mark.parametrize(
    ("kind", "amount", "description", "expected"),
    [
        ("WIRE_IN", 50, "FROM FEE ONLY ADVISERS", [("deposit", 50, 50, ())]),
        ("JOURNAL", -50, "JOURNAL TO 12345678", [("withdrawal", -50, -50, ())]),
        ("JOURNAL", 50, "TRF FUNDS FRM TYPE 2", []),
        ("JOURNAL", -50, "BROKERAGE SWEEP TO BANK", []),
        ("JOURNAL", -2, "Stock borrow fee/KO", [("fee", -2, 0, ())]),
        ("JOURNAL", -2, "FOREIGN TAX PAID", [("fee", -2, 0, ())]),
        ("DIVIDEND_OR_INTEREST", 3, "INTEL CORP", [("dividend", 3, 0, ())]),
        ("DIVIDEND_OR_INTEREST", -3, "MARGIN INTEREST", [("interest", -3, 0, ())]),
        ("MONEY_MARKET", 50, "", []),
    ],
)
async def test_each_kind_of_cash(schwab, past, kind, amount, description, expected):
    schwab.book(kind, amount, description=description)
    await past.catch_up()
    assert past.moves() == expected


@pytest.mark.parametrize(
    ("description", "fields", "expected"),
    [
        ("COCA COLA CO", {}, ("transfer", 0, None, ("KO",))),
        ("System transfer", {"type": "TRADE"}, ("transfer", 0, None, ("KO",))),
        ("THE MERGER FUND", {}, ("transfer", 0, None, ("KO",))),
        ("COCA COLA CO FORWARD SPLIT", {}, ("adjustment", 0, 0, ("KO",))),
        ("COCA COLA CO CASH MERGER", {"netAmount": 900}, ("adjustment", 900, 0, ("KO",))),
    ],
)
async def test_each_kind_of_delivery(schwab, past, description, fields, expected):
    schwab.deliver("KO", -10, description, **fields)
    await past.catch_up()
    assert past.moves() == [expected]
    assert past.fills == []


async def test_a_transfer_whose_quantity_cannot_be_read_is_still_one(schwab, past):
    schwab.deliver("KO", 10)["transferItems"][-1]["amount"] = "?"
    await past.catch_up()
    assert past.moves() == [("transfer", 0, None, ("KO",))]


async def test_shares_that_move_between_cash_and_margin_are_no_transfer(schwab, past, clock):
    schwab.deliver("KO", -10, subAccount="CASH")
    schwab.deliver("KO", 10, subAccount="MARGIN")
    schwab.deliver("KO", 10, at=clock.now - DAY)
    await past.catch_up()
    assert [movement.moved_at for movement in past.movements] == [UtcTime.at(clock.now - DAY)]


async def test_a_sweep_into_a_fund_is_nothing(schwab, past):
    row = schwab.trade(500, 1, "MMDA1")
    del row["orderId"]
    row["transferItems"][-1]["instrument"]["type"] = "SWEEP_VEHICLE"
    await past.catch_up()
    assert (past.fills, past.movements) == ([], [])


async def test_a_fill_s_cash_includes_its_fees(schwab, past):
    schwab.trade(-2, 4, CALL, fee=1.25)
    await past.catch_up()
    assert past.cash == Decimal("798.75")


async def test_two_securities_in_one_transaction_share_its_cash(schwab, past):
    row = schwab.trade(10, fee=1)
    row["transferItems"].append({"instrument": instrument("KO"), "amount": -5, "price": 60})
    row["netAmount"] += 300
    await past.catch_up()
    assert past.trades() == [("KO", -5, 60, 299), ("SPY", 10, 100, -1000)]


async def test_a_reinvested_dividend_is_a_gain_and_a_purchase(schwab, past):
    schwab.dividend(25)
    row = schwab.trade(0.5, 50, "SWPPX")
    del row["orderId"]
    row["transferItems"][-1]["instrument"]["assetType"] = "MUTUAL_FUND"
    await past.catch_up()
    assert past.trades() == [("SWPPX", Decimal("0.5"), 50, -25)]
    assert past.moves() == [("dividend", 25, 0, ())]


async def test_a_bond_costs_what_was_paid_and_its_quantity_is_not_relied_on(schwab, past):
    row = schwab.trade(25, 99.5)
    row["transferItems"][-1] |= {"instrument": {"assetType": "FIXED_INCOME", "cusip": "912797KJ5"}, "cost": -24_875}
    row["netAmount"] = -24_900
    await past.catch_up()
    assert past.trades() == [("912797KJ5", 25, Decimal("99.5"), -24_900)]
    assert past.moves() == [("adjustment", 0, 0, ("912797KJ5",))]


async def test_an_option_that_is_settled_in_cash_closes_at_that_value(schwab, past):
    schwab.deliver(CALL, 2, "Removed due to Assignment", netAmount=-2500)
    await past.catch_up()
    assert past.trades() == [("SPY 2036-06-20 540 call", 2, Decimal("12.5"), -2500)]


@pytest.mark.parametrize(("furthest_days", "found"), [(5000, 4), (1500, 3), (365, 2), (60, 1)])
async def test_it_goes_as_far_back_as_schwab_allows(schwab, past, clock, furthest_days, found):
    schwab.furthest_days = furthest_days
    for days in 3000, 1400, 360, 58:
        schwab.deposit(1, at=clock.now - days * DAY)
    await past.catch_up()
    assert past.cash == found
    assert past.opened_at is None


async def test_if_every_window_is_refused_it_is_an_error(schwab, past):
    schwab.furthest_days = 0
    assert (await failure_of(past.catch_up())).code == "bad_backend_reply"


async def test_an_answer_that_is_cut_off_loses_nothing(schwab, past, clock):
    schwab.fills = [transaction(number, clock.now - 600 * number) for number in range(1, MAX_ROWS + 200)]
    await past.catch_up()
    assert len(past.fills) == len(schwab.fills)


async def test_too_many_transactions_at_one_time_are_an_error(schwab, backend, clock):
    await backend.identify()
    cursor = json.dumps({"start": clock.now, "length": 3})
    with schwab.answering("/transactions", [{}] * MAX_ROWS):
        assert "over 3,000" in str(await failure_of(backend.activity(cursor)))


async def test_if_schwab_lists_one_type_at_a_time_a_pause_between_them_loses_nothing(schwab, past, clock):
    schwab.most_types = 1
    schwab.deposit(5000, at=clock.now - 100 * DAY)
    await past.catch_up()
    await past.read_page()
    schwab.trade(1, at=clock.now + 5 * DAY)
    clock.now += 50 * DAY
    await past.catch_up()
    assert past.cash == 4900


async def test_it_has_no_valuations(schwab, backend, clock):
    assert not (await backend.valuations(None, UtcTime.at(clock.now))).valuations
    assert schwab.requests == []


async def test_the_cash_of_recorded_transactions_adds_up(schwab, past, reference):
    text = (reference / "schwab" / "transactions.json").read_text()
    with schwab.answering("/transactions", text):
        await past.catch_up()
    expected = {str(row["activityId"]): row["netAmount"] for row in json.loads(text, parse_float=Decimal)}
    assert {fill.trade.trade_id: fill.cash for fill in past.fills} == expected
    assert past.movements == []
