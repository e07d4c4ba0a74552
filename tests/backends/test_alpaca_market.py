"""Alpaca's market data: which day it is of, how symbols are spelled, and what the data plan allows."""

from datetime import date, datetime
from decimal import Decimal

import pytest

from foliocast.bootstrap import wiring
from schemas.instruments import Instrument
from schemas.market import ChainRequest
from tests.harness.adapters import adapter_of, failure_of, login_of, pick, snapshot_of, warnings_of
from tests.harness.alpaca import CALL, bar, fill, option_snapshot, order, position, stock_snapshot

EXPIRATION = date(2036, 6, 20)
TERMS = "360620C00540000"


@pytest.fixture
def backend(alpaca, pool):
    return adapter_of(alpaca, pool)


@pytest.fixture
def feed(alpaca, pool, clock):
    return wiring.price_feed(login_of(alpaca), pool, clock)


def call_on(symbol):
    return Instrument(symbol, "call", Decimal(540), EXPIRATION)


def at(text):
    return datetime.fromisoformat(text).timestamp()


def last_traded_on(day):
    return {"dailyBar": bar(480, day), "prevDailyBar": bar(500, "2026-01-02")}


DAYS = pytest.mark.parametrize(
    ("now", "last_bar", "previous_close", "volume"),
    [
        pytest.param("2026-05-28T08:00-04:00", "2026-05-27", 480, 0, id="before the day's first bar"),
        pytest.param("2026-05-28T11:00-04:00", "2026-05-20", 480, 0, id="not traded for days"),
        pytest.param("2026-05-26T08:00-04:00", "2026-05-22", 480, 0, id="after a long weekend"),
        pytest.param("2026-05-28T08:00-04:00", "2026-05-28", 500, 1200, id="after the day's first bar"),
        pytest.param("2026-05-28T23:00-04:00", "2026-05-28", 500, 1200, id="the evening"),
        pytest.param("2026-12-05T12:00-05:00", "2026-12-04", 500, 1200, id="a weekend shows Friday"),
        pytest.param("2026-05-25T12:00-04:00", "2026-05-22", 500, 1200, id="so does a holiday"),
    ],
)


@DAYS
async def test_a_quote_s_change_and_volume_are_of_the_current_trading_day(
    alpaca, backend, clock, now, last_bar, previous_close, volume
):
    clock.now = at(now)
    alpaca.stocks["SPY"] = stock_snapshot(480) | last_traded_on(last_bar)
    quote = (await backend.quotes(["SPY"]))["SPY"]
    assert quote.change == 480 - previous_close
    assert quote.volume == volume


@DAYS
async def test_so_are_an_option_s_previous_close_and_volume(alpaca, feed, clock, now, last_bar, previous_close, volume):
    clock.now = at(now)
    alpaca.options = {CALL: option_snapshot() | last_traded_on(last_bar)}
    prices = await feed.option_prices([call_on("SPY")])
    chain = await feed.chain(ChainRequest("SPY", EXPIRATION, 1))
    assert prices[call_on("SPY")].previous_close == previous_close
    assert chain.expirations[EXPIRATION].calls[0].volume == volume


async def test_yesterday_s_fall_is_not_this_morning_s_pulse(alpaca, backend, clock):
    clock.now = at("2026-05-28T08:00-04:00")
    alpaca.stocks = dict.fromkeys(alpaca.stocks, stock_snapshot(480) | last_traded_on("2026-05-27"))
    assert (await backend.pulse()).regime == "neutral"


async def test_a_coin_s_day_goes_on_through_the_weekend(alpaca, backend, clock):
    clock.now = at("2026-05-31T12:00-04:00")
    alpaca.coins["ETH/USD"] |= last_traded_on("2026-05-30")
    assert [quote.change for quote in (await backend.quotes(["ETH/USD"])).values()] == [3000 - 480]


