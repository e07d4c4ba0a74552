"""A refusal says what to do instead, and a plan says what its confirm would do."""

from datetime import date
from decimal import Decimal

import pytest

from schemas.instruments import Instrument
from tests.harness.adapters import failure_of
from tests.harness.paper import leg, option, plan, trade
from tests.harness.venues import CASH

JUNE = date(2026, 6, 18)
KO = Instrument("KO")
CALL = Instrument("KO", "call", Decimal(110), JUNE)
HIGHER_CALL = CALL._replace(strike=Decimal(120))
PUT = Instrument("KO", "put", Decimal(90), JUNE)
LOWER_PUT = PUT._replace(strike=Decimal(85))
LATER_PUT = PUT._replace(expiration=date(2026, 7, 17))
DEEP_LATER_PUT = LATER_PUT._replace(strike=Decimal(110))
WAY_OUT = "sell something else, have a person run `foliocast account deposit`, or wait for the expiry."


async def begin(venue, positions=(), cash=CASH):
    venue.open(positions, Decimal(cash))
    await venue.move({KO: 100, CALL: 2, HIGHER_CALL: 1, PUT: 3, LOWER_PUT: 1, LATER_PUT: 4}, half_spread=0)


async def refusal_of(order):
    failure = await failure_of(order)
    assert failure.code == "rejected"
    return str(failure)


@pytest.mark.parametrize(("side", "quantity", "instrument"), [("buy", 1, CALL), ("sell", 100, KO)])
@pytest.mark.parametrize("cash", [0, -1])
async def test_a_covered_call_with_no_cash_is_told_the_way_out(venue, cash, side, quantity, instrument):
    await begin(venue, [(KO, 100, 100), (CALL, -1, 2)], cash)
    assert (await refusal_of(plan(venue, side, quantity, "KO", **option(instrument)))).endswith(WAY_OUT)


async def test_a_spread_that_costs_more_than_its_collateral_is_told_the_way_out(venue):
    await begin(venue, [(PUT, -1, 3), (LOWER_PUT, 1, 1)], cash=510)
    await venue.move({PUT: "6.38"}, half_spread=0)
    legs = [leg("buy", PUT), leg("sell", LOWER_PUT)]
    assert (await refusal_of(plan(venue, "buy", 1, "KO", legs=legs))).endswith(f"To get out, {WAY_OUT}")
    await trade(venue, "buy", 1, "KO", limit_price=10)
    assert "cancel an order that reserves cash" in await refusal_of(plan(venue, "buy", 1, "KO", legs=legs))


async def test_selling_a_spread_s_long_leg_is_told_to_close_the_written_one(venue):
    await begin(venue, [(PUT, -1, 3), (LOWER_PUT, 1, 1)], cash=500)
    assert "Buy that option back first" in await refusal_of(plan(venue, "sell", 1, "KO", **option(LOWER_PUT)))


async def test_an_order_that_opens_gets_no_advice_on_closing(venue):
    await begin(venue, cash=0)
    assert (await refusal_of(plan(venue, "buy", 1, "KO"))).endswith("0.00 is available.")


@pytest.mark.parametrize(
    ("held", "opening", "limit", "closing", "stop"),
    [(0, "buy", 90, "sell", 80), (5, "buy", 90, "sell", 80), (0, "sell_short", 110, "buy", 120)],
)
async def test_a_protective_stop_is_told_to_wait_for_the_fill(venue, held, opening, limit, closing, stop):
    await begin(venue, [(KO, held, 100)])
    working = await trade(venue, opening, 10, "KO", limit_price=limit)
    refusal = await refusal_of(plan(venue, closing, 10, "KO", stop_price=stop))
    assert working.trade_id in refusal
    assert "wait for the fill" in refusal
    assert "sell_short" not in refusal


async def test_too_many_calls_are_told_the_numbers_and_the_order_that_reserves_the_shares(venue):
    await begin(venue, [(KO, 150, 100)])
    refusal = await refusal_of(plan(venue, "sell_short", 2, "KO", **option(CALL)))
    assert "Cannot write 2 KO 2026-06-18 110 call: there is cover for 1," in refusal
    assert "Shares held: 150. Long calls: 0. Written calls: 0." in refusal
    stop = await trade(venue, "sell", 60, "KO", stop_price=90)
    refusal = await refusal_of(plan(venue, "sell_short", 1, "KO", **option(CALL)))
    assert "there is cover for 0," in refusal
    assert f"{stop.trade_id} (shares: 60)" in refusal


