"""Alpaca's activities, daily equity and bars. The clock starts on Tuesday 2026-05-26, after a holiday."""

import json
from datetime import date, timedelta
from decimal import Decimal

import pytest

from backends.brokerage import calendar
from schemas.times import UtcTime
from tests.harness.adapters import adapter_of, failure_of
from tests.harness.alpaca import CALL, fill, split
from tests.harness.brokers import close_of
from tests.harness.pasts import Past

DAY = 86_400
HOUR = 3600
WEEK = {date(2026, 5, day): 1000 + day for day in range(18, 23)}


@pytest.fixture
def backend(alpaca, pool):
    return adapter_of(alpaca, pool)


@pytest.fixture
def past(backend, alpaca):
    return Past(backend, alpaca)


@pytest.mark.parametrize(
    ("kind", "amount", "fields", "expected"),
    [
        ("JNLC", -50, {}, ("withdrawal", -50, -50, ())),
        ("ACATC", 50, {"status": "correct"}, ("deposit", 50, 50, ())),
        ("CSD", -50, {}, ("withdrawal", -50, -50, ())),
        ("CSD", 50, {"currency": "JPY"}, ("adjustment", 0, None, ())),
        ("DIVCGL", 5, {"symbol": "KO", "qty": "9"}, ("dividend", 5, 0, ())),
        ("DIV", 0, {"symbol": "KO", "qty": "9", "activity_sub_type": "SDIV"}, ("adjustment", 0, 0, ("KO",))),
        ("DIVNRA", -1, {"symbol": "KO"}, ("fee", -1, 0, ())),
        ("INT", -3, {}, ("interest", -3, 0, ())),
        ("FEE", -1, {}, ("fee", -1, 0, ())),
        ("CFEE", 0, {"symbol": "ETHUSD", "qty": "-0.01"}, ("fee", 0, 0, ("ETHUSD",))),
        ("ACATS", 0, {"symbol": "KO", "qty": "4", "price": "12"}, ("transfer", 0, None, ("KO",))),
        ("JNLS", -240, {"symbol": "KO", "qty": "-4"}, ("transfer", 0, -240, ("KO",))),
        ("OCT", 0, {"symbol": "ETH/USD", "qty": "1"}, ("transfer", 0, None, ("ETHUSD",))),
        ("SPLIT", 0, {"symbol": "KO", "qty": "30"}, ("adjustment", 0, 0, ("KO",))),
        ("MA", 900, {"symbol": "KO", "qty": "-10"}, ("adjustment", 900, 0, ("KO",))),
        ("REORG", 1000, {"cusip": "912797KJ5", "qty": "-1000"}, ("adjustment", 1000, 0, ("912797KJ5",))),
        ("OPCA", 0, {"symbol": CALL, "qty": "1"}, ("adjustment", 0, 0, ("SPY",))),
        ("OPEXP", 0, {"symbol": CALL, "qty": "?"}, ("adjustment", 0, 0, ("SPY",))),
        ("NEW_KIND", 70, {}, ("adjustment", 70, None, ())),
    ],
)
async def test_each_kind_of_activity(alpaca, past, kind, amount, fields, expected):
    alpaca.book(kind, amount, **fields)
    await past.catch_up()
    assert past.moves() == [expected]
    assert past.fills == []


async def test_it_says_when_the_account_was_opened(alpaca, past):
    await past.catch_up()
    await past.catch_up()
    assert past.opened_at == UtcTime.at(alpaca.opened_at)


async def test_a_row_that_is_booked_months_back_is_found_though_it_is_listed_before_the_others(alpaca, past, clock):
    for number in range(250):
        alpaca.book("FEE", -1, at=clock.now - number * DAY / 4)
    await past.catch_up()
    alpaca.book("CSD", 5000, day="2026-01-05")
    assert await past.catch_up() == 2
    assert past.cash == 4750


