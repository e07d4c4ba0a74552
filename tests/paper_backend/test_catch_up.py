"""On simulated prices, what happened while nothing ran is entered at its own time and price."""

from datetime import date, datetime
from decimal import Decimal

import pytest

from schemas.instruments import Instrument
from schemas.rules.option_model import expiry_of
from schemas.times import NEW_YORK
from tests.harness.adapters import failure_of, snapshot_of
from tests.harness.paper import announced, option, trade

TSLA = Instrument("TSLA")
DAY = 86_400
WINDOW = 1800


@pytest.fixture
def quotes(paper, clock):
    """TSLA's price at each second of the next half hour, from a moment after which it both rises and falls."""
    while True:
        start = int(clock.now)
        ahead = {second: paper.source.price_at(TSLA, second) for second in range(start, start + WINDOW)}
        marks = [price.mark for price in ahead.values()]
        if min(marks) + Decimal("0.10") < marks[0] < max(marks) - Decimal("0.10"):
            return ahead
        clock.now += WINDOW


def first(quotes, condition):
    return next((second, price) for second, price in quotes.items() if condition(price))


async def fill_of(paper, answer):
    done = await paper.client.confirm(answer.trade_id, 30)
    return done.executed_at.timestamp(), done.executed_price


async def test_a_limit_fills_at_the_first_second_that_reached_it(paper, clock, quotes):
    limit = min(price.ask for price in quotes.values()) + Decimal("0.05")
    answer = await trade(paper, "buy", 1, "TSLA", limit_price=limit, time_in_force="gtc")
    second, price = first(quotes, lambda price: price.ask <= limit)
    clock.now += 30 * DAY
    assert await fill_of(paper, answer) == (second, price.ask)
    assert announced(paper)[-1].time.timestamp() == second


async def test_an_order_works_until_the_very_second_of_its_fill(paper, clock, quotes):
    stop = max(price.ask for price in quotes.values())
    answer = await trade(paper, "buy", 1, "TSLA", stop_price=stop)
    second, _ = first(quotes, lambda price: price.ask >= stop)
    clock.now = second - 0.01
    assert (await paper.client.confirm(answer.trade_id, 30)).status == "working"
    clock.now = second
    assert (await paper.client.cancel(answer.trade_id, 30)).status == "executed"


async def test_fills_enter_the_history_in_the_order_in_which_they_happened(paper, clock, quotes):
    asks = [price.ask for price in quotes.values()]
    for limit in min(asks), asks[0] - Decimal("0.03"):
        await trade(paper, "buy", 1, "TSLA", limit_price=limit)
    await trade(paper, "buy", 1, "TSLA", stop_price=max(asks))
    clock.now += 3 * DAY
    snapshot = await snapshot_of(paper.client)
    times = [row["executed_at"] for row in snapshot["recent_trades"]]
    assert len(times) == 3
    assert times == sorted(times, reverse=True)


async def test_a_fill_of_an_earlier_day_is_no_trade_of_today(paper, clock, quotes):
    await trade(paper, "buy", 10, "TSLA", limit_price=min(price.ask for price in quotes.values()))
    clock.now += 3 * DAY
    price = paper.source.price_at(TSLA, clock.now)
    assert (await snapshot_of(paper.client))["summary"]["day_pl"] == 10 * (price.mark - price.previous_close)


async def test_a_day_order_does_not_fill_on_a_later_day(paper, clock):
    midnight = datetime(2026, 5, 27, tzinfo=NEW_YORK).timestamp()
    while paper.source.price_at(TSLA, midnight + 3600).ask >= paper.source.price_at(TSLA, midnight - 1).ask:
        midnight += DAY
    clock.now = midnight - 1
    answer = await trade(paper, "buy", 1, "TSLA", limit_price=paper.source.price_at(TSLA, midnight + 3600).ask)
    clock.now += DAY
    assert "nothing filled" in str(await failure_of(paper.client.confirm(answer.trade_id, 30)))
    assert announced(paper)[-1].time.timestamp() == midnight


async def test_a_written_option_is_settled_as_of_its_expiry(paper, clock):
    strike = round(paper.source.price_at(TSLA, clock.now).mark) + 150
    put = Instrument("TSLA", "put", Decimal(strike), date(2026, 5, 29))
    await trade(paper, "sell_short", 1, "TSLA", **option(put))
    clock.now += 20 * DAY
    settled = (await snapshot_of(paper.client))["recent_trades"][0]
    assert settled["executed_at"] == "2026-05-29T16:00:00-04:00"
    assert settled["side"] == "buy"
    assert settled["price"] == strike - paper.source.mark_at(Instrument("TSLA"), expiry_of(put.expiration))


async def test_after_the_clock_is_set_back_an_order_meets_the_prices_that_come_again(paper, clock, quotes):
    start = clock.now
    lowest, price = min(quotes.items(), key=lambda item: item[1].ask)
    clock.now = next(
        second for second in range(lowest, lowest + DAY) if paper.source.price_at(TSLA, second).ask > price.ask
    )
    answer = await trade(paper, "buy", 1, "TSLA", limit_price=price.ask, time_in_force="gtc")
    clock.now = start
    await snapshot_of(paper.client)
    clock.now = lowest
    assert await fill_of(paper, answer) == (lowest, price.ask)
