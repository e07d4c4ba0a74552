"""The past of a played account, as the sandbox's backend tells it."""

import contextlib
import json
import random
from decimal import Decimal as D
from itertools import count

import pytest

from backends.platform import PlatformBackend
from foliocast.playback.past import PlayedPast
from foliocast.playback.player import Player
from foliocast.process import serving
from foliocast.recordings import lines
from foliocast.recordings.fields import InvalidLine
from paper_backend import database
from paper_backend.app import PaperRoutes
from schemas.instruments import key_of
from schemas.times import UtcTime
from tests.harness.paper import all_valuations, assert_activity_leads_through

START = int(UtcTime.parse("2026-05-26T10:00:00-04:00").timestamp())
DAY = 86_400
PUT = {"symbol": "SPY", "option_type": "put", "strike": 500, "expiration": "2026-05-29"}


class Played:
    """One account. Times are seconds after `START`."""

    def __init__(self, path, pool):
        self.player = Player(database.connect(path, durable=False), announces=True)
        self.player.use_own_clocks()
        self._pool = pool
        self._ids = count()

    def send(self, type, at=0, *, reopens=False, **data):
        fields = {"type": type, "subject": "a", "time": UtcTime.at(START + at).isoformat(), "data": data}
        self.player.apply(lines.parse(json.dumps(fields), f"line-{next(self._ids)}"), reopens=reopens)

    def price(self, price, at=0, symbol="SPY", **more):
        self.send("price.changed", at, symbol=symbol, price=price, **more)

    def trade(self, side, quantity, price, at=0, symbol="SPY", **more):
        self.send("trade.executed", at, symbol=symbol, side=side, quantity=quantity, price=price, **more)

    def deposit(self, amount, at=0):
        self.send("cash.moved", at, kind="deposit", amount=amount)

    @contextlib.asynccontextmanager
    async def served(self):
        account = self.player.accounts["a"]
        market = account.market
        routes = PaperRoutes(self.player.db, market, market.clock, lambda: None, catches_up=False, past=PlayedPast())
        with serving.listen("127.0.0.1", 0) as listener:
            async with serving.serving(routes.app(), listener):
                yield PlatformBackend(self._pool, serving.origin(listener), account.token)

    async def curve(self):
        async with self.served() as backend:
            return [(round(each.at.timestamp() - START, 6), each.equity) for each in await all_valuations(backend)]


@pytest.fixture
def new(tmp_path, pool):
    with contextlib.ExitStack() as exits:

        def new(name):
            played = Played(tmp_path / f"{name}.db", pool)
            exits.callback(played.player.db.close)
            return played

        yield new


@pytest.fixture
def a(new):
    return new("a")


@pytest.mark.parametrize("apart", [0, 1, DAY])
async def test_the_time_weighted_example_of_portfolio_performance_s_manual(a, apart):
    a.send("account.opened", balance=0, stock_positions=[{"symbol": "SPY", "quantity": 1, "avg_price": 177.94}])
    a.price(160.26, apart)
    a.deposit(84, 2 * apart)
    a.price(180.57, 3 * apart)
    a.deposit(67, 4 * apart)
    a.price(275.82, 5 * apart)
    async with a.served() as backend:
        first, *others = await all_valuations(backend)
    growth, earlier = 1, first
    for later in others:
        growth *= (later.equity - (later.cash - earlier.cash)) / earlier.equity
        earlier = later
    assert round(100 * (growth - 1), 2) == D("25.58")