async def test_a_fill_that_is_listed_minutes_late_is_found_among_hundreds(alpaca, past, clock):
    for number in range(300):
        alpaca.trade(1, at=clock.now - number)
    await past.catch_up()
    alpaca.trade(1, at=clock.now - 600)
    await past.catch_up()
    assert len(past.fills) == 301


async def test_a_reading_that_was_interrupted_also_finds_what_happened_meanwhile(alpaca, past, clock):
    for _ in range(150):
        alpaca.trade(1)
    assert await past.read_page()
    clock.now += DAY
    alpaca.deposit(5)
    await past.catch_up()
    assert past.moves() == [("deposit", 5, 5, ())]


async def test_pages_that_do_not_advance_are_an_error(alpaca, backend):
    with alpaca.answering("/activities", [fill(number) for number in range(100)]):
        page = await backend.activity(None)
        assert "do not advance" in str(await failure_of(backend.activity(page.cursor)))


@pytest.mark.parametrize("created_at", ["2026-05-23T06:00:00Z", None])
async def test_an_expiry_follows_the_trades_of_its_own_day(alpaca, past, created_at):
    alpaca.trade(1, 4, CALL, at=close_of("2026-05-22") + 600)
    alpaca.book("OPEXP", 0, day="2026-05-22", symbol=CALL, qty="-1", created_at=created_at)
    await past.catch_up()
    assert [fill.trade.side for fill in past.fills] == ["buy", "sell"]
    assert past.fills[1].trade.executed_at.date() == date(2026, 5, 22)


async def test_an_option_that_is_settled_in_cash_closes_at_that_value(alpaca, past):
    alpaca.book("OPEXC", 2500, symbol="SPXW260526C05000000", qty="-2")
    await past.catch_up()
    assert past.trades() == [("SPX 2026-05-26 5000 call", -2, Decimal("12.5"), 2500)]


async def test_a_bond_s_price_is_a_percentage(alpaca, past):
    alpaca.fills = [fill(symbol="US912797KJ59", qty="5000", price="99.5")]
    await past.catch_up()
    assert past.cash == -4975


async def test_a_coin_that_is_bought_with_another_costs_no_cash(alpaca, past):
    alpaca.fills = [fill(symbol="ETH/BTC", qty="2", price="0.05")]
    await past.catch_up()
    assert past.cash == 0
    assert {"ETHUSD", "BTCUSD"} <= set(past.movements[0].symbols)


async def equities(backend, clock, after=None, before=None):
    """By the time of each, over all pages."""
    found = {}
    after = after and UtcTime.at(after)
    while True:
        page = await backend.valuations(after, UtcTime.at(before or clock.now))
        found |= {valuation.at.timestamp(): valuation.equity for valuation in page.valuations}
        if not page.more:
            return found
        after = page.valuations[-1].at


async def test_each_day_s_equity_is_dated_at_its_close_without_the_zeros_before_funding(alpaca, backend, clock):
    alpaca.daily_equity = {date(2025, 11, 28): 900, date(2026, 5, 22): 1000}  # the first closed at 13:00
    expected = {
        UtcTime.parse("2025-11-28T18:00Z").timestamp(): 900,
        UtcTime.parse("2026-05-22T20:00Z").timestamp(): 1000,
    }
    assert await equities(backend, clock) == expected
    assert len(alpaca.requests) == backend.page_cost


async def test_both_ends_are_left_out(alpaca, backend, clock):
    alpaca.daily_equity = WEEK
    found = await equities(backend, clock, close_of("2026-05-18"), close_of("2026-05-21"))
    assert list(found.values()) == [1019, 1020]


@pytest.mark.parametrize("account", [{}, {"balance_asof": "2026-05-22"}])
async def test_a_day_is_left_out_until_alpaca_has_closed_its_books(alpaca, backend, clock, account):
    alpaca.account_fields = account
    alpaca.daily_equity = {date(2026, 5, 22): 1000, date(2026, 5, 26): 1000}
    clock.now = close_of("2026-05-26") + 6 * HOUR
    assert list(await equities(backend, clock)) == [close_of("2026-05-22")]


