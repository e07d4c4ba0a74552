from datetime import date
from decimal import Decimal

import pytest

from schemas.events import EventMark
from schemas.instruments import Instrument
from schemas.rules.freshness import ReadRequirement, covers, from_the_future
from schemas.rules.verifying import VerifiedState, adds_up, lists_lag, no_trade_between
from schemas.snapshot import Greeks
from schemas.times import UtcTime
from tests.harness.samples import NOW, option, pending, snapshot, stock, trade


def mark(seq, seconds):
    return EventMark(seq, UtcTime.at(NOW + seconds))


@pytest.mark.parametrize(
    ("built_after", "last", "covered"),
    [
        (mark(5, 0), mark(5, 0), True),
        (mark(5, 0), mark(4, -1), True),
        (mark(5, 0), mark(6, 1), False),
        (mark(5, 0), mark(1, 1), False),  # sequences started again
        (mark(5, 0), mark(5, 0.000001), False),
        (mark(5, 0), None, False),  # the stream was lost
        (None, None, True),
        (None, mark(1, 0), False),
    ],
)
def test_covering(built_after, last, covered):
    assert covers(snapshot(event=built_after).freshness, last) is covered


def test_a_snapshot_is_fresh_for_a_read_that_begins_by_fresh_until():
    freshness = snapshot(ttl=10).freshness
    assert ReadRequirement(UtcTime.at(NOW + 10), None).met_by(freshness)
    assert not ReadRequirement(UtcTime.at(NOW + 10.000001), None).met_by(freshness)
    assert not ReadRequirement(UtcTime.at(NOW + 3), None, max_age=2).met_by(freshness)


def test_a_later_built_at_does_not_make_up_for_an_event_that_is_not_covered():
    """The clock may have been set back between the build and the read."""
    assert not ReadRequirement(UtcTime.at(NOW), mark(41, -1)).met_by(snapshot(at=NOW + 2).freshness)


def test_a_snapshot_from_before_the_clock_was_set_back_is_recognised():
    assert from_the_future(snapshot(at=NOW + 3600).freshness, NOW)
    assert not from_the_future(snapshot(at=NOW + 0.9).freshness, NOW)


def test_the_first_future_expiry_ends_freshness():
    plans = [pending("past", NOW - 1), pending("open", None), pending("soon", NOW + 3), pending("later", NOW + 30)]
    assert snapshot(pending=plans).freshness.fresh_until == UtcTime.at(NOW + 3)


def test_totals_and_greeks():
    summary = snapshot(93822, [stock(value=5382, gain=24), stock("KO", 5, 0)], [option(gain=30)]).summary
    assert summary.equity == 100054
    assert summary.market_value == 6232
    assert summary.unrealized_pl == 54
    assert summary.total_pl == 99054
    assert summary.greeks == {"SPY": Greeks(delta=106, gamma=Decimal("2.4"), theta=-36, vega=84)}
    assert summary.warnings == []


def test_a_total_that_needs_an_unknown_is_null_and_warned_of():
    summary = snapshot(stocks=[stock(), stock("KO", value=None, gain=None)], options=[option(delta=None)]).summary
    assert summary.equity is None
    assert summary.market_value is None
    assert summary.unrealized_pl is None
    assert summary.total_pl is None
    assert summary.greeks["SPY"].delta is None
    assert summary.greeks["SPY"].vega == 84
    assert [warning.code for warning in summary.warnings] == ["unpriced", "no_greeks"]


def test_history_is_the_newest_twenty_by_instant_through_the_hour_that_repeats():
    one_thirty_summer = 1_793_511_000
    one_ten_winter = 1_793_513_400
    trades = [trade("summer", at=one_thirty_summer), trade("winter", at=one_ten_winter)]
    recent = snapshot(trades=trades + [trade(str(n)) for n in range(30)]).recent_trades
    assert [t.executed_at.isoformat() for t in recent[:2]] == ["2026-11-01T01:10:00-05:00", "2026-11-01T01:30:00-04:00"]
    assert len(recent) == 20


def test_no_trade_is_both_pending_and_executed():
    assert snapshot(pending=[pending("t", NOW + 5)], trades=[trade("t")]).pending_trades == []


