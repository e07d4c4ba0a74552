"""What prices, cash, short sales, resting orders and the clock do to a played account."""

import json
from decimal import Decimal as D

import httpx
import pytest

from backends.platform import PREFIX
from foliocast.playback.player import Player
from foliocast.recordings import lines
from foliocast.recordings.fields import InvalidLine
from paper_backend import database
from paper_backend.app import PaperRoutes
from schemas.times import UtcTime
from tests.harness.adapters import pick
from tests.harness.agent import exact

PUT = {"symbol": "SPY", "option_type": "put", "strike": 500, "expiration": "2026-06-19"}
LOWER_PUT = {**PUT, "strike": 490}
AFTER_EXPIRY = "06-22T10:00"


class Played:
    """Lines go to the account `a`, at the last time that was given."""

    def __init__(self, player):
        self.player, self.time, self.count = player, "05-26T10:00", 0

    def send(self, type, at=None, subject="a", **data):
        self.time, self.count = at or self.time, self.count + 1
        fields = {"type": type, "subject": subject, "time": f"2026-{self.time}:00-04:00", "data": data}
        self.player.apply(lines.parse(json.dumps(fields), f"line-{self.count}"))

    def price(self, price, at=None, symbol="SPY", **more):
        self.send("price.changed", at, symbol=symbol, price=price, **more)

    def trade(self, side, quantity, price, at=None, symbol="SPY", **more):
        self.send("trade.executed", at, symbol=symbol, side=side, quantity=quantity, price=price, **more)

    def order(self, side, quantity, at=None, symbol="SPY", trade_id="o", **more):
        self.send("trade.working", at, trade_id=trade_id, symbol=symbol, side=side, quantity=quantity, **more)

    async def request(self, method, route, subject="a", **options):
        account = self.player.accounts[subject]
        app = PaperRoutes(self.player.db, account.market, account.market.clock, lambda: None, catches_up=False).app()
        headers = {"Authorization": f"Bearer {account.token}"}
        async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://paper") as http:
            return exact((await http.request(method, PREFIX + route, headers=headers, **options)).text)

    async def get(self, route, subject="a"):
        answer = await self.request("GET", route, subject)
        return answer.get("positions", answer.get("trades", answer))

    async def rows(self, route, *names):
        return [pick(row, *names) for row in await self.get(route)]

    async def account(self, *names):
        return pick(await self.get("/account"), *names)


@pytest.fixture
def a(tmp_path):
    player = Player(database.connect(tmp_path / "paper.db", durable=False))
    yield Played(player)
    player.db.close()


async def test_a_price_moves_a_position_and_the_last_of_a_day_is_its_close(a):
    a.trade("buy", 10, 500)
    a.price(510, "05-26T15:00")
    a.price(505, "05-27T10:00")
    assert await a.rows("/positions", "current_price", "unrealized_pl", "day_pl") == [(505, 50, -50)]


async def test_prices_and_the_clock_belong_to_one_account(a):
    a.trade("buy", 10, 500)
    a.order("sell", 10, stop_price=450)
    a.price(400, "05-29T10:00", subject="b")
    assert await a.rows("/positions", "quantity", "current_price") == [(10, 500)]
    assert await a.rows("/trades/pending", "trade_id", "stage") == [("o", "working")]


async def test_only_deposits_and_withdrawals_are_not_profit(a):
    a.send("account.opened", balance=1000)
    moves = {"deposit": 500, "withdrawal": -200, "dividend": 30, "interest": 2, "fee": -7}
    for day in ("05-26T11:00", "05-27T11:00"):
        for kind, amount in moves.items():
            a.send("cash.moved", day, kind=kind, amount=amount)
        assert (await a.get("/account"))["day_pl"] == 25
    assert await a.account("balance", "starting_balance") == (1650, 1600)


async def test_a_short_sale_gains_when_the_price_falls(a):
    a.trade("sell_short", 10, 500)
    a.price(480)
    assert await a.rows("/positions", "quantity", "market_value", "unrealized_pl") == [(-10, -4800, 200)]
    assert await a.account("balance", "buying_power") == (105_000, 105_000 - 7200)


