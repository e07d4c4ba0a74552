"""What an account on simulated prices was worth."""

import random
import shutil
from datetime import timedelta
from decimal import Decimal as D

import pytest
from msgspec.structs import replace

from backends.platform import PlatformBackend
from paper_backend import accounts, transfers
from paper_backend.past import books, valuations
from schemas.errors import Failure
from schemas.instruments import Instrument
from schemas.times import NewYorkTime, UtcTime
from tests.harness.paper import FAR_FUTURE, all_valuations, assert_activity_leads_through, leg, option, trade
from tests.harness.platform import ACCOUNT, TOKEN, Platform
from tests.harness.processes import ROOT

DAY = 86_400


def at(text):
    return UtcTime.parse(f"2026-{text}")


@pytest.fixture
def clock(clock):
    clock.now = at("10-20T10:30:00-04:00").timestamp()
    return clock


async def present(backend):
    """The cash and the positions that the five calls show, without what a valuation lacks."""
    replies = await backend.holdings()
    return replies.account.balance, [replace(row, day_pl=None) for row in (*replies.stocks, *replies.options)]


def shown(valuation):
    return valuation.cash, [*valuation.stock_positions, *valuation.option_positions]


def comparable(state):
    cash, rows = state
    return cash, [[getattr(row, name) for name in row.__struct_fields__] for row in rows]


async def random_step(paper, dice, now):
    expiration = NewYorkTime.at(now).date() + timedelta(days=dice.randint(1, 4))
    call = Instrument("KO", "call", D(dice.choice([60, 70])), expiration)
    kind = dice.choice(["buy", "buy", "sell", "amount", "short", "option", "spread", "cash"])
    if kind == "cash":
        transfers.catch_up(paper.db, now)
        transfers.deposit(paper.ledger(), D(dice.randint(1, 99_999)) / 100, now)
    elif kind == "amount":
        await trade(paper, "buy", None, "BRK.B", amount=dice.randint(5, 900))
    elif kind == "short":
        await trade(paper, "sell_short", 3, "TSLA")
    elif kind == "option":
        await trade(paper, "buy", 1, "KO", **option(call))
    elif kind == "spread":
        await trade(paper, "buy", 1, "KO", legs=[leg("buy", call), leg("sell_short", call._replace(strike=D(75)))])
    else:
        await trade(paper, kind, dice.randint(1, 3), dice.choice(["SPY", "BRK/B"]))


