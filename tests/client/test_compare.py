from decimal import Decimal

import pytest

from foliocast_client import compare
from tests.harness.client import as_received
from tests.harness.samples import NOW, option, pending, snapshot, stock, trade


def changes(before, after):
    return compare(as_received(snapshot(**before)), as_received(snapshot(**after)))


def trades(numbers):
    return {"trades": [trade(f"t{number}", at=NOW + number) for number in numbers]}


def ids(rows):
    return [row.trade_id for row in rows]


def test_a_price_move_alone_is_no_change():
    assert not changes({"stocks": [stock(value=1000)]}, {"stocks": [stock(value=900)], "at": NOW + 5})


def test_cash_is_compared_exactly():
    result = changes({"cash": "0.10"}, {"cash": "0.30"})
    assert result.cash_change == Decimal("0.20")
    assert result


def test_positions_are_opened_closed_or_changed():
    result = changes(
        {"stocks": [stock("A", 1), stock("B", 2), stock("C", 3)]},
        {"stocks": [stock("D", 4), stock("C", 3), stock("B", -2)]},
    )
    assert [row.symbol for row in result.positions_opened] == ["D"]
    assert [row.symbol for row in result.positions_closed] == ["A"]
    assert [(change.before.quantity, change.after.quantity) for change in result.positions_changed] == [(2, -2)]


def test_a_rolled_option_is_one_closed_and_one_opened_and_leaves_the_shares_alone():
    result = changes(
        {"stocks": [stock()], "options": [option(strike=540)]}, {"stocks": [stock()], "options": [option(strike=550)]}
    )
    assert [row.strike for row in result.positions_closed] == [540]
    assert [row.strike for row in result.positions_opened] == [550]
    assert result.positions_changed == ()


def test_another_spelling_is_the_same_position():
    assert not changes(
        {"stocks": [stock("BRK.B")], "options": [option(strike="540.0")]},
        {"stocks": [stock("BRK-B")], "options": [option(strike="540")]},
    )


def test_of_two_rows_of_one_instrument_only_the_one_that_differs_is_reported():
    result = changes({"stocks": [stock("A", 1), stock("A", 2)]}, {"stocks": [stock("A", 2)]})
    assert [row.quantity for row in result.positions_closed] == [1]
    assert result.positions_changed == ()


def test_new_trades_come_oldest_first():
    result = changes(trades(range(20)), trades(range(39)))
    assert ids(result.trades) == [f"t{number}" for number in range(20, 39)]
    assert not result.trades_may_be_missing


def test_more_trades_than_a_snapshot_holds_are_said_to_be_so():
    assert changes(trades(range(3)), trades(range(30))).trades_may_be_missing


def test_an_old_trade_that_comes_back_into_view_is_not_new():
    assert changes(trades(range(21)), trades(range(20))).trades == ()


def test_a_trade_that_is_reported_late_is_new():
    assert ids(changes(trades([2, 3]), trades([1, 2, 3])).trades) == ["t1"]


def test_orders_are_added_ended_or_changed():
    result = changes(
        {"pending": [pending("gone", None), pending("same", None), pending("part", None, quantity=Decimal(5))]},
        {"pending": [pending("new", None), pending("same", None), pending("part", None, quantity=Decimal(2))]},
    )
    assert ids(result.orders_added) == ["new"]
    assert ids(result.orders_ended) == ["gone"]
    assert [(change.before.quantity, change.after.quantity) for change in result.orders_changed] == [(5, 2)]


def test_two_accounts_cannot_be_compared():
    with pytest.raises(ValueError, match="different accounts"):
        changes({"account_id": "a"}, {"account_id": "b"})
