"""What Schwab's orders, bonds, cash funds and transfers become in a snapshot."""

from decimal import Decimal

import pytest

from tests.harness.adapters import adapter_of, pick, snapshot_of, warnings_of
from tests.harness.schwab import CALL, order, position, schwab_time, transaction, transfer_of_securities

BOND = {"assetType": "FIXED_INCOME", "cusip": "912828XX1"}
TERMS = ("order_type", "limit_price", "stop_price", "time_in_force", "amount")


@pytest.fixture
def backend(schwab, pool):
    return adapter_of(schwab, pool)


def leg(symbol="KO", **fields):
    return order(symbol=symbol)["orderLegCollection"][0] | fields


async def pending(backend, *names):
    return [tuple(trade.get(name) for name in names) for trade in (await snapshot_of(backend))["pending_trades"]]


@pytest.mark.parametrize(
    ("fields", "terms"),
    [
        ({"price": 209}, ("limit", 209, None, "day", None)),
        ({"orderType": "STOP", "price": None, "stopPrice": 209}, ("stop", None, 209, "day", None)),
        ({"orderType": "TRAILING_STOP", "price": None, "stopPrice": 209}, ("trailing_stop", None, 209, "day", None)),
        ({"orderType": "TRAILING_STOP", "price": 0, "stopPriceOffset": 5}, ("trailing_stop", None, None, "day", None)),
        ({"orderType": "STOP_LIMIT", "price": 208, "stopPrice": 209}, ("stop_limit", 208, 209, "day", None)),
        ({"orderType": "MARKET", "duration": "FILL_OR_KILL"}, ("market", None, None, "fok", None)),
        ({"duration": "GOOD_TILL_CANCEL"}, ("limit", 60, None, "gtc", None)),
        ({"orderType": "LIMIT_ON_CLOSE", "duration": "END_OF_WEEK"}, ("limit_on_close", 60, None, "end_of_week", None)),
        (
            {"orderType": "MARKET", "orderLegCollection": [leg(quantity=500, quantityType="DOLLARS")]},
            ("market", None, None, "day", 500),
        ),
    ],
)
async def test_an_order_keeps_its_kind(schwab, backend, fields, terms):
    schwab.orders = [order(**fields)]
    assert await pending(backend, *TERMS) == [terms]


async def test_the_legs_of_a_spread_share_its_id_and_none_has_its_net_price(schwab, backend):
    legs = [leg(CALL), leg("SPY   360620C00545000", legId=2, instruction="SELL_TO_OPEN")]
    schwab.orders = [order(5, orderType="NET_DEBIT", orderLegCollection=legs)]
    rows = await pending(backend, "order_id", "stage", "order_type", "limit_price")
    assert rows == [("5", "working", "net_debit", None)] * 2


@pytest.mark.parametrize(
    ("order_type", "limit"), [("NET_DEBIT", 2), ("NET_CREDIT", -2), ("NET_ZERO", 0), ("MARKET", None)]
)
async def test_a_spread_s_net_limit_has_the_sign_of_its_type(schwab, backend, order_type, limit):
    legs = [leg(CALL), leg("SPY   360620C00545000", legId=2, instruction="SELL_TO_OPEN")]
    schwab.orders = [order(5, orderType=order_type, price=2, orderLegCollection=legs)]
    assert await pending(backend, "net_limit_price") == [(limit,)] * 2


@pytest.mark.parametrize("remaining", [3, 0, None])
async def test_both_exits_of_a_filled_entry_are_pending_in_full(schwab, backend, remaining):
    unfilled = {"filledQuantity": 0, "remainingQuantity": remaining, "orderLegCollection": [leg(instruction="SELL")]}
    exits = [order(3, **unfilled), order(4, status="AWAITING_STOP_CONDITION", **unfilled)]
    either = {"orderId": 2, "status": "WORKING", "orderStrategyType": "OCO", "childOrderStrategies": exits}
    schwab.orders = [order(1, status="FILLED", orderStrategyType="TRIGGER", childOrderStrategies=[either])]
    assert await pending(backend, "trade_id", "side", "quantity") == [("3", "sell", 3), ("4", "sell", 3)]


async def test_a_shortened_window_warns_that_older_orders_are_missing(schwab, backend, clock):
    schwab.furthest_days = 60
    schwab.orders = [order(enteredTime=schwab_time(clock.now - 90 * 86_400))]
    assert warnings_of(await snapshot_of(backend)) == ["orders_incomplete"]


async def test_one_refusal_does_not_hide_old_orders_for_good(schwab, backend, clock):
    schwab.orders = [order(enteredTime=schwab_time(clock.now - 90 * 86_400))]
    schwab.furthest_days = 60
    await snapshot_of(backend)
    schwab.furthest_days = 365
    clock.now += 86_400
    assert await pending(backend, "trade_id") == [("1",)]


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"longOpenProfitLoss": None},
        {"averagePrice": None},
        {"longQuantity": 25_000},  # in dollars of face value
        {"longQuantity": 50, "instrument": BOND | {"factor": 0.5}},  # half of the principal has been repaid
        {"longQuantity": 50, "instrument": BOND | {"factor": 0.5}, "longOpenProfitLoss": None},
    ],
)
async def test_a_bond_s_two_prices_are_both_in_percent_of_face_value(schwab, backend, fields):
    held = {"longQuantity": 25, "averagePrice": 99.5, "marketValue": 24_937.5, "longOpenProfitLoss": 62.5}
    schwab.positions = [position(**{"instrument": BOND, **held, **fields})]
    [bond] = (await snapshot_of(backend))["stock_positions"]
    assert bond["current_price"] == Decimal("99.75")