def random_lines(seed):
    """Each is (method, arguments, keywords). Some are late, and some will be refused."""
    dice = random.Random(seed)
    now = 0
    for number in range(80):
        now += dice.choice([0, 0, 0.25, 1, 3000, DAY // 3])
        at = now - dice.choice([0, 0, 0, 5000])
        price = dice.randint(48_000, 52_000) / 100
        side = dice.choice(["buy", "buy", "sell"])
        order = {"trade_id": f"o{number}", "symbol": "SPY", "side": "buy", "quantity": 1, "limit_price": 495}
        yield dice.choice(
            [
                ("trade", (side, dice.choice([1, 2, 0.337]), price, at), {}),
                ("trade", (side, 1, price / 8, at, "KO"), {}),
                ("trade", (side, 1, 5, at), PUT if now < 4 * DAY else {}),
                ("price", (price, at), {}),
                ("price", (6, at), {**PUT, "iv": 0.3}),
                ("deposit", (dice.randint(1, 500), at), {}),
                ("send", ("trade.working", at), order),
            ]
        )


def figures(cash, rows):
    return cash, {key_of(row): (row.quantity, row.avg_price, row.current_price, row.market_value) for row in rows}


@pytest.mark.parametrize("seed", range(4))
async def test_a_file_s_valuations_are_what_the_account_showed_line_by_line(new, seed):
    slow, batched = new("slow"), new("batched")
    seen, books_id = {}, None
    slow.send("account.opened", balance=100_000)
    batched.send("account.opened", balance=100_000)
    async with slow.served() as backend:
        for method, arguments, keywords in random_lines(seed):
            with contextlib.suppress(InvalidLine):
                getattr(slow, method)(*arguments, **keywords)
            now = await backend.holdings()
            if backend.server.books_id != books_id:  # a late trade in the put has replaced its settlement
                books_id = backend.server.books_id
                seen.clear()
            seen[now.account.as_of.timestamp()] = figures(now.account.balance, [*now.stocks, *now.options])
    with batched.player.batching():
        for method, arguments, keywords in random_lines(seed):
            with contextlib.suppress(InvalidLine):
                getattr(batched, method)(*arguments, **keywords)
    for played in (slow, batched):
        async with played.served() as backend:
            whole = await all_valuations(backend)
            await assert_activity_leads_through(backend, whole)
        by_second = {
            int(each.at.timestamp()): figures(each.cash, [*each.stock_positions, *each.option_positions])
            for each in whole
        }
        assert {second: by_second[second] for second in seen} == seen
        assert len(seen) > 10
        assert max(each.at.microsecond for each in whole) < 400_000


async def test_valuations_are_dated_by_the_second_and_a_count_and_each_day_has_an_end(a):
    a.trade("buy", 1, 500, 0.9)
    a.deposit(10, 0.9)
    a.price(501, 0.95)
    a.price(502, 2 * DAY)
    day_end = 14 * 3600 - 0.600001
    assert await a.curve() == [
        (0, 100_000),
        (0.000001, 100_010),
        (0.000002, 100_011),
        (day_end, 100_011),
        (round(day_end + DAY, 6), 100_011),
        (2 * DAY + 0.000001, 100_012),
    ]


async def test_a_busy_day_is_thinned_to_quarters_of_an_hour(a):
    a.trade("buy", 1, 500)
    for second in range(1, 2000):
        a.price(500 + second, second)
    assert [int(second) for second, _ in await a.curve()] == [0, *range(100), 899, 1799, 1999]


async def test_a_refused_line_leaves_no_trace(a):
    a.trade("buy", 1, 500)
    before = await a.curve()
    with pytest.raises(InvalidLine):
        a.trade("sell", 5, 900, DAY)
    assert await a.curve() == before


async def test_a_corrected_fill_starts_the_past_over_and_is_valued_as_corrected(a):
    a.send("trade.working", trade_id="o", symbol="SPY", side="buy", quantity=10, limit_price=500)
    a.price(500, 1)
    async with a.served() as backend:
        cursor = (await backend.activity(None)).cursor
        await all_valuations(backend)
        books_id = backend.server.books_id
        a.trade("buy", 10, 499, 2, trade_id="o")
        await backend.identify()
        assert backend.server.books_id != books_id
        assert (await backend.activity(cursor)).starts_over
        assert [each.equity for each in await all_valuations(backend)][-2:] == [100_010, 100_000]


async def test_a_restart_redates_the_past_under_another_books_id(a):
    a.deposit(5)
    a.price(500)
    async with a.served() as backend:
        await backend.identify()
        books_id = backend.server.books_id
        a.player.accounts["a"].restart_at(START - DAY)
        await backend.identify()
        assert backend.server.books_id != books_id
    assert [(round(second), equity) for second, equity in await a.curve()][1:] == [(-DAY, 100_005)] * 2


async def test_a_second_opening_replaces_the_first_under_another_books_id(a):
    a.send("account.opened", balance=100_000)
    async with a.served() as backend:
        await backend.identify()
        books_id = backend.server.books_id
        held = [{"symbol": "KO", "quantity": 2, "avg_price": 50, "current_price": 60}]
        a.send("account.opened", -DAY, reopens=True, balance=7, stock_positions=held)
        await backend.identify()
        assert backend.server.books_id != books_id
        assert backend.shortest_gap == 0
    assert await a.curve() == [(-DAY, 127)]


@pytest.mark.parametrize(
    ("symbol", "seconds", "prices"),
    [
        ("SPY", [0, 0.5, 10, 20], [500, 501, 501, 502]),
        ("SPY", [10, 0], [501, 501]),
        ("SPY", [-DAY], [None]),
        ("BRK/B", [0, DAY, 2 * DAY], [None, 470, 471]),
        ("KO", [20], [None]),
    ],
)
async def test_past_prices_are_those_of_the_price_lines(a, symbol, seconds, prices):
    a.price(500)
    a.price(501)
    a.price(5, **PUT)
    a.trade("buy", 1, 60, 5, "KO")
    a.price(502, 20.7)
    a.price(470, DAY + 60, "BRK.B")
    a.price(471, DAY + 90, "BRK.B")
    async with a.served() as backend:
        assert await backend.prices_at(symbol, [UtcTime.at(START + second) for second in seconds]) == prices