@pytest.mark.parametrize(
    ("positions", "sold", "asked", "free"),
    [
        ([(KO, 150, 100), (CALL, -1, 2)], KO, 51, "50"),
        ([(KO, "350.5", 100), (CALL, -2, 2)], KO, 350, "150.5"),
        ([(KO, 250, 100), (HIGHER_CALL, 1, 1), (CALL, -2, 2)], KO, 250, "150"),
        ([(KO, 100, 100), (HIGHER_CALL, 4, 1), (CALL, -3, 2)], HIGHER_CALL, 4, "2"),
    ],
)
async def test_a_sale_of_cover_is_told_how_much_is_free_and_that_much_sells(venue, positions, sold, asked, free):
    await begin(venue, [(instrument, Decimal(count), price) for instrument, count, price in positions])
    assert f": {free} are free." in await refusal_of(plan(venue, "sell", asked, "KO", **option(sold)))
    assert (await trade(venue, "sell", free, "KO", **option(sold))).status == "executed"


async def test_the_longest_advice_reaches_the_agent_whole(venue):
    await begin(venue, [(KO, 500, 100), (CALL, -1, 2)])
    for _ in range(3):
        await plan(venue, "sell_short", 1, "KO", **option(HIGHER_CALL))
    refusal = await refusal_of(plan(venue, "sell", 500, "KO"))
    assert "100 are free" in refusal
    assert "(calls: 1) and 1 more." in refusal
    assert refusal.endswith(WAY_OUT)


@pytest.mark.parametrize(
    "terms",
    [option(PUT), option(PUT) | {"stop_price": 1}, {"legs": [leg("buy", LATER_PUT), leg("sell_short", PUT)]}],
    ids=["market", "stop", "leg"],
)
async def test_an_option_is_not_written_for_nothing(venue, terms):
    await begin(venue)
    await venue.move({PUT: "0.01"}, half_spread="0.01")
    assert "at its bid of 0" in await refusal_of(plan(venue, "sell_short", 1, "KO", **terms))


async def test_a_stop_that_gaps_to_a_bid_of_0_sells_what_is_held_and_writes_nothing(venue):
    await begin(venue, [(LOWER_PUT, 1, 1)])
    writes = await trade(venue, "sell_short", 1, "KO", stop_price="0.5", **option(PUT))
    closes = await trade(venue, "sell", 1, "KO", stop_price="0.5", **option(LOWER_PUT))
    await venue.move({PUT: "0.01", LOWER_PUT: "0.01"}, half_spread="0.01")
    assert "at its bid of 0" in await refusal_of(venue.client.confirm(writes.trade_id, 30))
    assert (await venue.client.confirm(closes.trade_id, 30)).executed_price == 0


@pytest.mark.parametrize(
    ("side", "terms", "words"),
    [
        ("sell", {"stop_price": 300}, "at about 100. Did you mean `limit_price`, to sell at 300 or more?"),
        ("buy", {"stop_price": 90}, "at about 100. Did you mean `limit_price`, to buy at 90 or less?"),
        ("buy", {"stop_price": 101}, "The ask is now 100, so once confirmed it waits for its price."),
        ("buy", {"limit_price": 101}, "reaches this order already, so a confirm fills it at once."),
        ("sell", {"stop_price": 110, "limit_price": 95}, "110 is reached already. A confirm fills it at once"),
        ("sell", {"stop_price": 110, "limit_price": 105}, "110 is reached already. Once confirmed it is a plain limit"),
    ],
)
async def test_a_plan_says_what_its_confirm_would_do(venue, side, terms, words):
    await begin(venue, [(KO, 1, 100)])
    assert words in (await plan(venue, side, 1, "KO", **terms)).message


@pytest.mark.parametrize("hours_later", [0, 10], ids=["open", "closed"])
@pytest.mark.parametrize(
    ("wrong", "right", "long", "short", "words"),
    [
        (
            "buy",
            "sell",
            PUT,
            DEEP_LATER_PUT,
            "the most to PAY, but these legs pay you about 9",
        ),
        ("sell", "buy", LATER_PUT, PUT, "the least to RECEIVE, but these legs cost about 1"),
    ],
)
async def test_a_limit_against_the_market_s_sign_is_warned_of(venue, hours_later, wrong, right, long, short, words):
    await begin(venue)
    venue.clock.now += hours_later * 3600
    await venue.move({DEEP_LATER_PUT: 12}, half_spread=0)
    legs = [leg("buy", long), leg("sell_short", short)]
    message = (await plan(venue, wrong, 1, "KO", legs=legs, limit_price=2)).message
    assert ("no price to trade at now" in message) == bool(hours_later)
    assert words in message
    assert f"cancel this plan and use {right}." in message
    assert "these legs" not in (await plan(venue, right, 1, "KO", legs=legs, limit_price=2)).message


async def test_wide_quotes_do_not_advise_a_side_that_would_be_refused(venue):
    await begin(venue)
    await venue.move({PUT: 3, LOWER_PUT: 2}, half_spread=1)
    legs = [leg("sell_short", PUT), leg("buy", LOWER_PUT)]
    message = (await plan(venue, "sell", 1, "KO", legs=legs, limit_price=1)).message
    assert "these legs cost about 1" in message
    assert "use buy" not in message