@pytest.mark.parametrize("seed", range(3))
async def test_valuations_agree_with_the_activity_and_with_what_the_account_showed(paper, clock, seed, monkeypatch):
    dice = random.Random(seed)
    seen = {}
    for _ in range(40):
        clock.now += dice.choice([0, 1, 500, DAY // 2, DAY])
        try:
            await random_step(paper, dice, clock())
        except Failure as failure:
            if failure.code != "rejected":
                raise
            continue
        seen[int(clock())] = comparable(await present(paper.client))
    whole = await all_valuations(paper.client)
    await assert_activity_leads_through(paper.client, whole)
    last_of_each_second = {int(each.at.timestamp()): comparable(shown(each)) for each in whole}
    assert len(seen) > 15
    assert {second: last_of_each_second[second] for second in seen} == seen

    monkeypatch.setattr(valuations, "MAX_VALUATIONS", 7)
    monkeypatch.setattr(valuations, "ITEMS_BETWEEN_CHECKPOINTS", 5)
    assert await all_valuations(paper.client) == whole
    for _ in range(10):
        first, last = sorted(dice.sample(range(len(whole)), 2))
        assert await all_valuations(paper.client, whole[first].at, whole[last].at) == whole[first + 1 : last]


async def test_an_idle_account_is_valued_twice_a_day_and_hourly_for_a_week(paper, clock):
    clock.now = at("11-03T12:30:00-05:00").timestamp()
    times = [each.at for each in await all_valuations(paper.client)]
    assert times[:3] == [at("10-20T10:30:00-04:00"), at("10-20T16:00:00-04:00"), at("10-20T23:59:59.999999-04:00")]
    hours = [at("10-27T14:00:00-04:00") + timedelta(hours=count) for count in range(7 * 24)]
    assert [time for time in times[15:] if not time.microsecond] == hours
    assert sum(1 for time in times if time.microsecond) == 14


async def test_a_deposit_is_valued_at_the_prices_of_its_moment(paper, clock):
    await trade(paper)
    transfers.deposit(paper.ledger(), D(500), clock())
    opening, traded, deposited = await all_valuations(paper.client)
    assert (opening.equity, deposited.equity - traded.equity) == (100_000, 500)


async def test_of_a_busy_day_the_first_fifty_fills_and_the_last_are_valued(paper, clock):
    for _ in range(2):
        for _ in range(60):
            clock.now += 1
            paper.fill()
        clock.now += DAY
    after_fills = [each for each in await all_valuations(paper.client) if each.at.minute in (30, 31, 32)]
    held = [each.stock_positions[0].quantity for each in after_fills[1:]]
    assert held == [*range(1, 51), 60, *range(61, 111), 120]


async def test_a_clock_that_was_set_back_does_not_break_the_order(paper, clock):
    for step in (7200, -3600, 7200):
        clock.now += step
        paper.fill()
        transfers.deposit(paper.ledger(), D(1), clock())
    await assert_activity_leads_through(paper.client, await all_valuations(paper.client))


async def test_paging_does_not_replay_the_ledger_for_each_page(paper, clock, monkeypatch):
    for _ in range(200):
        clock.now += 1
        transfers.deposit(paper.ledger(), D(1), clock())
    taken = []
    take = books.PastBooks.take
    monkeypatch.setattr(books.PastBooks, "take", lambda self, entry: taken.append(take(self, entry)))
    monkeypatch.setattr(valuations, "MAX_VALUATIONS", 10)
    assert len(await all_valuations(paper.client)) == 201
    assert len(taken) < 250


async def test_a_page_ends_at_its_limit_of_positions_or_of_entries(paper, clock, monkeypatch):
    for number in range(300):
        paper.fill(symbol=f"S{number % 3}")
    whole = await all_valuations(paper.client)
    for limit, value, count in [("MAX_ITEMS", 1, 51), ("MAX_POSITIONS", 6, 4)]:
        monkeypatch.setattr(valuations, limit, value)
        page = await paper.client.valuations(None, FAR_FUTURE)
        assert (len(page.valuations), page.more) == (count, True)
        assert await all_valuations(paper.client) == whole


async def test_after_a_reset_only_the_new_opening_is_left(paper, clock):
    paper.fill()
    await all_valuations(paper.client)
    clock.now += 10
    accounts.reset(paper.db, ACCOUNT, clock())
    [opening] = await all_valuations(paper.client)
    assert (opening.at.timestamp(), shown(opening)) == (clock(), (100_000, []))


async def test_a_reset_during_a_walk_is_not_mixed_into_its_page(paper, clock, monkeypatch):
    paper.fill()
    monkeypatch.setattr(books.PastBooks, "take", lambda self, entry: accounts.reset(paper.db, ACCOUNT, clock()))
    with pytest.raises(Failure, match="rewritten"):
        await all_valuations(paper.client)


@pytest.mark.parametrize("stored", ["format-1", "format-2"])
async def test_a_stored_account_has_its_whole_past_in_its_own_market(tmp_path, pool, clock, stored):
    shutil.copyfile(ROOT / "tests" / "fixtures" / stored / "paper.db", tmp_path / "platform.db")
    async with Platform(tmp_path, clock).running() as paper:
        clock.now = (paper.ledger().account().opened_at.timestamp() // 3600 + 50) * 3600
        backend = PlatformBackend(pool, paper.url, TOKEN)
        whole = await all_valuations(backend)
        assert shown(whole[0]) == (100_000, [])
        assert comparable(shown(whole[-1])) == comparable(await present(backend))
        await assert_activity_leads_through(backend, whole)
        assert await backend.prices_at("KO", [whole[-1].at]) == [(await backend.quotes(["KO"]))["KO"].last]
    paper.db.close()


async def test_past_prices_are_those_that_were_quoted_and_none_is_from_the_future(paper, clock):
    times, quoted = [], []
    for _ in range(70):
        clock.now += 5000
        times.append(UtcTime.at(clock()))
        quoted.append((await paper.client.quotes(["SPY"]))["SPY"].last)
    assert await paper.client.prices_at("SPY", [*times, FAR_FUTURE]) == [*quoted, quoted[-1]]


@pytest.mark.parametrize(
    ("route", "query", "cause"),
    [
        ("/valuations", {"after": "2026-01-01T00:00:00"}, "`after`"),
        ("/valuations", {"before": "soon"}, "`before`"),
        ("/prices", {"symbol": "SPY"}, "`times`"),
        ("/prices", {"times": "2026-01-01T00:00:00Z"}, "`symbol`"),
        ("/prices", {"symbol": "SPY", "times": "0001-01-01T00:00:00Z"}, "1900"),
        ("/prices", {"symbol": "SPY", "times": ",".join(["2026-01-01T00:00:00Z"] * 65)}, "at most 64"),
    ],
)
async def test_a_bad_query_names_its_cause(paper, route, query, cause):
    response = await paper.http.get(route, params=query)
    assert response.status_code == 422
    assert cause in response.json()["detail"]


@pytest.mark.parametrize(
    "path",
    [
        "/valuations?after=9999-12-31T23:59:59Z",
        "/valuations?before=0001-01-01T00:00:00Z",
        "/prices?symbol=SPY&times=1900-01-01T00:00:00Z,8999-12-31T00:00:00Z",
    ],
)
async def test_extreme_times_are_answered(paper, path):
    assert (await paper.http.get(path)).status_code == 200
