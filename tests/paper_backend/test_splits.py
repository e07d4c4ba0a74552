"""What a split does to an account, whether the feed reports it or a person enters it."""

import asyncio
from datetime import date, datetime
from decimal import Decimal
from fractions import Fraction

import pytest

from paper_backend import accounts
from paper_backend.database import transaction
from paper_backend.errors import RequestRefused
from paper_backend.matcher import Matcher
from paper_backend.splits.by_hand import apply_by_hand
from paper_backend.splits.reports import ASK_AGAIN_AFTER
from schemas.errors import Failure
from schemas.instruments import Instrument
from schemas.rules.splits import Split
from schemas.times import NEW_YORK
from tests.harness.adapters import failure_of, pick, snapshot_of, warnings_of
from tests.harness.paper import announced, leg, option, plan, trade
from tests.harness.venues import CASH

EX_DATE = date(2026, 5, 27)
KO = Instrument("KO")
PEP = Instrument("PEP")
CALL = Instrument("KO", "call", Decimal(120), date(2026, 6, 19))


def new_york(day, hour, minute=0):
    return datetime(2026, 5, day, hour, minute, tzinfo=NEW_YORK).timestamp()


@pytest.fixture(autouse=True)
async def market(venue):
    """It is the day before the ex-date."""
    venue.open()
    await quote(venue, {KO: 120, PEP: 50, CALL: 6})


@pytest.fixture(params=["reported", "by hand"])
def split(request, venue):
    """Goes to the ex-date, on which KO opens at the price that the ratio gives, and has the split applied."""

    async def split(ratio, other_prices=()):
        ratio = Fraction(ratio)
        if request.param == "reported":
            report(venue, ratio)
        venue.clock.now = new_york(27, 10)
        await quote(venue, {KO: Decimal(120) * ratio.denominator / ratio.numerator, **dict(other_prices)})
        await snapshot_of(venue.client)
        if request.param == "by hand":
            enter(venue, ratio)
        return await snapshot_of(venue.client)

    return split


def quote(venue, prices):
    return venue.move(prices, half_spread=0)


def report(venue, ratio, ex_date=EX_DATE):
    venue.feed.reported_splits.append(Split("KO", ex_date, Fraction(ratio)))


def enter(venue, ratio, ex_date=None):
    with transaction(venue.db):
        apply_by_hand(venue.platform.ledger("venue"), "KO", Fraction(ratio), ex_date, venue.clock())


async def read_on(venue, day, prices):
    venue.clock.now = max(venue.clock.now, new_york(day, 10))
    await quote(venue, prices)
    return await snapshot_of(venue.client)


def shares(snapshot):
    return {row["symbol"]: row["quantity"] for row in snapshot["stock_positions"]}


def reasons(venue):
    return [event.data.reason for event in announced(venue) if event.type == "account.changed"]


@pytest.mark.parametrize(("side", "sign"), [("buy", 1), ("sell_short", -1)])
@pytest.mark.parametrize(("ratio", "after"), [("4", "28"), ("3/2", "10.5"), ("1/10", "0.7"), ("1/3", "2.333333333")])
async def test_a_split_changes_the_quantity_and_is_no_gain_or_loss(venue, split, side, sign, ratio, after):
    await trade(venue, side, 7, "KO")
    snapshot = await split(ratio)
    assert shares(snapshot) == {"KO": sign * Decimal(after)}
    assert snapshot["account"]["balance"] == CASH - sign * 840
    assert pick(snapshot["summary"], "total_pl", "day_pl", "warnings") == (0, 0, [])


@pytest.mark.parametrize(("opening", "closing"), [("buy", "sell"), ("sell_short", "buy")])
async def test_the_fraction_that_a_reverse_split_leaves_can_be_closed(venue, split, opening, closing):
    await trade(venue, opening, 7, "KO")
    await split("1/10")
    await trade(venue, closing, Decimal("0.7"), "KO")
    snapshot = await snapshot_of(venue.client)
    assert shares(snapshot) == {}
    assert snapshot["account"]["balance"] == CASH


@pytest.mark.parametrize("previous_close", [120, 30], ids=["of an old share", "of a new share"])
async def test_the_ex_date_s_profit_is_the_real_move(venue, clock, split, previous_close):
    await trade(venue, "buy", 10, "KO")
    await split(4)
    clock.now += 60
    venue.feed.set(KO, 31, clock(), previous_close=previous_close)
    assert pick((await snapshot_of(venue.client))["summary"], "total_pl", "day_pl") == (40, 40)