async def test_a_bond_s_trades_and_orders_are_in_the_units_of_its_position(schwab, backend, clock):
    item = {"instrument": BOND, "amount": 25, "price": 99.5, "cost": -24_875}
    schwab.fills = [transaction(1, clock.now, netAmount=-24_875, transferItems=[item])]
    schwab.orders = [order(price=99.5, orderLegCollection=[leg(instrument=BOND, quantity=25)])]
    snapshot = await snapshot_of(backend)
    rows = snapshot["recent_trades"] + snapshot["pending_trades"]
    assert [pick(row, "symbol", "quantity", "price") for row in rows] == [("912828XX1", 25, 99.5)] * 2


def cash_fund(symbol, value):
    return position(symbol, value, 1, instrument={"assetType": "CASH_EQUIVALENT", "symbol": symbol})


@pytest.mark.parametrize(
    ("balances", "funds", "equity", "kept"),
    [
        ({"moneyMarketFund": 9000, "liquidationValue": 9600}, {"SWVXX": 9000}, 9600, []),
        ({"moneyMarketFund": 9000, "liquidationValue": None}, {"SWVXX": 9000}, 9600, []),
        ({"moneyMarketFund": 9000, "liquidationValue": 9600}, {"SWVXX": 5000, "SNSXX": 4000}, 9600, []),
        ({"cashBalance": 9000, "liquidationValue": 9600}, {"MMDA1": 9000}, 9600, []),
        ({"moneyMarketFund": 9000, "liquidationValue": 13_600}, {"SWGXX": 9000, "SNSXX": 4000}, 13_600, ["SNSXX"]),
        ({"moneyMarketFund": 0, "liquidationValue": 9600}, {"SWVXX": 9000}, 9600, ["SWVXX"]),
        ({"moneyMarketFund": 9000, "liquidationValue": 18_600}, {"SWVXX": 9000}, 18_600, ["SWVXX"]),
        ({"moneyMarketFund": 9000, "liquidationValue": 9600}, {}, 9600, []),
    ],
)
async def test_a_money_market_fund_counts_once(schwab, backend, balances, funds, equity, kept):
    schwab.cash = 0
    schwab.other_balances = balances
    schwab.positions = [position("KO", 6), *(cash_fund(symbol, value) for symbol, value in funds.items())]
    snapshot = await snapshot_of(backend)
    assert snapshot["summary"]["equity"] == equity
    assert [row["symbol"] for row in snapshot["stock_positions"]] == ["KO", *kept]
    assert warnings_of(snapshot) == []


@pytest.mark.parametrize(("amount", "symbol"), [(40, "SPY"), (-40, "SPY"), (-1, CALL)])
async def test_a_transfer_is_no_trade(schwab, backend, clock, amount, symbol):
    schwab.fills = [transfer_of_securities(1, clock.now, amount, symbol)]
    assert (await snapshot_of(backend))["recent_trades"] == []


async def test_a_sweep_of_idle_cash_is_no_trade(schwab, backend, clock):
    sweep = {"assetType": "CASH_EQUIVALENT", "type": "SWEEP_VEHICLE", "symbol": "MMDA1"}
    item = {"instrument": sweep, "amount": 500, "price": 1}
    schwab.fills = [transaction(1, clock.now, orderId=None, netAmount=-500, transferItems=[item])]
    assert (await snapshot_of(backend))["recent_trades"] == []


@pytest.mark.parametrize("fields", [{"orderId": None}, {"netAmount": 0}], ids=["reinvested", "eaten by fees"])
async def test_a_trade_needs_only_an_order_or_cash_that_moved(schwab, backend, clock, fields):
    schwab.fills = [transaction(1, clock.now, **fields)]
    assert len((await snapshot_of(backend))["recent_trades"]) == 1


async def test_the_exits_of_a_conditional_order_share_its_id(schwab, backend):
    either = {"orderId": 2, "status": "WORKING", "childOrderStrategies": [order(3), order(4)]}
    schwab.orders = [order(1, status="FILLED", childOrderStrategies=[either]), order(5)]
    assert sorted(await pending(backend, "trade_id", "order_id")) == [("3", "1"), ("4", "1"), ("5", "5")]


@pytest.mark.parametrize(("root", "underlying"), [("XOM2", "XOM"), ("SPXW", "SPX")])
async def test_an_option_whose_underlying_is_given_as_its_root_counts_with_the_others(
    schwab, backend, root, underlying
):
    schwab.positions = [position(f"{name:6}360620C00540000", 1, 4) for name in (root, underlying)]
    assert list((await snapshot_of(backend))["summary"]["greeks"]) == [underlying]