FLAT = VerifiedState.of(snapshot(1000))
CALL = {"option_type": "call", "strike": Decimal("540.0"), "expiration": date(2026, 6, 18)}


@pytest.mark.parametrize(
    ("seen", "verified"),
    [
        (snapshot(1000), True),
        (snapshot(0, [stock()], trades=[trade("t")]), True),
        (snapshot(200, options=[option()], trades=[trade("t", quantity=2, price=4, **CALL)]), True),
        (snapshot(1010, trades=[trade("b"), trade("s", "sell", price=101)]), True),
        (snapshot(1000, [stock()], trades=[trade("t")]), False),  # the shares, and the cash that paid for them
        (snapshot(0, trades=[trade("t")]), False),
        (snapshot(0, [stock()]), False),
        (snapshot(-1, [stock()], trades=[trade("t")]), False),  # a fee
        (snapshot(1000, trades=[trade("b"), trade("s", "sell")]), False),  # read before both, it lacks their fees
        (snapshot(1000, [stock(quantity=None)]), False),
        (
            snapshot(1100, trades=[trade(str(n), ("buy", "sell")[n % 2], price=100 + n % 2) for n in range(20)]),
            False,
        ),  # there may be more
    ],
)
def test_adding_up(seen, verified):
    assert adds_up(FLAT, seen) is verified


def test_a_buy_and_a_sell_that_cancel_out_still_disturb_the_history():
    assert no_trade_between([trade("a")], [trade("a")])
    assert not no_trade_between([trade("a")], [trade("a"), trade("b"), trade("c", "sell")])


@pytest.mark.parametrize(("shares", "root"), [("BRK/B", "BRKB"), ("BRK.B", "BRK-B"), ("BF.B", "BFB")])
def test_a_covered_call_is_totalled_with_its_shares_however_each_is_spelled(shares, root):
    greeks = snapshot(stocks=[stock(shares, 100)], options=[option(root, -1, delta=0.3)]).summary.greeks
    assert {symbol: totals.delta for symbol, totals in greeks.items()} == {shares: 70}


def test_options_on_one_index_have_one_total():
    greeks = snapshot(options=[option("$SPX", 1, delta=0.3), option("SPX", 1, delta=0.2)]).summary.greeks
    assert {symbol: totals.delta for symbol, totals in greeks.items()} == {"$SPX": 50}


def test_a_trade_adds_up_to_a_position_that_is_spelled_otherwise():
    assert adds_up(FLAT, snapshot(0, [stock("S.PY")], trades=[trade("t")]))


@pytest.mark.parametrize(
    ("cash", "verified"), [("998.63", True), ("998.62", True), ("998.6299", True), ("998.61", False)]
)
def test_a_trade_s_cash_may_be_rounded_to_the_cent(cash, verified):
    seen = snapshot(cash, [stock(quantity=3)], trades=[trade("t", quantity=3, price="0.4567")])
    assert adds_up(FLAT, seen) is verified


def test_a_trade_of_whole_cents_must_match_to_the_cent():
    assert not adds_up(FLAT, snapshot("-0.004", [stock()], trades=[trade("t")]))


@pytest.mark.parametrize(
    ("seen", "lagging"),
    [
        (snapshot(0, [stock()], pending=[pending("order", None)]), True),  # the shares, and the order that bought them
        (snapshot(1000, trades=[trade("t", at=NOW - 5)]), True),  # a trade without its shares
        (snapshot(1000, [stock()], trades=[trade("t")]), True),  # the shares, and the cash that paid for them
        (snapshot(1000, [stock()]), False),  # a transfer
        (snapshot(-1, [stock()], trades=[trade("t")]), False),  # a fee
        (snapshot(1000, [stock(quantity=-10)], pending=[pending("order", None)]), False),  # no buy does that
    ],
)
def test_lagging_lists(seen, lagging):
    assert lists_lag(FLAT, seen, {}) is lagging


def test_a_trade_whose_shares_were_already_accepted_is_only_late():
    earlier = VerifiedState.of(snapshot(0, [stock()]))
    assert not lists_lag(earlier, snapshot(0, [stock()], trades=[trade("t")]), {Instrument("SPY"): Decimal(10)})