@pytest.mark.parametrize(("side", "terms"), [("sell", {"stop_price": 100}), ("buy", {"limit_price": 100})])
async def test_a_resting_order_is_ended_and_not_filled_at_the_new_price(venue, split, side, terms):
    await trade(venue, "buy", 10, "KO")
    order = await trade(venue, side, 10, "KO", time_in_force="gtc", **terms)
    other = await trade(venue, "buy", 1, "PEP", limit_price=40, time_in_force="gtc")
    snapshot = await split(4)
    assert shares(snapshot) == {"KO": 40}
    assert [row["trade_id"] for row in snapshot["pending_trades"]] == [other.trade_id]
    assert "KO split 4:1 on 2026-05-27" in str(await failure_of(venue.client.confirm(order.trade_id, 30)))


async def test_an_order_for_a_stock_that_is_not_held_is_ended_too(venue, split):
    await trade(venue, "buy", 10, "KO", limit_price=100, time_in_force="gtc")
    snapshot = await split(4)
    assert pick(snapshot, "stock_positions", "pending_trades") == ([], [])


async def test_a_covered_call_stays_covered(venue, split):
    await trade(venue, "buy", 100, "KO")
    await trade(venue, "sell_short", 1, "KO", **option(CALL))
    snapshot = await split(4, {CALL._replace(strike=Decimal(30)): "1.5"})
    [call] = snapshot["option_positions"]
    assert pick(call, "strike", "quantity", "avg_price") == (30, -4, 1.5)
    assert snapshot["summary"]["total_pl"] == 0
    assert snapshot["account"]["buying_power"] == snapshot["account"]["balance"]


async def test_one_leg_s_new_strike_may_be_the_other_s_old_one(venue, split):
    lower, lowest = (CALL._replace(strike=Decimal(strike)) for strike in (60, 30))
    await quote(venue, {lower: 62})
    await trade(venue, "buy", 1, "KO", legs=[leg("buy", lower), leg("sell_short", CALL)])
    snapshot = await split(2, {lowest: 31, lower: 3})
    assert {row["strike"]: row["quantity"] for row in snapshot["option_positions"]} == {30: 2, 60: -2}
    assert snapshot["summary"]["total_pl"] == 0


@pytest.mark.parametrize("ratio", ["3/2", "1/10"])
async def test_an_option_that_would_not_deliver_100_shares_is_closed_at_its_last_price(venue, split, ratio):
    await trade(venue, "buy", 2, "KO", **option(CALL))
    await read_on(venue, 26, {CALL: 7})
    snapshot = await split(ratio)
    assert snapshot["option_positions"] == []
    assert snapshot["account"]["balance"] == CASH + 200


async def test_an_option_that_expired_unseen_after_a_split_is_settled_on_its_new_terms(venue, clock):
    put = Instrument("KO", "put", Decimal(120), date(2026, 5, 28))
    await quote(venue, {put: 2})
    await trade(venue, "sell_short", 1, "KO", **option(put))
    report(venue, 4)
    clock.now = new_york(29, 10)
    await quote(venue, {KO: 29})
    venue.feed.closing_prices["KO"] = Decimal(29)
    await venue.platform.matcher.settle_at_closing_prices()
    assert venue.platform.ledger("venue").balance() == CASH + 200 - 400


async def test_a_reported_split_is_applied_once_by_many_reads_and_after_a_restart(venue, clock):
    await trade(venue, "buy", 10, "KO")
    report(venue, 4)
    clock.now = new_york(27, 10)
    await quote(venue, {KO: 30})
    snapshots = await asyncio.gather(*(snapshot_of(venue.client) for _ in range(4)))
    assert [shares(snapshot) for snapshot in snapshots] == [{"KO": 40}] * 4
    restarted = Matcher(venue.db, venue.platform.source, clock, lambda: None)
    await restarted.watch.prices(venue.platform.ledger("venue"), venue.platform.source, [KO])
    assert shares(await read_on(venue, 28, {KO: 30})) == {"KO": 40}
    assert reasons(venue) == ["split"]


@pytest.mark.parametrize("ex_date", [date(2026, 5, 26), date(2026, 5, 28)], ids=["before the purchase", "to come"])
async def test_a_split_outside_the_holding_period_changes_nothing(venue, ex_date):
    report(venue, 4, ex_date)
    await trade(venue, "buy", 10, "KO")
    assert shares(await read_on(venue, 27, {KO: 120})) == {"KO": 10}


