"""What an account on a broker's prices was worth, from the feed's daily closes."""

from datetime import date
from decimal import Decimal as D
from fractions import Fraction

import pytest

from paper_backend import transfers
from paper_backend.past.closes import SYMBOLS_A_MINUTE
from paper_backend.real_prices import RealPrices
from paper_backend.splits.adjustment import adjust
from schemas.errors import Failure
from schemas.instruments import Instrument
from schemas.rules.splits import Close, Split
from schemas.times import UtcTime
from tests.harness.paper import FAR_FUTURE, Feed, all_valuations, quantities

# 2026-06-01 is a Monday.
SPLIT = Split("KO", date(2026, 6, 3), Fraction(4))
CALL = {"option_type": "call", "strike": D(100), "expiration": date(2026, 12, 18)}


def at(day, time="16:00"):
    return UtcTime.parse(f"2026-06-{day:02}T{time}-04:00")


def closes(*prices):
    return [Close(date(2026, 6, day), D(price)) for day, price in enumerate(prices, start=1)]


@pytest.fixture
def clock(clock):
    clock.now = at(1, "10:00").timestamp()
    return clock


@pytest.fixture
def feed():
    return Feed()


@pytest.fixture
def source(feed, clock):
    return RealPrices(feed, clock)


async def gains_at_closes(paper, clock, last_day=4):
    clock.now = at(last_day, "18:00").timestamp()
    equities = {each.at: each.equity for each in await all_valuations(paper.client)}
    at_closes = [equities[at(day)] for day in range(1, last_day + 1)]
    return [None if equity is None else equity - 100_000 for equity in at_closes]


async def test_a_stock_has_a_price_from_each_close_to_the_next_open_and_none_in_a_session(paper, feed, clock):
    feed.histories["KO"] = closes(101, 102)
    paper.fill("buy", 10, "KO")
    for time in ("08:00", "11:00"):
        transfers.deposit(paper.ledger(), D(1000), at(2, time).timestamp())
    clock.now = at(2, "17:00").timestamp()
    assert [(each.at, each.cash, each.equity) for each in await all_valuations(paper.client)] == [
        (at(1, "10:00"), 100_000, 100_000),
        (at(1, "10:00:00.000001"), 99_000, None),
        (at(1), 99_000, 100_010),
        (at(1, "23:59:59.999999"), 99_000, 100_010),
        (at(2, "08:00"), 100_000, 101_010),
        (at(2, "11:00"), 101_000, None),
        (at(2), 101_000, 102_020),
    ]


async def test_a_close_is_not_used_until_it_is_final(paper, feed, clock):
    paper.fill("buy", 10, "KO")
    feed.histories["KO"] = closes(101, 500)
    clock.now = at(2, "16:10").timestamp()
    assert (await all_valuations(paper.client))[-1].at == at(1, "23:59:59.999999")
    feed.histories["KO"] = closes(101, 102)
    assert await gains_at_closes(paper, clock, last_day=2) == [10, 20]


async def test_a_day_without_a_close_has_no_equity(paper, feed, clock):
    feed.histories["KO"] = [close for close in closes(101, 102, 103, 104) if close.day.day != 2]
    paper.fill("buy", 10, "KO")
    assert await gains_at_closes(paper, clock) == [10, None, 30, 40]


async def test_an_option_has_its_quantity_and_no_value(paper, feed, clock):
    feed.histories["KO"] = closes(101)
    paper.fill("buy", 2, "KO", price=3, **CALL)
    assert await gains_at_closes(paper, clock, last_day=1) == [None]
    [position] = (await all_valuations(paper.client))[-1].option_positions
    assert (position.quantity, position.avg_price, position.market_value) == (2, 3, None)


@pytest.mark.parametrize("history", [closes(25, 26, 27, 28), closes(100, 104, 27, 28)], ids=["adjusted", "as paid"])
@pytest.mark.parametrize("reported", [[SPLIT], None], ids=["reported", "not reported"])
@pytest.mark.parametrize("applied_on", [3, 4])
async def test_a_split_is_no_gain_and_no_loss(paper, feed, clock, history, reported, applied_on):
    feed.histories["KO"], feed.reported_splits = history, reported
    paper.fill("buy", 10, "KO")
    adjust(paper.ledger(), SPLIT, "feed", at(applied_on, "05:00").timestamp())
    assert await gains_at_closes(paper, clock) == [0, 40, 80, 120]


