"""An account that cannot borrow, on prices that the test sets."""

from datetime import date
from decimal import Decimal

import pytest

from schemas.instruments import Instrument
from tests.harness.adapters import failure_of, snapshot_of, warnings_of
from tests.harness.paper import announced, leg, option, plan, trade
from tests.harness.venues import CASH

JUNE = date(2026, 6, 18)
KO = Instrument("KO")
PEP = Instrument("PEP")


def call(strike):
    return Instrument("KO", "call", Decimal(strike), JUNE)


def put(strike):
    return Instrument("KO", "put", Decimal(strike), JUNE)


async def begin(venue, positions=(), cash=CASH):
    venue.open(positions, Decimal(cash))
    await venue.move({KO: 100, PEP: 50, call(110): 2, call(120): 1, put(90): 3, put(80): 1}, half_spread=0)


async def buying_power(venue):
    return (await snapshot_of(venue.client))["account"]["buying_power"]


async def refusal_of(order):
    failure = await failure_of(order)
    assert failure.code == "rejected"
    return str(failure)


@pytest.mark.parametrize(
    ("long", "long_price", "short", "short_price", "dollars"),
    [
        (put(250), "3.00", put(240), "0.95", 205),
        (put(425), "6.40", put(430), "7.80", 360),
        (call(125), "3.80", call(120), "8.40", 40),
    ],
)
async def test_a_vertical_takes_the_published_collateral(venue, long, long_price, short, short_price, dollars):
    """The figures are those of the tests of tastyware/margin-estimator."""
    venue.open(cash=Decimal(dollars))
    await venue.move({KO: 100, long: long_price, short: short_price}, half_spread=0)
    legs = [leg("buy", long), leg("sell_short", short)]
    assert "Insufficient buying power" in await refusal_of(plan(venue, "buy", 2, "KO", legs=legs))
    planned = await plan(venue, "buy", 1, "KO", legs=legs)
    assert await buying_power(venue) == 0
    await venue.client.confirm(planned.trade_id, 30)
    assert await buying_power(venue) == 0


async def test_a_short_stock_needs_half_as_much_again_as_it_is_worth(venue):
    await begin(venue, cash=5000)
    assert "needs 5,050.00 with its collateral" in await refusal_of(plan(venue, "sell_short", 101, "KO"))
    await trade(venue, "sell_short", 100, "KO")
    assert await buying_power(venue) == 0
    await venue.move({KO: 80}, half_spread=0)
    assert await buying_power(venue) == 15_000 - 12_000


async def test_a_written_put_needs_its_strike_less_its_premium(venue):
    await begin(venue, cash=8700)
    assert (await plan(venue, "sell_short", 1, "KO", **option(put(90)))).reserved_buying_power == 8700


async def test_a_written_put_can_be_bought_back_with_the_cash_that_secures_it(venue):
    await begin(venue, [(put(90), -1, 3)], cash=9000)
    await trade(venue, "buy", 1, "KO", **option(put(90)))
    assert await buying_power(venue) == 8700


@pytest.mark.parametrize(
    ("arguments", "reserved"),
    [
        ({"side": "buy", "limit_price": 90}, 900),
        ({"side": "buy", "stop_price": 110}, 1100),
        ({"side": "buy", "stop_price": 90}, 1000),
        ({"side": "buy", "stop_price": 110, "limit_price": 115}, 1150),
        ({"side": "sell_short", "limit_price": 120}, 600),
        ({"side": "sell_short", "stop_price": 80}, 500),
    ],
    ids=str,
)
async def test_a_resting_order_reserves_at_its_dearest_price(venue, arguments, reserved):
    await begin(venue)
    planned = await plan(venue, quantity=10, symbol="KO", **arguments)
    assert await buying_power(venue) == CASH - reserved
    assert (await venue.client.cancel(planned.trade_id, 30)).released_buying_power == reserved


@pytest.mark.parametrize("shares", [0, 99])
async def test_a_call_without_its_shares_is_refused(venue, shares):
    await begin(venue, [(KO, shares, 100)])
    assert "no limit" in await refusal_of(plan(venue, "sell_short", 1, "KO", **option(call(110))))


async def test_a_spread_that_writes_more_calls_than_it_buys_is_refused(venue):
    await begin(venue)
    legs = [leg("buy", call(110)), leg("sell_short", call(120), ratio=2)]
    assert "no limit" in await refusal_of(plan(venue, "buy", 1, "KO", legs=legs))


@pytest.mark.parametrize(("cover", "quantity"), [(KO, 100), (call(120), 1)], ids=["shares", "a long call"])
@pytest.mark.parametrize("limit", [None, 50], ids=["written", "working"])
async def test_what_covers_a_call_cannot_be_sold(venue, cover, quantity, limit):
    await begin(venue, [(cover, quantity, 1)])
    await trade(venue, "sell_short", 1, "KO", limit_price=limit, **option(call(110)))
    assert "covers a written call" in await refusal_of(plan(venue, "sell", 1, "KO", **option(cover)))


