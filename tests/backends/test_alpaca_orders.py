"""Which of Alpaca's orders are pending, and what is said of each."""

import pytest

from tests.harness.adapters import adapter_of, pick, snapshot_of, warnings_of
from tests.harness.alpaca import CALL, PUT, bracket, order

TERMS = "order_type", "limit_price", "stop_price", "amount", "price"


@pytest.fixture
def backend(alpaca, pool):
    return adapter_of(alpaca, pool)


async def pending_of(backend):
    return (await snapshot_of(backend))["pending_trades"]


def ids(*numbers):
    return {order(number)["id"] for number in numbers}


async def pending_ids(backend):
    return {trade["trade_id"] for trade in await pending_of(backend)}


def closed(first, count, symbol="KO"):
    return [order(number, symbol=symbol, status="canceled") for number in range(first, first + count)]


def spread(number):
    legs = [order(number + 1, symbol=CALL, limit_price=None), order(number + 2, symbol=PUT, limit_price=None)]
    return order(number, order_class="mleg", symbol="", side="", limit_price="2", time_in_force="gtc", legs=legs)


@pytest.mark.parametrize(
    ("fields", "terms"),
    [
        ({"type": "limit", "limit_price": "209"}, ("limit", 209, None, None, 209)),
        ({"type": "stop", "stop_price": "209"}, ("stop", None, 209, None, 209)),
        ({"type": "trailing_stop", "stop_price": "209"}, ("trailing_stop", None, 209, None, 209)),
        ({"type": "stop_limit", "stop_price": "209", "limit_price": "208"}, ("stop_limit", 208, 209, None, 208)),
        ({"type": "market", "qty": None, "notional": "500"}, ("market", None, None, 500, None)),
        (
            {"type": "market", "qty": None, "notional": "500", "filled_qty": "2", "filled_avg_price": "100"},
            ("market", None, None, 300, None),
        ),
        ({"type": None, "order_type": "PEGGED"}, ("pegged", None, None, None, None)),
    ],
)
async def test_a_pending_trade_says_what_kind_of_order_it_is(alpaca, backend, fields, terms):
    alpaca.orders = [order(**{"limit_price": None, **fields})]
    [trade] = await pending_of(backend)
    assert tuple(trade.get(name) for name in TERMS) == terms
    assert pick(trade, "stage", "status", "time_in_force") == ("working", "pending", "day")


async def test_the_legs_of_a_spread_have_its_id_and_terms_but_not_its_net_price(alpaca, backend):
    alpaca.orders = [spread(1)]
    names = "order_id", "order_type", "time_in_force", "limit_price", "net_limit_price"
    legs = [tuple(trade.get(name) for name in names) for trade in await pending_of(backend)]
    assert legs == [(order(1)["id"], "limit", "gtc", None, 2)] * 2


async def test_both_exits_of_a_filled_bracket_are_pending_and_share_its_id(alpaca, backend):
    alpaca.orders = [bracket(1)]
    trades = await pending_of(backend)
    assert {trade["trade_id"] for trade in trades} == ids(2, 3)
    assert {trade["order_id"] for trade in trades} == ids(1)
    assert len(alpaca.calls("/orders")) == 1


async def test_a_held_stop_with_no_take_profit_beside_it_is_pending(alpaca, backend):
    alpaca.orders = [bracket(1, order_class="oto", legs=bracket(1)["legs"][1:])]
    assert await pending_ids(backend) == ids(3)


async def test_the_held_exits_of_an_entry_that_ended_unfilled_are_not_pending(alpaca, backend):
    alpaca.orders = [bracket(1, status="canceled", filled_qty="0", legs=bracket(1)["legs"][1:])]
    assert await pending_ids(backend) == set()


async def test_nothing_is_said_of_an_odd_order_that_has_ended(alpaca, backend):
    alpaca.orders = [order(status="canceled", qty="lots", legs="none")]
    assert warnings_of(await snapshot_of(backend)) == []


@pytest.mark.parametrize("symbol", ["KO", "F"])
async def test_an_old_bracket_is_found_at_a_cost_that_the_closed_orders_do_not_raise(alpaca, backend, symbol):
    alpaca.orders = [*closed(1, 600, symbol), bracket(1000), order(1010), *closed(2000, 1600, symbol)]
    assert await pending_ids(backend) == ids(1001, 1002, 1010)
    assert len(alpaca.calls("/orders")) == 3


async def test_old_brackets_far_apart_and_an_old_spread_are_all_found(alpaca, backend):
    alpaca.orders = [spread(1), bracket(5), *closed(10, 1100), bracket(2000, "F"), bracket(2010), *closed(3000, 500)]
    assert await pending_ids(backend) == ids(2, 3, 6, 7, 2001, 2002, 2011, 2012)


async def test_an_exit_is_found_that_was_submitted_long_after_its_entry(alpaca, backend):
    old = bracket(1)
    old["legs"][0]["submitted_at"] = order(5000)["submitted_at"]
    alpaca.orders = [old, *closed(10, 1100)]
    assert await pending_ids(backend) == ids(2, 3)


async def test_a_search_that_is_cut_short_says_whose_stop_may_be_missing(alpaca, backend):
    for first in range(0, 6000, 1000):
        alpaca.orders += [bracket(first), *closed(first + 10, 500)]
    snapshot = await snapshot_of(backend)
    assert len(snapshot["pending_trades"]) == 5 * 2 + 1
    [warning] = snapshot["summary"]["warnings"]
    assert warning["code"] == "orders_incomplete"
    assert "KO" in warning["message"]


async def test_requests_that_the_cost_did_not_foresee_are_added_to_the_next(alpaca, backend):
    alpaca.orders = [bracket(1), *closed(10, 500)]
    stated = 0
    for _ in range(3):
        stated += backend.cost
        await snapshot_of(backend)
    assert stated == len(alpaca.trading_requests())
    assert backend.cost == 6


async def test_a_long_past_of_closed_orders_does_not_make_every_rebuild_dearer(alpaca, backend):
    alpaca.orders = [*closed(1, 600), bracket(1000)]
    await snapshot_of(backend)
    alpaca.orders.append(order(1010))
    alpaca.requests.clear()
    assert await pending_ids(backend) == ids(1001, 1002, 1010)
    assert len(alpaca.trading_requests()) == backend.cost == 4


@pytest.mark.parametrize("seen_before", [False, True])
async def test_an_open_order_that_newer_ones_push_off_the_first_page_stays_pending(alpaca, backend, seen_before):
    alpaca.orders = closed(1, 600)
    await snapshot_of(backend)
    alpaca.orders += [bracket(1000), *closed(1010, 300)]
    if seen_before:
        await snapshot_of(backend)
    alpaca.orders += closed(2000, 300)
    assert await pending_ids(backend) == ids(1001, 1002)
