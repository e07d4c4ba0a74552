"""What a paper account on real prices makes of old quotes, delayed quotes and the turn of the day."""

from datetime import date, datetime
from decimal import Decimal

import pytest

from paper_backend import accounts
from paper_backend.real_prices import RealPrices
from schemas.instruments import Instrument
from tests.harness.adapters import pick, snapshot_of, warnings_of
from tests.harness.paper import Feed
from tests.harness.platform import ACCOUNT

HOUR = 3600
DAY = 24 * HOUR
SPY = Instrument("SPY")
TERMS = {"option_type": "call", "strike": Decimal(540), "expiration": date(2036, 6, 20)}
CALL = Instrument("SPY", **TERMS)
each_kind = pytest.mark.parametrize("instrument", [SPY, CALL], ids=["stock", "option"])


@pytest.fixture
def feed():
    return Feed()


@pytest.fixture
def source(feed, clock):
    return RealPrices(feed, clock)


def at(text):
    return datetime.fromisoformat(text).timestamp()


def hold(paper, instrument, quantity=1, price=100):
    paper.fill("buy", quantity, price=price, **instrument.fields())


async def post_plan(paper, instrument, side="buy"):
    order = {"symbol": "SPY", "side": side, "quantity": 1}
    if instrument.is_option:
        return await paper.http.post("/trades/options", json=order | {name: str(TERMS[name]) for name in TERMS})
    return await paper.http.post("/trades", json=order)


async def only_position(paper):
    snapshot = await snapshot_of(paper.client)
    [position] = snapshot["stock_positions"] + snapshot["option_positions"]
    return position


@each_kind
@pytest.mark.parametrize(("age", "words"), [(91 * DAY, "91 days old"), (19 * HOUR, "19 hours old")])
@pytest.mark.parametrize("side", ["buy", "sell"])
async def test_a_plan_on_a_quote_from_before_today_is_refused_with_its_age(
    paper, feed, clock, instrument, age, words, side
):
    hold(paper, instrument)
    feed.set(instrument, 100, clock.now - age)
    assert words in (await post_plan(paper, instrument, side)).json().get("detail", "")


@each_kind
async def test_what_was_last_quoted_hours_ago_but_today_can_be_traded(paper, feed, clock, instrument):
    feed.set(instrument, 100, clock.now)
    clock.now += 5 * HOUR
    assert (await post_plan(paper, instrument)).status_code == 200


@each_kind
@pytest.mark.parametrize(("delayed", "label"), [(True, True), (False, None)])
async def test_a_plan_says_if_its_quote_is_delayed(paper, feed, clock, instrument, delayed, label):
    feed.set(instrument, 100, clock.now - 900, delayed=delayed)
    assert (await post_plan(paper, instrument)).json().get("delayed") is label


@each_kind
async def test_a_snapshot_on_delayed_prices_warns(paper, feed, clock, instrument):
    hold(paper, instrument)
    feed.set(instrument, 100, clock.now - 900, delayed=True)
    assert "delayed_prices" in warnings_of(await snapshot_of(paper.client))


@each_kind
async def test_a_position_that_is_valued_on_an_old_price_is_named_with_the_price_s_date(paper, feed, instrument):
    hold(paper, instrument)
    feed.set(instrument, 100, at("2026-02-24T15:00-05:00"))
    warnings = {w["code"]: w["message"] for w in (await snapshot_of(paper.client))["summary"]["warnings"]}
    assert f"{instrument} (2026-02-24)" in warnings.get("old_prices", "")


async def test_a_move_of_months_ago_is_not_today_s_profit(paper, feed, clock):
    hold(paper, SPY)
    clock.now += DAY
    feed.set(SPY, 100, clock.now - 91 * DAY, previous_close=80)
    assert (await snapshot_of(paper.client))["summary"]["day_pl"] is None


async def test_friday_s_price_is_not_old_on_the_morning_after_a_long_weekend(paper, feed, clock):
    hold(paper, SPY)
    feed.set(SPY, 100, at("2026-05-22T15:59-04:00"))
    assert warnings_of(await snapshot_of(paper.client)) == []


@each_kind
async def test_yesterday_s_move_is_not_today_s_profit_before_the_first_quote_of_the_day(paper, feed, clock, instrument):
    hold(paper, instrument, price=500)
    feed.set(instrument, 480, at("2026-05-27T15:59-04:00"), previous_close=500)
    clock.now = at("2026-05-28T08:00-04:00")
    assert (await snapshot_of(paper.client))["summary"]["day_pl"] == 0


async def test_a_position_s_day_pl_counts_from_the_close_and_from_each_of_today_s_trades(paper, feed, clock):
    hold(paper, SPY, 10, price=90)
    clock.now += DAY
    feed.set(SPY, 110, clock.now, previous_close=100)
    assert (await only_position(paper))["day_pl"] == 10 * 10
    hold(paper, SPY, 5, price=108)
    paper.fill("sell", 3, price=111)
    assert (await only_position(paper))["day_pl"] == 10 * 10 + 5 * 2 + 3 * 1


async def test_a_position_s_day_pl_starts_again_each_day(paper, feed, clock):
    hold(paper, CALL, 2, price=4)
    feed.set(CALL, 5, clock.now, previous_close=1)
    assert (await only_position(paper))["day_pl"] == 200
    clock.now += DAY
    feed.set(CALL, 8, clock.now, previous_close=5)
    assert (await only_position(paper))["day_pl"] == 600


async def test_the_cash_that_a_reset_restores_is_not_profit(paper, feed, clock):
    feed.set(SPY, 100, clock.now)
    hold(paper, SPY, 10, price=500)
    await snapshot_of(paper.client)
    accounts.reset(paper.db, ACCOUNT, clock.now)
    hold(paper, SPY, 1, price=99)
    snapshot = await snapshot_of(paper.client)
    assert (snapshot["summary"]["day_pl"], snapshot["stock_positions"][0]["day_pl"]) == (1, 1)


async def test_an_option_has_its_iv_and_its_underlying_s_price(paper, feed, clock):
    hold(paper, CALL)
    feed.set(CALL, 5, clock.now, iv=Decimal("0.25"))
    feed.set(SPY, 520, clock.now)
    assert pick(await only_position(paper), "iv", "underlying_price") == (0.25, 520)