@pytest.mark.parametrize(
    ("spellings", "last"),
    [
        (["BRK.B", "BRK/B", "BRK-B", "BRKB"], 490),
        (["BRKB"], 490),
        (["ETH/USD", "ETHUSD", "ETH-USD"], 3000),
        (["SPX", "$SPX", "^SPX", "$SPX.X"], 5200),
    ],
)
async def test_each_spelling_is_quoted_under_the_name_that_was_asked_for(alpaca, backend, spellings, last):
    alpaca.stocks["BRK.B"] = stock_snapshot(490)
    quotes = await backend.quotes(spellings)
    assert {name: (quote.symbol, quote.last) for name, quote in quotes.items()} == {s: (s, last) for s in spellings}


async def test_an_index_is_never_given_the_price_of_a_stock_with_its_letters(backend):
    assert await backend.quotes(["$KO"]) == {}


async def test_an_index_that_the_plan_lacks_costs_no_stock_its_quote(alpaca, backend):
    alpaca.free_plan = True
    assert list(await backend.quotes(["$SPX", "SPY"])) == ["SPY"]


@pytest.mark.parametrize(
    ("symbol", "root", "price"),
    [
        ("BRK/B", "BRKB", 490),
        ("BRKB", "BRKB", 490),
        ("$SPX", "SPXW", 5200),
        ("SPX", "SPXW", 5200),
        ("SPXW", "SPXW", 5200),
    ],
)
async def test_options_are_found_by_any_spelling_of_their_underlying(alpaca, feed, symbol, root, price):
    alpaca.stocks["BRK.B"] = stock_snapshot(490)
    alpaca.options[root + TERMS] = option_snapshot()
    prices = await feed.option_prices([call_on(symbol)])
    assert {option: found.underlying_price for option, found in prices.items()} == {call_on(symbol): price}
    chain = await feed.chain(ChainRequest(symbol, EXPIRATION, 5))
    assert chain.symbol == symbol
    assert chain.underlying_price == price
    assert [call.open_interest for call in chain.expirations[EXPIRATION].calls] == [77]


@pytest.mark.parametrize(("symbol", "bid"), [("SPX", 4), ("SPXW", 3)])
async def test_where_two_roots_have_one_strike_the_chain_and_the_price_are_of_the_same(alpaca, feed, symbol, bid):
    alpaca.options = {"SPXW" + TERMS: {"latestQuote": {"bp": 3, "ap": 3.5}}, "SPX" + TERMS: option_snapshot()}
    chain = await feed.chain(ChainRequest(symbol, EXPIRATION, 5))
    assert [call.bid for call in chain.expirations[EXPIRATION].calls] == [bid]
    assert (await feed.option_prices([call_on(symbol)]))[call_on(symbol)].bid == bid


async def test_a_day_on_which_only_adjusted_contracts_expire_is_not_the_nearest(alpaca, backend):
    alpaca.options = dict.fromkeys(["XOM2260619C00540000", "XOM260717C00540000"], option_snapshot())
    assert (await backend.chain(ChainRequest("XOM", None, 5))).available_expirations == [date(2026, 7, 17)]


@pytest.mark.parametrize("symbol", ["BRK-B", "BRKB"])
async def test_a_close_is_found_by_any_spelling(alpaca, feed, symbol):
    alpaca.stocks["BRK.B"] = stock_snapshot(490)
    assert await feed.close(symbol, date(2026, 5, 22)) == 547.5


async def test_an_option_is_shown_under_the_stock_that_covers_it(alpaca, backend):
    alpaca.positions = [position("BRKB" + TERMS, -1, 4, side="short"), position("BRK.B", 100)]
    alpaca.options["BRKB" + TERMS] = option_snapshot()
    greeks = (await snapshot_of(backend))["summary"]["greeks"]
    assert {symbol: totals["delta"] for symbol, totals in greeks.items()} == {"BRK.B": 50}


async def test_a_weekly_index_option_is_shown_under_its_index(alpaca, backend):
    alpaca.positions = [position("SPXW" + TERMS, 1, 4)]
    alpaca.orders = [order(symbol="SPXW" + TERMS)]
    alpaca.fills = [fill(symbol="SPXW" + TERMS)]
    snapshot = await snapshot_of(backend)
    rows = snapshot["option_positions"] + snapshot["pending_trades"] + snapshot["recent_trades"]
    assert [row["symbol"] for row in rows] == ["SPX"] * 3


