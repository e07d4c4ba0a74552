"""The premium of a covered option can be spent. Ending that option must not then leave its cover held on credit."""

from datetime import date, datetime
from decimal import Decimal
from fractions import Fraction

import pytest

from schemas.instruments import Instrument
from schemas.rules.option_model import expiry_of
from schemas.rules.splits import Split
from schemas.times import NEW_YORK
from tests.harness.adapters import failure_of, pick, snapshot_of, warnings_of
from tests.harness.paper import option, plan, trade

EXPIRATION = date(2026, 5, 27)
LATER = date(2026, 6, 18)
KO = Instrument("KO")
PEP = Instrument("PEP")
CALL = Instrument("KO", "call", Decimal(10), EXPIRATION)
PUT = Instrument("KO", "put", Decimal(190), EXPIRATION)


async def settle(venue, prices, day=27):
    """KO closed at 100 on the day of expiry."""
    venue.clock.now = datetime(2026, 5, day, 17, tzinfo=NEW_YORK).timestamp()
    venue.feed.closing_prices["KO"] = Decimal(100)
    await venue.move(prices, half_spread=0)
    await venue.platform.matcher.settle_at_closing_prices()


def books(venue):
    ledger = venue.platform.ledger("venue")
    return ledger.balance(), {holding.instrument: holding.quantity for holding in ledger.holdings()}


async def test_deep_calls_do_not_buy_more_stock_than_the_account_is_worth(paper, clock):
    shares = 100 * int(900 / paper.source.price_at(KO, clock()).ask)
    for _ in range(5):
        await trade(paper, "buy", shares, "KO")
        await trade(paper, "sell_short", shares // 100, "KO", **option(CALL._replace(strike=Decimal(1))))
    clock.now += 3 * 86_400
    snapshot = await snapshot_of(paper.client)
    assert snapshot["account"]["buying_power"] >= 0
    sale = snapshot["recent_trades"][0]
    close = paper.source.mark_at(Instrument("KO"), expiry_of(EXPIRATION))
    assert pick(sale, "side", "price", "executed_at") == ("sell", close, "2026-05-27T16:00:00-04:00")


@pytest.mark.parametrize(("cash", "cash_left", "shares_left"), [(9000, 0, 100), (8950, 50, 99), (0, 0, 10)])
async def test_as_many_shares_are_sold_at_the_close_as_pay_for_the_call(venue, cash, cash_left, shares_left):
    venue.open([(KO, 100, 100), (CALL, -1, 90)], Decimal(cash))
    await settle(venue, {KO: 95}, day=29)
    assert books(venue) == (cash_left, {KO: shares_left})


@pytest.mark.parametrize("written", [CALL, PUT], ids=["call", "put"])
async def test_a_later_option_that_was_the_cover_is_sold_at_its_price(venue, written):
    cover = written._replace(expiration=LATER)
    venue.open([(cover, 3, 91), (written, -3, 90)], Decimal(10_000))
    await settle(venue, {KO: 100, cover: 92})
    assert books(venue) == (10_000 - 27_000 + 18_400, {cover: 1})


async def test_cash_that_secures_a_put_does_not_pay_for_a_call(venue):
    put = Instrument("PEP", "put", Decimal(90), LATER)
    venue.open([(KO, 100, 100), (CALL, -1, 90), (put, -1, 1)], Decimal(9000))
    await settle(venue, {KO: 100})
    assert books(venue) == (9000, {KO: 10, put: -1})


async def test_shares_that_cover_a_later_call_stay(venue):
    long_call = CALL._replace(expiration=date(2026, 5, 29))
    later_call = CALL._replace(expiration=LATER)
    venue.open([(KO, 200, 100), (long_call, 1, 90), (CALL, -2, 90), (later_call, -1, 90)], Decimal(0))
    await settle(venue, {KO: 100, long_call: 90})
    assert books(venue) == (1000, {KO: 100, later_call: -1})


async def test_shares_that_a_stop_may_sell_stay(venue):
    cover = CALL._replace(expiration=LATER)
    venue.open([(KO, 100, 100), (cover, 1, 90), (CALL, -1, 90)], Decimal(0))
    await venue.move({KO: 100})
    await trade(venue, "sell", 100, "KO", stop_price=50, time_in_force="gtc")
    await settle(venue, {KO: 100, cover: 90})
    assert books(venue) == (0, {KO: 100})


async def test_nothing_is_sold_for_a_shortfall_that_the_expiry_did_not_cause(venue):
    venue.open([(KO, 100, 100), (CALL._replace(strike=Decimal(99)), -1, 1), (PEP, -100, 50)], Decimal(7500))
    await settle(venue, {KO: 100, PEP: 60})
    assert books(venue) == (7500, {KO: 99, PEP: -100})


async def test_shares_that_have_split_since_are_not_sold_at_the_close_of_an_old_one(venue):
    venue.open([(KO, 100, 100), (CALL, -1, 90)], Decimal(0))
    venue.feed.reported_splits.append(Split("KO", date(2026, 5, 28), Fraction(4)))
    await settle(venue, {KO: 25}, day=29)
    assert books(venue) == (0, {KO: 40})


async def test_a_cover_with_no_price_stays_and_the_account_warns(venue):
    cover = CALL._replace(expiration=LATER)
    venue.open([(cover, 1, 91), (CALL, -1, 90)], Decimal(0))
    await settle(venue, {KO: 100})
    assert books(venue) == (-9000, {cover: 1})
    assert "negative_buying_power" in warnings_of(await snapshot_of(venue.client))


@pytest.mark.parametrize("short", [PEP, Instrument("GONE")], ids=["below zero", "unknown"])
async def test_without_buying_power_a_covered_call_is_bought_back_only_with_cash_that_is_there(venue, short):
    venue.open([(KO, 200, 100), (CALL, -2, 90), (short, -200, 50)], Decimal(15_000))
    await venue.move({KO: 100, PEP: 51, CALL: 90}, half_spread=0)
    refusal = await failure_of(plan(venue, "buy", 2, "KO", **option(CALL)))
    assert "costs 18,000.00, and the cash is 15,000" in str(refusal)
    assert (await trade(venue, "buy", 1, "KO", **option(CALL))).new_balance == 6000