async def test_two_splits_that_nobody_saw_are_both_applied(venue):
    await trade(venue, "buy", 10, "KO")
    report(venue, 3, date(2026, 5, 28))
    report(venue, 2)
    snapshot = await read_on(venue, 29, {KO: 20})
    assert shares(snapshot) == {"KO": 60}
    assert snapshot["summary"]["total_pl"] == 0


async def test_a_late_report_leaves_the_shares_that_were_bought_since(venue):
    await trade(venue, "buy", 8, "KO")
    await read_on(venue, 27, {KO: 96})
    await trade(venue, "buy", 5, "KO")
    report(venue, "5/4")
    snapshot = await read_on(venue, 28, {KO: 96})
    assert shares(snapshot) == {"KO": 15}
    assert snapshot["summary"]["total_pl"] == 0


async def test_yesterday_s_price_does_not_value_today_s_shares(venue, clock):
    await trade(venue, "buy", 10, "KO")
    report(venue, 4)
    clock.now = new_york(27, 5)
    snapshot = await snapshot_of(venue.client)
    assert snapshot["summary"]["total_pl"] is None
    assert "split_pending" in warnings_of(snapshot)


@pytest.mark.parametrize(("price", "ratio"), [(31, "4:1"), (79, "3:2"), (1150, "1:10")])
async def test_an_unreported_split_warns_and_leaves_the_profit_null(venue, price, ratio):
    await trade(venue, "buy", 10, "KO")
    await trade(venue, "buy", 1, "KO", **option(CALL))
    await read_on(venue, 27, {KO: price, CALL: 1})
    snapshot = await read_on(venue, 28, {KO: price, CALL: 1})
    assert pick(snapshot["summary"], "equity", "total_pl", "day_pl") == (None, None, None)
    for row in snapshot["stock_positions"] + snapshot["option_positions"]:
        assert pick(row, "market_value", "unrealized_pl", "day_pl") == (None, None, None)
    warnings = {warning["code"]: warning["message"] for warning in snapshot["summary"]["warnings"]}
    assert f"`foliocast account split venue KO {ratio}`" in warnings["possible_split"]
    assert reasons(venue) == ["possible_split"]


async def test_a_suspected_split_blocks_orders_in_that_symbol_only(venue):
    await trade(venue, "buy", 10, "KO")
    await read_on(venue, 27, {KO: 30, CALL: 1, PEP: 50})
    for terms in ({}, {"limit_price": 20}, option(CALL)):
        assert "looks like a 4:1 split" in str(await failure_of(plan(venue, "buy", 1, "KO", **terms)))
    assert (await trade(venue, "buy", 1, "PEP")).status == "executed"


async def test_a_fall_that_was_no_split_is_a_loss_and_its_stop_fills(venue):
    await trade(venue, "buy", 10, "KO")
    await trade(venue, "sell", 10, "KO", stop_price=100, time_in_force="gtc")
    assert shares(await read_on(venue, 27, {KO: 60})) == {"KO": 10}
    enter(venue, 1)
    snapshot = await read_on(venue, 27, {KO: 60})
    assert shares(snapshot) == {}
    assert pick(snapshot["summary"], "total_pl", "warnings") == (-600, [])
    assert reasons(venue) == ["possible_split", "no_split"]


@pytest.mark.parametrize("price", [86, 70, 50])
async def test_a_fall_that_fits_no_split_sets_off_a_stop_where_the_feed_reports_none(venue, price):
    await trade(venue, "buy", 10, "KO")
    await trade(venue, "sell", 10, "KO", stop_price=100, time_in_force="gtc")
    snapshot = await read_on(venue, 27, {KO: price})
    assert shares(snapshot) == {}
    assert pick(snapshot["summary"], "total_pl", "warnings") == (10 * (price - 120), [])


async def test_the_same_fall_is_suspected_where_the_feed_does_not_report_splits(venue):
    venue.feed.reported_splits = None
    await trade(venue, "buy", 10, "KO")
    assert "possible_split" in warnings_of(await read_on(venue, 27, {KO: 70}))


async def test_the_same_fall_is_suspected_where_the_feed_has_a_split_for_a_later_day(venue):
    await trade(venue, "buy", 10, "KO")
    report(venue, 2, date(2026, 5, 28))
    assert "possible_split" in warnings_of(await read_on(venue, 27, {KO: 70}))


