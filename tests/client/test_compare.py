from decimal import Decimal, localcontext

import pytest
from msgspec.structs import replace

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


@pytest.mark.parametrize(
    ("before", "after", "opened", "closed", "changed"),
    [
        pytest.param([5, 5], [10], [], [], [], id="lots are merged"),
        pytest.param([1, 2], [2], [], [], [(3, 2)], id="one lot is sold"),
        pytest.param([2], [2, 1], [], [], [(2, 3)], id="a lot is added"),
        pytest.param([], [1, 2], [3], [], [], id="two lots are bought"),
        pytest.param([5], [0], [], [5], [], id="an empty row stays"),
        pytest.param([0], [], [], [], [], id="an empty row goes"),
        pytest.param([5], [5, -5], [-5], [], [], id="a short beside a long"),
        pytest.param([5, -3], [-4, 6], [], [], [(5, 6), (-3, -4)], id="both sides change"),
        pytest.param([5, 1], [5, None], [], [], [(6, None)], id="a lot is unknown"),
        pytest.param([None], [-5], [], [], [(None, -5)], id="and is known again"),
    ],
)
@pytest.mark.parametrize(("kind", "row"), [("stocks", stock), ("options", option)])
def test_the_lots_of_an_instrument_are_one_position(kind, row, before, after, opened, closed, changed):
    result = changes(*({kind: [row(quantity=quantity) for quantity in lots]} for lots in (before, after)))
    assert [position.quantity for position in result.positions_opened] == opened
    assert [position.quantity for position in result.positions_closed] == closed
    assert [(change.before.quantity, change.after.quantity) for change in result.positions_changed] == changed


def test_a_position_of_several_lots_has_their_totals_and_no_one_lot_s_figures():
    lots = [stock("BRK.B", 1, value=100), replace(stock("BRK-B", 2, value=200, gain=20), avg_price=Decimal(90))]
    [position] = changes({}, {"stocks": lots}).positions_opened
    assert (position.symbol, position.market_value, position.unrealized_pl) == ("BRK.B", 300, 20)
    assert (position.current_price, position.avg_price) == (100, None)


def test_the_caller_s_decimal_context_rounds_nothing():
    before = as_received(snapshot(cash=0))
    after = as_received(snapshot(cash="12345.67", stocks=[stock(quantity=12345), stock(quantity=1)]))
    with localcontext(prec=4):
        result = compare(before, after)
    assert result.cash_change == Decimal("12345.67")
    assert result.positions_opened[0].quantity == 12346


def test_new_trades_come_oldest_first():
    result = changes(trades(range(20)), trades(range(39)))
    assert ids(result.trades) == [f"t{number}" for number in range(20, 39)]
    assert not result.trades_may_be_missing


def test_more_trades_than_a_snapshot_holds_are_said_to_be_so():
    assert changes(trades(range(3)), trades(range(30))).trades_may_be_missing


def test_an_old_trade_that_comes_back_into_view_is_not_new():
    assert changes(trades(range(21)), trades(range(20))).trades == ()


@pytest.mark.parametrize("known", [[2, 3], [0, *range(2, 21)]], ids=["among few", "as the oldest of 20"])
def test_a_trade_that_is_reported_late_is_new(known):
    assert ids(changes(trades(known), trades([1, *known])).trades) == ["t1"]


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