async def test_shares_beyond_those_that_cover_a_call_can_be_sold(venue):
    await begin(venue, [(KO, 130, 100), (call(110), -1, 2)])
    assert (await trade(venue, "sell", 30, "KO")).status == "executed"


async def test_shares_that_a_stop_may_sell_cover_no_call(venue):
    await begin(venue, [(KO, 100, 100)])
    await trade(venue, "sell", 1, "KO", stop_price=90)
    assert "no limit" in await refusal_of(plan(venue, "sell_short", 1, "KO", **option(call(110))))


async def test_shares_that_are_not_yet_bought_cover_no_call(venue):
    await begin(venue)
    await trade(venue, "buy", 100, "KO", limit_price=90)
    assert "no limit" in await refusal_of(plan(venue, "sell_short", 1, "KO", **option(call(110))))


async def test_two_working_calls_cannot_share_one_cover(venue):
    await begin(venue, [(KO, 100, 100)])
    await trade(venue, "sell_short", 1, "KO", limit_price=50, **option(call(110)))
    assert "no limit" in await refusal_of(plan(venue, "sell_short", 1, "KO", **option(call(120))))


async def test_selling_the_long_leg_of_a_put_spread_needs_the_short_one_s_strike(venue):
    await begin(venue, [(put(90), -1, 3), (put(80), 1, 1)], cash=1000)
    assert "needs 7,900.00" in await refusal_of(plan(venue, "sell", 1, "KO", **option(put(80))))


async def test_no_pending_order_opens_the_opposite_of_another(venue):
    await begin(venue)
    first = await trade(venue, "buy", 1, "KO", limit_price=90)
    assert first.trade_id in await refusal_of(plan(venue, "sell_short", 1, "KO", limit_price=110))


async def test_below_zero_the_account_warns_and_takes_only_orders_that_reduce(venue):
    await begin(venue, [(KO, -100, 100), (PEP, 10, 50)], cash=15_000)
    await venue.move({KO: 200}, half_spread=0)
    snapshot = await snapshot_of(venue.client)
    assert snapshot["account"]["buying_power"] == -15_000
    assert "negative_buying_power" in warnings_of(snapshot)
    for side, symbol in ("buy", "PEP"), ("sell_short", "KO"):
        assert "reduce" in await refusal_of(plan(venue, side, 1, symbol))
    await trade(venue, "sell", 10, "PEP")
    assert (await trade(venue, "buy", 100, "KO")).new_balance == -4500


async def test_a_short_stock_without_a_price_leaves_the_buying_power_unknown(venue):
    await begin(venue, [(Instrument("GONE"), -1, 10), (PEP, 10, 50)])
    snapshot = await snapshot_of(venue.client)
    assert snapshot["account"]["buying_power"] is None
    assert "unknown_buying_power" in warnings_of(snapshot)
    assert "GONE is held short and has no price" in await refusal_of(plan(venue, "buy", 1, "PEP"))
    assert (await trade(venue, "sell", 1, "PEP")).status == "executed"


async def test_a_working_order_waits_while_a_short_stock_has_no_price(venue):
    await begin(venue, [(PEP, -1, 50)])
    order = await trade(venue, "buy", 1, "KO", limit_price=90)
    del venue.feed.prices[PEP]
    await venue.move({KO: 80})
    assert (await venue.client.confirm(order.trade_id, 30)).status == "working"
    await venue.move({PEP: 50})
    assert (await venue.client.confirm(order.trade_id, 30)).status == "executed"


async def test_a_stop_that_gaps_beyond_the_cash_ends_unfilled_and_spares_another_order_s_reserve(venue):
    await begin(venue, cash=1500)
    stop = await trade(venue, "buy", 10, "KO", stop_price=110)
    limit = await trade(venue, "buy", 10, "PEP", limit_price=40)
    await venue.move({KO: 140}, half_spread=0)
    assert "costs 1,400.00, and 1,100.00 is available" in await refusal_of(venue.client.confirm(stop.trade_id, 30))
    assert announced(venue)[-1].type == "trade.cancelled"
    assert "Insufficient buying power" in announced(venue)[-1].data.reason
    await venue.move({PEP: 40}, half_spread=0)
    assert (await venue.client.confirm(limit.trade_id, 30)).status == "executed"


async def test_the_last_fraction_of_a_holding_can_be_sold_though_it_is_worth_nothing(venue):
    await begin(venue, [(KO, Decimal("0.00002"), 100)])
    assert "less than a cent" in await refusal_of(plan(venue, "buy", Decimal("0.00001"), "KO"))
    assert (await trade(venue, "sell", Decimal("0.00002"), "KO")).new_position.quantity == 0


async def test_an_underlying_with_written_options_has_a_limit_of_open_orders(venue, monkeypatch):
    monkeypatch.setattr("paper_backend.order_checks.MAX_OPEN_WITH_WRITTEN_OPTIONS", 2)
    await begin(venue)
    for _ in range(3):
        await plan(venue, "buy", 1, "KO")
    assert "the limit is 2" in await refusal_of(plan(venue, "sell_short", 1, "KO", **option(put(90))))