@pytest.mark.parametrize(("reported", "gains"), [([SPLIT], [0, 5, 5, 5]), (None, [None, 5, 5, 5])])
async def test_a_split_after_the_stock_was_sold_does_not_shrink_its_past(paper, feed, clock, reported, gains):
    feed.histories["KO"], feed.reported_splits = closes(25, 26, 27, 28), reported
    paper.fill("buy", 1, "KO")
    clock.now = at(2, "10:00").timestamp()
    paper.fill("sell", 1, "KO", price=105)
    assert await gains_at_closes(paper, clock) == gains


async def test_old_and_new_shares_together_have_no_value_until_the_split_is_applied(paper, feed, clock):
    feed.histories["KO"], feed.reported_splits = closes(25, 26, 27, 28), None
    paper.fill("buy", 10, "KO")
    clock.now = at(3, "10:00").timestamp()
    paper.fill("buy", 1, "KO", price=27)
    adjust(paper.ledger(), SPLIT, "hand", at(4, "10:00").timestamp())
    assert await gains_at_closes(paper, clock) == [0, 40, None, 121]


@pytest.mark.parametrize("ratio", [Fraction(2), Fraction(3, 2), Fraction(1, 10)])
async def test_a_split_is_an_adjustment_after_which_the_holdings_are_the_ledger_s(paper, clock, ratio):
    paper.fill("buy", 10, "KO")
    paper.fill("buy", 2, "KO", price=3, **CALL)
    paper.fill("buy", 1, "KO", price=50, **{**CALL, "strike": D(50)})
    clock.now = at(3, "05:00").timestamp()
    adjust(paper.ledger(), SPLIT._replace(ratio=ratio), "feed", clock())
    [movement] = (await paper.client.activity(None)).movements
    assert (movement.kind, movement.cash, movement.transferred, movement.symbols) == ("adjustment", 0, 0, ("KO",))
    last = (await all_valuations(paper.client))[-1]
    held = paper.ledger().holdings()
    assert quantities(last) == {holding.instrument: holding.quantity for holding in held}
    assert [row.avg_price for row in (*last.stock_positions, *last.option_positions)] == [h.avg_price for h in held]
    assert last.cash == paper.ledger().balance()


async def test_many_stocks_are_fetched_over_several_minutes_and_each_once(paper, feed, clock, monkeypatch):
    asked = []

    async def counted(symbol, since):
        asked.append(symbol)
        return closes(101, 102, 103, 104)

    monkeypatch.setattr(feed, "closes", counted)
    for number in range(SYMBOLS_A_MINUTE + 5):
        paper.fill(symbol=f"S{number}")
    clock.now = at(4, "17:00").timestamp()
    page = await paper.client.valuations(None, FAR_FUTURE)
    assert (page.more, len(asked)) == (True, SYMBOLS_A_MINUTE)
    with pytest.raises(Failure, match="in a minute") as failure:
        await paper.client.valuations(page.valuations[-1].at, FAR_FUTURE)
    assert failure.value.code == "backend_unavailable"
    assert await gains_at_closes(paper, clock) == [25, 50, 75, 100]
    assert len(asked) == SYMBOLS_A_MINUTE + 5


async def test_the_feed_s_rate_limit_does_not_hold_back_the_account_s_other_calls(paper, feed, clock, monkeypatch):
    async def limited(symbol, since):
        raise Failure("rate_limited", "Too many.", 30)

    monkeypatch.setattr(feed, "closes", limited)
    clock.now = at(4).timestamp()
    with pytest.raises(Failure, match="Too many"):
        await paper.client.prices_at("KO", [at(2)])
    assert await paper.client.identify() == "paper-001"


@pytest.mark.parametrize("history", [closes(25, 26, 27, 28), closes(100, 104, 27, 28)], ids=["adjusted", "as paid"])
async def test_past_prices_are_adjusted_closes_and_the_latest_in_the_present_session(paper, feed, clock, history):
    feed.histories["KO"], feed.reported_splits = history, [SPLIT]
    clock.now = at(4, "12:00").timestamp()
    feed.set(Instrument("KO"), "27.5", clock())
    times = [at(1, "12:00"), at(1), at(2, "12:00"), at(2, "20:00"), at(4, "09:00"), at(4, "11:00")]
    assert await paper.client.prices_at("KO", times) == [None, 25, 25, 26, 27, D("27.5")]