async def test_a_limit_order_fills_at_the_first_price_that_reaches_it(a):
    a.order("buy", 10, limit_price=490, time_in_force="gtc")
    a.price(495, "05-27T10:00")
    assert await a.get("/history") == []
    a.price(488, "05-28T10:00")
    assert await a.rows("/history", "trade_id", "price", "executed_at") == [("o", 488, "2026-05-28T10:00:00-04:00")]


async def test_the_noise_of_floats_keeps_no_price_from_an_order(a):
    a.order("buy", 1, limit_price=55)
    a.price(50 * 1.1)
    a.send("cash.moved", kind="deposit", amount=0.1 + 0.2)
    assert await a.account("balance") == (100_000 - 55 + D("0.3"),)


async def test_a_stop_gaps_and_a_stop_limit_does_not_fill_below_its_limit(a):
    a.trade("buy", 20, 500)
    a.order("sell", 10, stop_price=480, time_in_force="gtc")
    a.order("sell", 10, trade_id="limited", stop_price=480, limit_price=475, time_in_force="gtc")
    a.price(430, "05-27T09:30")
    assert (await a.rows("/history", "trade_id", "price"))[0] == ("o", 430)
    assert await a.rows("/trades/pending", "trade_id") == [("limited",)]


async def test_a_day_order_ends_with_its_day_before_the_next_price_can_reach_it(a):
    a.order("buy", 10, limit_price=490)
    a.price(400, "05-27T09:30")
    assert await a.get("/history") == await a.get("/trades/pending") == []


async def test_a_trade_s_price_reaches_no_order(a):
    a.price(500)
    a.order("buy", 10, limit_price=490)
    a.trade("buy", 1, 489)
    assert await a.rows("/trades/pending", "trade_id") == [("o",)]


@pytest.mark.parametrize("price_first", [True, False])
async def test_a_line_for_a_resting_order_replaces_the_derived_fill(a, price_first):
    a.order("buy", 10, limit_price=490)
    steps = [lambda: a.price(485), lambda: a.trade("buy", 10, 489, trade_id="o")]
    for step in steps if price_first else reversed(steps):
        step()
    a.trade("buy", 10, 489, trade_id="o")
    assert await a.rows("/positions", "quantity", "avg_price") == [(10, 489)]
    assert await a.rows("/history", "trade_id", "price") == [("o", 489)]
    assert await a.account("balance") == (100_000 - 4890,)


async def test_two_partial_fills_replace_one_derived_fill(a):
    a.order("buy", 10, limit_price=490)
    a.price(485)
    a.trade("buy", 6, 490, trade_id="f1", order_id="o")
    a.trade("buy", 4, 480, trade_id="f2", order_id="o")
    assert await a.rows("/positions", "quantity", "avg_price") == [(10, 486)]
    assert await a.rows("/history", "trade_id", "order_id") == [("f2", "o"), ("f1", "o")]


async def test_a_replaced_fill_changes_the_cost_of_what_later_trades_left(a):
    a.order("buy", 10, limit_price=490)
    a.price(480)
    a.trade("sell", 5, 500)
    a.trade("buy", 10, 490, trade_id="o")
    assert await a.rows("/positions", "quantity", "avg_price") == [(5, 490)]
    assert [fill.realized_pl for fill in a.player.accounts["a"].ledger.fills()] == [50, None]


async def test_a_spread_rests_until_both_legs_reach_its_limit(a):
    a.price(10, **PUT)
    a.price(5, **LOWER_PUT)
    legs = [{**PUT, "side": "buy"}, {**LOWER_PUT, "side": "sell_short"}]
    a.order("buy", 2, limit_price=4, legs=[{k: v for k, v in leg.items() if k != "symbol"} for leg in legs])
    assert await a.get("/positions/options") == []
    a.price(8.5, **PUT)
    assert await a.rows("/positions/options", "strike", "quantity") == [(490, -2), (500, 2)]
    assert await a.account("balance") == (100_000 - 700,)