async def test_an_option_position_has_its_volatility_and_its_underlying_s_price(alpaca, backend):
    alpaca.hold_option()
    [option] = (await snapshot_of(backend))["option_positions"]
    assert pick(option, "iv", "underlying_price") == (Decimal("0.34"), 520)


async def test_without_its_underlying_s_price_an_option_keeps_its_greeks(alpaca, backend):
    alpaca.hold_option()
    with alpaca.answering("/stocks/snapshots", {}, 503):
        [option] = (await snapshot_of(backend))["option_positions"]
    assert pick(option, "delta", "underlying_price") == (0.5, None)


async def test_a_price_is_as_old_as_its_bid_and_ask(alpaca, feed):
    for snapshot in alpaca.options[CALL], alpaca.stocks["SPY"]:
        snapshot["latestQuote"]["t"] = "2026-02-26T15:00:00Z"
    quoted_at = datetime.fromisoformat("2026-02-26T15:00:00Z")
    assert (await feed.option_prices([call_on("SPY")]))[call_on("SPY")].as_of == quoted_at
    assert (await feed.quotes(["SPY"]))["SPY"].as_of == quoted_at


@pytest.mark.parametrize("free_plan", [True, False])
async def test_the_free_plan_s_option_prices_are_labelled_delayed(alpaca, feed, free_plan):
    alpaca.free_plan = free_plan
    assert (await feed.option_prices([call_on("SPY")]))[call_on("SPY")].delayed is free_plan
    assert (await feed.chain(ChainRequest("SPY", EXPIRATION, 5))).delayed is free_plan


async def test_a_snapshot_warns_of_the_free_plan_s_delayed_greeks(alpaca, pool):
    alpaca.free_plan = True
    alpaca.hold_option()
    assert warnings_of(await snapshot_of(adapter_of(alpaca, pool))) == ["delayed_prices"]


async def test_the_official_feed_is_tried_once_a_day(alpaca, feed, clock):
    alpaca.free_plan = True
    for _ in range(3):
        await feed.option_prices([call_on("SPY")])
    assert len(alpaca.calls("/options/")) == 1 + 3
    alpaca.free_plan = False
    clock.now += 86_400
    assert not (await feed.option_prices([call_on("SPY")]))[call_on("SPY")].delayed


@pytest.mark.parametrize(
    ("body", "code", "blames_keys"),
    [
        ({"message": "subscription does not permit querying recent SIP data"}, "unsupported", False),
        ({"message": "forbidden."}, "unauthorized", True),
    ],
)
async def test_a_feed_that_the_plan_lacks_is_not_blamed_on_the_keys(alpaca, feed, body, code, blames_keys):
    with alpaca.answering("", body, 403):
        failures = [
            await failure_of(feed.quotes(["SPY"])),
            await failure_of(feed.option_prices([call_on("SPY")])),
            await failure_of(feed.close("SPY", date(2026, 5, 22))),
        ]
    for failure in failures:
        assert failure.code == code
        assert ("ALPACA_API_KEY" in str(failure)) == blames_keys


@pytest.mark.parametrize(("status", "code"), [(401, "unauthorized"), (429, "rate_limited")])
async def test_a_chain_does_not_hide_that_the_list_of_contracts_was_refused(alpaca, backend, status, code):
    with alpaca.answering("/contracts", {"message": "no"}, status):
        assert (await failure_of(backend.chain(ChainRequest("SPY", EXPIRATION, 5)))).code == code


async def test_while_the_list_of_contracts_is_down_a_chain_has_no_open_interest(alpaca, backend):
    with alpaca.answering("/contracts", {}, 503):
        chain = await backend.chain(ChainRequest("SPY", None, 1))
    assert chain.expirations[EXPIRATION].calls[0].open_interest is None