@pytest.mark.parametrize(("answers", "after"), [(True, 20), (False, 10)])
async def test_a_jump_is_not_taken_for_real_on_the_word_of_hours_ago(venue, clock, monkeypatch, answers, after):
    async def fail(symbols, since):
        raise Failure("backend_unavailable", "The feed is down.")

    await trade(venue, "buy", 10, "KO")
    await trade(venue, "sell", 10, "KO", stop_price=100, time_in_force="gtc")
    clock.now = new_york(27, 5)
    await snapshot_of(venue.client)
    report(venue, 2)
    if not answers:
        monkeypatch.setattr(venue.feed, "splits", fail)
    assert shares(await read_on(venue, 27, {KO: 70})) == {"KO": after}


async def test_an_order_planned_on_the_ex_date_at_an_old_price_is_ended_by_the_report(venue, clock):
    report(venue, 4)
    clock.now = new_york(27, 5)
    refusal = await failure_of(trade(venue, "buy", 10, "KO", limit_price=100))
    assert "KO split 4:1" in str(refusal)
    await read_on(venue, 27, {KO: 30})
    assert (await trade(venue, "buy", 10, "KO")).status == "executed"


@pytest.mark.parametrize(("day", "price"), [(26, 30), (27, 90), (27, 200)])
async def test_a_move_within_a_session_or_too_small_for_a_split_is_real(venue, day, price):
    await trade(venue, "buy", 10, "KO")
    assert (await read_on(venue, day, {KO: price}))["summary"]["total_pl"] == 10 * (price - 120)


async def test_a_new_position_is_not_compared_with_one_that_was_closed(venue):
    await trade(venue, "buy", 10, "KO")
    await trade(venue, "sell", 10, "KO")
    await read_on(venue, 28, {KO: 30})
    await trade(venue, "buy", 10, "KO")
    report(venue, 4)
    assert shares(await read_on(venue, 29, {KO: 30})) == {"KO": 10}


async def test_a_late_report_ends_a_suspicion(venue, clock):
    await trade(venue, "buy", 10, "KO")
    await read_on(venue, 27, {KO: 30})
    report(venue, 4)
    clock.now += ASK_AGAIN_AFTER
    snapshot = await read_on(venue, 27, {KO: 30})
    assert pick(snapshot["summary"], "total_pl", "warnings") == (0, [])


@pytest.mark.parametrize("entered", [4, 3, 1])
async def test_a_report_after_an_entry_by_hand_applies_only_the_difference(venue, entered):
    await trade(venue, "buy", 10, "KO")
    await read_on(venue, 27, {KO: 30})
    enter(venue, entered)
    report(venue, 4)
    for day in (28, 29):
        snapshot = await read_on(venue, day, {KO: 30})
        assert shares(snapshot) == {"KO": 40}
        assert snapshot["summary"]["total_pl"] == 0


async def test_a_split_cannot_be_entered_again(venue, split):
    await trade(venue, "buy", 10, "KO")
    await split(4)
    with pytest.raises(RequestRefused, match="already applied"):
        enter(venue, 4)


async def test_a_split_cannot_be_entered_the_day_before(venue):
    await trade(venue, "buy", 10, "KO")
    with pytest.raises(RequestRefused, match="shows no 4:1 split today"):
        enter(venue, 4)
    with pytest.raises(RequestRefused, match="yet to come"):
        enter(venue, 4, EX_DATE)


async def test_a_split_that_was_denied_by_mistake_can_be_entered_with_its_ex_date(venue):
    await trade(venue, "buy", 10, "KO")
    await read_on(venue, 27, {KO: 30})
    enter(venue, 1)
    await read_on(venue, 28, {KO: 30})
    await trade(venue, "buy", 1, "KO")
    enter(venue, 4, EX_DATE)
    assert shares(await snapshot_of(venue.client)) == {"KO": 41}


@pytest.mark.parametrize("erase", [accounts.reset, accounts.delete])
async def test_a_reset_and_a_delete_clear_what_is_known_of_splits(venue, clock, split, erase):
    def rows():
        return [venue.db.execute(f"SELECT count(*) FROM {name}").fetchone()[0] for name in ("splits", "known_prices")]

    await trade(venue, "buy", 10, "KO")
    await split(4)
    assert rows() == [1, 1]
    erase(venue.db, "venue", clock())
    assert rows() == [0, 0]