async def test_an_option_with_an_iv_follows_its_underlying_and_the_clock(a):
    a.price(500)
    a.trade("buy", 1, 9.5, **PUT)
    a.price(9.5, **PUT, iv=0.2)
    [(start, delta)] = await a.rows("/positions/options", "current_price", "delta")
    a.send("account.changed", "06-05T10:00")
    [(later,)] = await a.rows("/positions/options", "current_price")
    a.price(450)
    [(deep, deep_delta)] = await a.rows("/positions/options", "current_price", "delta")
    assert start == D("9.5")
    assert D("-0.5") < delta < D("-0.45")
    assert 7 < later < 8
    assert deep == 50
    assert deep_delta < D("-0.99")


async def test_an_option_without_an_iv_keeps_its_price_and_gets_greeks_once_its_underlying_has_one(a):
    a.trade("buy", 1, 9.5, **PUT)
    a.price(9.5, **PUT, theta=-0.3)
    assert await a.rows("/positions/options", "delta", "theta") == [(None, D("-0.3"))]
    a.price(500)
    a.price(495)
    [(price, delta, theta)] = await a.rows("/positions/options", "current_price", "delta", "theta")
    assert (price, theta) == (D("9.5"), D("-0.3"))
    assert D("-0.6") < delta < D("-0.5")


@pytest.mark.parametrize("iv", [None, 0.2])
async def test_a_trade_keeps_the_greeks_that_a_line_gave(a, iv):
    a.price(500)
    a.price(9.5, **PUT, iv=iv, delta=-0.3)
    a.trade("buy", 1, 9.6, **PUT)
    assert await a.rows("/positions/options", "current_price", "delta") == [(D("9.6"), D("-0.3"))]


async def test_an_account_opens_with_the_average_price_of_a_tiny_holding(a):
    a.send("account.opened", balance=0, stock_positions=[{"symbol": "KO", "quantity": 0.00001, "avg_price": 73.03}])
    assert await a.rows("/positions", "avg_price") == [(D("73.03"),)]


async def test_the_clock_settles_a_short_put_at_the_last_price_before_its_expiry(a):
    a.trade("sell_short", 1, 5, **PUT)
    a.price(480, "06-19T15:00")
    a.price(520, AFTER_EXPIRY)
    assert await a.get("/positions/options") == []
    assert (await a.rows("/history", "price", "executed_at"))[0] == (20, "2026-06-19T16:00:00-04:00")
    assert await a.account("balance") == (100_000 + 500 - 2000,)


async def test_a_price_at_the_second_of_expiry_is_the_close(a):
    a.price(510)
    a.trade("sell_short", 1, 5, **PUT)
    a.price(495, "06-19T16:00")
    assert await a.account("balance") == (100_000,)


async def test_an_option_whose_underlying_has_had_no_price_is_not_settled(a):
    a.trade("buy", 10, 480)
    a.trade("buy", 1, 5, **PUT)
    a.price(1, AFTER_EXPIRY, symbol="KO")
    assert await a.rows("/positions/options", "quantity") == [(1,)]


@pytest.mark.parametrize("clock_first", [True, False])
async def test_a_line_for_an_expiry_replaces_the_derived_settlement(a, clock_first):
    a.price(480)
    a.trade("buy", 1, 5, **PUT)
    if clock_first:
        a.send("account.changed", "06-20T10:00")
    a.trade("sell", 1, 19, AFTER_EXPIRY, **PUT)
    assert await a.rows("/history", "price") == [(19,), (5,)]
    assert await a.account("balance") == (100_000 - 500 + 1900,)