@pytest.mark.parametrize(
    ("made", "booked", "left_out"),
    [
        (close_of("2026-05-20") - HOUR, "2026-05-20", []),
        (close_of("2026-05-20") + HOUR, "2026-05-20", [1020]),
        (close_of("2026-05-19") - HOUR, "2026-05-21", [1019, 1020]),
        (close_of("2026-05-22") - HOUR, "2026-05-20", [1020, 1021]),
    ],
    ids=["no doubt", "after the close", "booked later", "booked earlier"],
)
async def test_a_close_that_may_or_may_not_hold_a_transfer_is_left_out(alpaca, backend, clock, made, booked, left_out):
    alpaca.daily_equity = WEEK
    alpaca.book("CSD", 1, at=made, day=booked)
    assert set(WEEK.values()) - set((await equities(backend, clock)).values()) == set(left_out)


async def test_with_hundreds_of_transfers_each_close_is_still_checked(alpaca, backend, clock):
    days = [date(2026, 5, 22) - timedelta(days=back) for back in range(330)]
    days = [day for day in days if calendar.is_trading_day(day)]
    alpaca.daily_equity = dict.fromkeys(days, 1000)
    for day in days:
        alpaca.deposit(1, at=close_of(str(day)) + (HOUR if day.weekday() == 2 else -HOUR))
    assert set(await equities(backend, clock)) == {close_of(str(day)) for day in days if day.weekday() != 2}


async def test_a_point_that_cannot_be_read_is_left_out(alpaca, backend, clock):
    stamps = [int(close_of("2026-05-19")), "?", 10**17, int(close_of("2026-05-20")), int(close_of("2026-05-21"))]
    with alpaca.answering("/history", {"timeframe": "1D", "timestamp": stamps, "equity": [None, 1, 2, "?", "5.5"]}):
        assert await equities(backend, clock) == {close_of("2026-05-21"): Decimal("5.5")}


@pytest.mark.parametrize("fields", [{"equity": [1, 2]}, {"timeframe": "1H"}, {"timestamp": None}])
async def test_a_history_of_another_shape_is_an_error(alpaca, backend, clock, fields):
    with alpaca.answering("/history", {"timeframe": "1D", "timestamp": [1], "equity": [1], **fields}):
        assert (await failure_of(equities(backend, clock))).code == "bad_backend_reply"


async def test_the_specification_s_example_begins_on_the_day_after_its_base_value(alpaca, backend, clock, reference):
    schemas = json.loads((reference / "alpaca" / "trading-api.json").read_text())["components"]["schemas"]
    example = schemas["PortfolioHistory"]["x-examples"]["example-cashflows"]
    with alpaca.answering("/history", example):
        found = await equities(backend, clock)
    assert len(found) == len(example["equity"])
    assert min(found) == close_of(example["base_value_asof"]) + DAY


async def test_bars_are_adjusted_for_splits_and_paged(alpaca, backend):
    alpaca.set_closes("KO", {date(2026, 5, 20): 400, date(2026, 5, 21): 404, date(2026, 5, 22): 102})
    alpaca.splits = [split("KO", 4, 1, "2026-05-22")]
    alpaca.page_size = 2
    times = [UtcTime.at(close_of(day)) for day in ("2026-05-20", "2026-05-22")]
    assert await backend.prices_at("KO", times) == [100, 102]


async def test_a_coin_s_bar_is_known_a_day_after_it_begins_on_any_day(alpaca, backend, clock):
    alpaca.set_closes("ETH/USD", {date(2026, 5, day): 3000 + day for day in range(20, 27)}, last=3100)
    times = [UtcTime.at(clock.now - 2 * DAY), UtcTime.at(clock.now)]
    assert await backend.prices_at("ETHUSD", times) == [3023, 3100]
