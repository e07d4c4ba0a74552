"""Resting orders on a broker's prices, which keep the exchange's hours."""

from datetime import date, datetime
from decimal import Decimal

import pytest

from schemas.instruments import Instrument
from schemas.times import NEW_YORK
from tests.harness.adapters import failure_of, pick, snapshot_of
from tests.harness.paper import announced, leg, option, plan, trade
from tests.harness.venues import CASH

KO = Instrument("KO")
PUT = Instrument("KO", "put", Decimal(95), date(2026, 5, 29))
LOWER_PUT = PUT._replace(strike=Decimal(90))


def new_york(day, hour, minute=0):
    return datetime(2026, 5, day, hour, minute, tzinfo=NEW_YORK)


@pytest.fixture(autouse=True)
async def market(venue):
    venue.open()
    await venue.move({KO: 100, PUT: 5, LOWER_PUT: 3})


async def status_of(venue, answer):
    return (await venue.client.confirm(answer.trade_id, 30)).status


async def test_a_limit_fills_when_the_ask_touches_it_and_not_a_cent_sooner(venue):
    answer = await trade(venue, "buy", 1, "KO", limit_price=90)
    await venue.move({KO: "89.96"})
    assert await status_of(venue, answer) == "working"
    await venue.move({KO: "89.95"})
    assert (await venue.client.confirm(answer.trade_id, 30)).executed_price == 90


async def test_a_working_order_shows_its_terms(venue):
    answer = await trade(venue, "buy", 3, "KO", stop_price=105, limit_price=106, time_in_force="gtc")
    assert answer.filled_quantity == 0
    assert "only while" in answer.message
    [row] = (await snapshot_of(venue.client))["pending_trades"]
    assert row == {
        "trade_id": answer.trade_id,
        "symbol": "KO",
        "side": "buy",
        "quantity": 3,
        "price": 106,
        "expires_at": None,
        "status": "pending",
        "stage": "working",
        "order_type": "stop_limit",
        "limit_price": 106,
        "stop_price": 105,
        "time_in_force": "gtc",
    }


async def test_a_pending_stop_limit_shows_that_its_stop_was_reached_even_after_the_price_went_back(venue):
    await trade(venue, "buy", 3, "KO", stop_price=105, limit_price=95)
    await venue.move({KO: 106})
    await venue.move({KO: 100})
    [row] = (await snapshot_of(venue.client))["pending_trades"]
    assert row["stop_triggered"] is True


async def test_an_order_placed_at_night_waits_for_a_quote_from_the_next_session(venue, clock):
    clock.now = new_york(26, 20).timestamp()
    answer = await trade(venue, "buy", 1, "KO", limit_price=200)
    assert answer.expires_at == new_york(27, 16)
    clock.now = new_york(27, 9).timestamp()
    await venue.move({KO: 101})
    clock.now = new_york(27, 9, 31).timestamp()
    await venue.move({})
    assert await status_of(venue, answer) == "working"
    await venue.move({KO: 102})
    assert (await venue.client.confirm(answer.trade_id, 30)).executed_price == Decimal("102.05")


async def test_a_stock_with_no_bid_sets_off_no_stop(venue):
    await trade(venue, "buy", 1, "KO")
    answer = await trade(venue, "sell", 1, "KO", stop_price=90)
    await venue.move({KO: 100}, half_spread=100)
    assert await status_of(venue, answer) == "working"


async def test_a_day_order_expires_at_the_close_and_a_gtc_order_does_not(venue, clock):
    day = await trade(venue, "buy", 1, "KO", limit_price=90)
    gtc = await trade(venue, "buy", 1, "KO", limit_price=90, time_in_force="gtc")
    clock.now = new_york(27, 10).timestamp()
    await venue.move({KO: 80})
    assert await status_of(venue, gtc) == "executed"
    assert "nothing filled" in str(await failure_of(status_of(venue, day)))
    assert (await venue.client.cancel(day.trade_id, 30)).status == "cancelled"
    [expired] = [event for event in announced(venue) if event.type == "trade.expired"]
    assert (expired.data.trade_id, expired.time) == (day.trade_id, new_york(26, 16))


async def test_no_order_outlives_its_option(venue):
    answer = await trade(venue, "buy", 1, "KO", limit_price=1, time_in_force="gtc", **option(PUT))
    assert answer.expires_at == new_york(29, 16)


async def test_a_cancel_that_comes_after_the_fill_says_so(venue):
    answer = await trade(venue, "buy", 1, "KO", limit_price=90)
    await venue.move({KO: 80})
    assert (await venue.client.cancel(answer.trade_id, 30)).status == "executed"


async def test_a_spread_waits_while_one_leg_has_no_price(venue):
    answer = await trade(venue, "buy", 1, "KO", legs=[leg("buy", PUT), leg("sell_short", LOWER_PUT)], limit_price=1)
    del venue.feed.prices[LOWER_PUT]
    await venue.move({PUT: "0.50"})
    assert await status_of(venue, answer) == "working"


@pytest.mark.parametrize(("side", "net_limit"), [("buy", 1), ("sell", -1)])
async def test_a_spread_s_legs_show_its_net_limit(venue, side, net_limit):
    long, short = (PUT, LOWER_PUT) if side == "buy" else (LOWER_PUT, PUT)
    await plan(venue, side, 1, "KO", legs=[leg("buy", long), leg("sell_short", short)], limit_price=1)
    rows = (await snapshot_of(venue.client))["pending_trades"]
    assert [pick(row, "price", "net_limit_price") for row in rows] == [(None, net_limit)] * 2


async def test_a_leg_s_id_cancels_its_whole_spread(venue):
    answer = await trade(venue, "buy", 1, "KO", legs=[leg("buy", PUT), leg("sell_short", LOWER_PUT)], limit_price=1)
    assert (await venue.client.cancel(answer.legs[1].trade_id, 30)).trade_id == answer.trade_id
    assert (await snapshot_of(venue.client))["pending_trades"] == []


async def test_each_step_of_a_spread_is_announced_and_each_leg_s_fill(venue):
    answer = await trade(venue, "buy", 1, "KO", legs=[leg("buy", PUT), leg("sell_short", LOWER_PUT)], limit_price=1)
    await venue.move({PUT: "3.50"})
    order = answer.trade_id
    ids = [f"{order}:planned", f"{order}:working", f"{order}-1:executed", f"{order}-2:executed"]
    assert [event.id for event in announced(venue)] == ids
    assert [(event.data.side, event.data.order_id) for event in announced(venue)[2:]] == [
        ("buy", order),
        ("sell", order),
    ]


async def test_expiry_settles_long_and_short_options_in_cash(venue, clock):
    await trade(venue, "sell", 1, "KO", legs=[leg("sell_short", PUT), leg("buy", LOWER_PUT)])
    venue.feed.closing_prices["KO"] = Decimal(80)
    clock.now = new_york(29, 17).timestamp()
    await venue.platform.matcher.settle_at_closing_prices()
    snapshot = await snapshot_of(venue.client)
    assert pick(snapshot["account"], "balance", "buying_power") == (CASH + 190 - 500,) * 2
    settled = [pick(row, "side", "strike", "price") for row in snapshot["recent_trades"][:2]]
    assert sorted(settled) == [("buy", 95, 15), ("sell", 90, 10)]