@pytest.mark.parametrize(
    ("type", "data", "cause"),
    [
        ("price.changed", {"symbol": "SPY"}, "`data.price` is missing"),
        ("price.changed", {"symbol": "SPY", "price": -1}, "`price` must be at least 0"),
        ("price.changed", {"symbol": "SPY", "price": 1, "iv": 0.2}, "only for an option"),
        ("price.changed", {**PUT, "price": 1, "iv": 25}, "0.25 for 25%"),
        ("price.changed", {**PUT, "price": 1, "delta": -45}, "one share"),
        ("cash.moved", {"kind": "gift", "amount": 1}, "data.kind"),
        ("cash.moved", {"kind": "fee", "amount": 1}, "must be negative"),
        ("cash.moved", {"kind": "deposit", "amount": -1}, "must be positive"),
        ("cash.moved", {"kind": "deposit", "amount": 0.001}, "whole cents"),
        ("cash.moved", {"kind": "withdrawal", "amount": -1e6}, "Cannot withdraw"),
        ("trade.working", {"symbol": "SPY", "side": "buy", "quantity": 1}, "limit_price"),
        ("trade.working", {"symbol": "SPY", "side": "buy", "quantity": 999, "limit_price": 400}, "Insufficient"),
        ("trade.executed", {"symbol": "SPY", "side": "sell_short", "quantity": 1, "price": 1}, "holds 10"),
        ("trade.executed", {"symbol": "KO", "side": "sell", "quantity": 1, "price": 1}, "`sell_short`"),
    ],
)
async def test_a_bad_line_names_its_cause_and_moves_not_even_the_clock(a, type, data, cause):
    a.price(500)
    a.trade("buy", 10, 500)
    a.trade("buy", 1, 5, **PUT)
    a.order("buy", 1, limit_price=400)
    routes = ("/account", "/positions", "/positions/options", "/trades/pending", "/history")
    before = [await a.get(route) for route in routes]
    with pytest.raises(InvalidLine, match=cause):
        a.send(type, AFTER_EXPIRY, **data)
    assert [await a.get(route) for route in routes] == before


async def test_a_trade_s_price_reaches_no_order_for_an_option_with_an_iv(a):
    a.price(500)
    a.price(9.5, **PUT, iv=0.2)
    a.order("buy", 1, limit_price=6, **PUT)
    a.trade("buy", 1, 5, **PUT)
    assert await a.rows("/trades/pending", "trade_id") == [("o",)]


@pytest.mark.parametrize("cause", ["clock", "price", "trade", "another price"])
async def test_an_option_that_is_priced_anew_reaches_its_order(a, cause):
    a.price(500)
    a.price(9.5, **PUT, iv=0.2)
    a.order("buy", 1, limit_price=6, time_in_force="gtc", **PUT)
    {
        "clock": lambda: a.send("account.changed", "06-17T10:00"),
        "price": lambda: a.price(520),
        "trade": lambda: a.trade("buy", 1, 520),
        "another price": lambda: a.price(60, "06-17T10:00", symbol="KO"),
    }[cause]()
    assert await a.rows("/positions/options", "quantity") == [(1,)]


async def test_a_price_under_another_spelling_reaches_an_order(a):
    a.order("buy", 1, symbol="BRK.B", limit_price=490)
    a.price(480, symbol="BRK-B")
    assert await a.rows("/history", "price") == [(480,)]


async def test_an_option_s_day_pl_has_one_day_s_decay_however_far_the_clock_has_jumped(a):
    for subject, stops in ("a", []), ("b", ["06-09T16:00"]):
        a.price(500, "05-26T10:00", subject=subject)
        a.trade("buy", 1, 9.5, subject=subject, **PUT)
        a.price(9.5, subject=subject, **PUT, iv=0.2)
        for at in (*stops, "06-10T16:00"):
            a.send("account.changed", at, subject=subject)
    assert await a.account("day_pl") == ((await a.get("/account", "b"))["day_pl"],)
    assert -40 < (await a.get("/account"))["day_pl"] < -20


async def test_an_option_s_previous_close_is_its_last_price_of_the_day_before(a):
    a.price(500)
    a.trade("buy", 1, 9.5, **PUT)
    a.price(9.5, **PUT, iv=0.2)
    a.price(490, "05-26T15:00")
    [(close,)] = await a.rows("/positions/options", "current_price")
    a.price(480, "05-27T10:00")
    [(price, day_pl)] = await a.rows("/positions/options", "current_price", "day_pl")
    assert day_pl == 100 * (price - close)
    a.price(30, **PUT)
    assert await a.rows("/positions/options", "day_pl") == [(100 * (30 - close),)]


async def test_an_order_ends_with_its_option_whatever_its_line_says(a):
    a.price(9.5, **PUT)
    a.order("buy", 1, limit_price=1, expires_at="2026-09-01T00:00:00Z", **PUT)
    a.price(0.01, AFTER_EXPIRY, **PUT)
    assert await a.get("/history") == await a.get("/trades/pending") == []


async def test_an_order_that_ended_before_the_clock_s_time_gets_no_later_price(a):
    a.price(400, "05-28T10:00")
    a.order("buy", 10, "05-26T10:00", limit_price=490)
    assert await a.get("/history") == await a.get("/trades/pending") == []


@pytest.mark.parametrize("told_before", [True, False])
async def test_an_order_that_is_told_after_its_fill_does_not_fill_again(a, told_before):
    if told_before:
        a.order("buy", 10, limit_price=490)
    a.trade("buy", 10, 490, trade_id="f", order_id="o")
    a.order("buy", 10, limit_price=490)
    a.price(480)
    assert await a.rows("/positions", "quantity") == [(10,)]


async def test_an_expired_option_is_settled_by_its_underlying_s_first_price(a):
    a.trade("buy", 1, 5, **PUT)
    a.price(1, AFTER_EXPIRY, symbol="KO")
    a.price(480, "06-25T10:00")
    assert await a.account("balance") == (100_000 - 500 + 2000,)


async def test_lines_for_parts_of_an_expiry_replace_the_settlement_between_them(a):
    a.price(480)
    a.trade("buy", 5, 5, **PUT)
    a.trade("sell", 2, 19, AFTER_EXPIRY, **PUT)
    assert await a.get("/positions/options") == []
    a.trade("sell", 3, 18, **PUT)
    assert await a.rows("/history", "quantity", "price") == [(3, 18), (2, 19), (5, 5)]


async def test_income_from_before_the_clock_was_set_back_is_not_every_later_day_s(a):
    a.send("cash.moved", "12-01T10:00", kind="dividend", amount=30)
    a.player.accounts["a"].restart_at(UtcTime.parse("2026-05-26T14:00:00Z").timestamp())
    a.send("account.changed", "05-27T10:00")
    assert await a.account("balance", "day_pl") == (100_030, 0)


async def test_plans_at_one_price_keep_the_limit_of_format_1_beside_a_written_option(a):
    a.send("account.opened", balance=100_000, option_positions=[{**PUT, "quantity": -1, "avg_price": 5}])
    for _ in range(101):
        a.send("trade.planned", symbol="SPY", side="buy", quantity=1, price=500)
    assert len(await a.get("/trades/pending")) == 101


async def test_the_zero_time_of_other_languages_plays_as_it_did_in_format_1(a):
    fields = {"type": "account.changed", "subject": "a", "time": "0001-01-01T00:00:00Z"}
    a.player.apply(lines.parse(json.dumps(fields), "zero"))
    assert await a.account("balance") == (100_000,)


async def test_an_assignment_that_is_told_after_the_expiry_finds_its_shares(a):
    call = {**PUT, "option_type": "call"}
    a.send("account.opened", balance=50_000)
    a.trade("buy", 100, 500)
    a.trade("sell_short", 1, 5, **call)
    a.price(550, "06-19T16:00")
    assert await a.account("balance") == (500 - 5000,)
    a.trade("buy", 1, 0, AFTER_EXPIRY, **call)
    a.trade("sell", 100, 500)
    assert await a.account("balance") == (50_500,)


async def test_a_gain_too_large_for_a_percentage_has_none(a):
    a.trade("buy", 10**11, "1e-13")
    a.price(10**11)
    assert await a.rows("/positions", "market_value", "unrealized_pl_pct") == [(10**22, None)]


async def test_a_quote_s_change_too_large_for_a_percentage_has_none(a):
    a.price("1e-15")
    a.price(10**11, "05-27T10:00")
    assert pick(await a.get("/quote/SPY"), "last", "change_pct") == (10**11, None)


async def test_dollars_of_a_stock_that_is_worth_next_to_nothing_are_refused(a):
    a.price("1e-20")
    answer = await a.request("POST", "/orders", json={"symbol": "SPY", "side": "buy", "amount": 1000})
    assert "are not 0.000000001 to" in answer["detail"]
