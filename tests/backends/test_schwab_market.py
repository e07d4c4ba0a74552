"""Schwab's quotes, chains and option prices, and its stream."""

import contextlib
from datetime import date, datetime
from decimal import Decimal

import pytest

from backends.registry import BROKERS
from schemas.errors import Failure
from schemas.instruments import Instrument
from schemas.market import ChainRequest
from tests.harness.adapters import adapter_of, login_of, pick, snapshot_of, warnings_of
from tests.harness.schwab import CALL, option_quote, position, stock_quote

EXPIRATION = date(2036, 6, 20)
SPY_CALL = Instrument("SPY", "call", Decimal(540), EXPIRATION)
SPELLINGS = ["BRK/B", "BRK.B", "BRK-B", "BRKB", "$SPX", "SPX", "^SPX", "$SPX.X", "$SPY"]


@pytest.fixture
def backend(schwab, pool):
    return adapter_of(schwab, pool)


@pytest.fixture
def feed(schwab, pool, clock):
    schwab.quotes |= {"BRK/B": stock_quote(520), "$SPX": stock_quote(520)}
    schwab.quotes |= {"BRKB  360620C00540000": option_quote(), "SPXW  360620C00540000": option_quote()}
    return BROKERS["schwab"].price_feed(login_of(schwab), pool, clock, 100)


def at(text):
    return datetime.fromisoformat(text).timestamp()


async def test_a_quote_is_found_in_any_spelling_and_keeps_the_one_that_was_asked_for(feed):
    quotes = await feed.quotes(SPELLINGS)
    assert [(symbol, quote.symbol) for symbol, quote in quotes.items()] == [(symbol, symbol) for symbol in SPELLINGS]


async def test_a_ticker_that_exists_is_not_taken_for_a_share_class(schwab, feed):
    schwab.quotes |= {"META": stock_quote(600), "MET/A": stock_quote(25)}
    assert (await feed.quotes(["META"]))["META"].last == 600
    assert len(schwab.requests) == 1


@pytest.mark.parametrize("expiration", [None, EXPIRATION])
async def test_a_chain_is_found_in_any_spelling(feed, expiration):
    found = []
    for symbol in SPELLINGS:
        with contextlib.suppress(Failure):
            found.append((await feed.chain(ChainRequest(symbol, expiration, 5))).symbol)
    assert found == SPELLINGS


async def test_a_close_is_found_in_any_spelling(feed):
    assert {await feed.close(symbol, date(2026, 5, 22)) for symbol in SPELLINGS} == {Decimal("547.5")}


async def test_an_option_has_a_price_in_any_spelling_and_under_a_weekly_root(feed):
    options = [SPY_CALL._replace(symbol=symbol) for symbol in SPELLINGS]
    assert list(await feed.option_prices(options)) == options


async def test_where_two_roots_list_a_contract_the_chain_and_the_price_mean_the_same_one(schwab, feed):
    schwab.quotes["SPX   360620C00540000"] = option_quote() | {"askPrice": 7}
    [call] = (await feed.chain(ChainRequest("$SPX", EXPIRATION, 5))).expirations[EXPIRATION].calls
    [price] = (await feed.option_prices([SPY_CALL._replace(symbol="$SPX")])).values()
    assert call.ask == price.ask


async def test_a_mutual_fund_is_priced_at_its_net_asset_value(schwab, feed):
    schwab.quotes["SWPPX"] = {"nAV": 17.25, "closePrice": 17, "netChange": 0.25}
    assert [quote.last for quote in (await feed.quotes(["SWPPX"])).values()] == [17.25]


@pytest.mark.parametrize(
    ("now", "traded", "figures"),
    [
        ("2026-05-28T08:00-04:00", "2026-05-27T19:59-04:00", (0, 0, 0)),
        ("2026-05-26T08:00-04:00", "2026-05-22T16:00-04:00", (0, 0, 0)),  # after a long weekend
        ("2026-05-28T08:00-04:00", "2026-05-28T02:00-04:00", (20, 4, 1200)),
        ("2026-05-30T12:00-04:00", "2026-05-29T16:00-04:00", (20, 4, 1200)),  # a Saturday shows Friday
    ],
)
async def test_the_last_session_s_change_is_not_today_s(schwab, feed, clock, now, traded, figures):
    clock.now = at(now)
    schwab.quotes["SPY"]["tradeTime"] = int(at(traded) * 1000)
    quote = (await feed.quotes(["SPY"]))["SPY"]
    assert (quote.change, quote.change_pct, quote.volume) == figures


async def test_an_option_has_not_moved_or_traded_before_its_first_quote_of_the_day(schwab, feed, clock):
    clock.now = at("2026-05-28T08:00-04:00")
    schwab.quotes[CALL] |= dict.fromkeys(["quoteTime", "tradeTime"], int(at("2026-05-27T16:00-04:00") * 1000))
    price = (await feed.option_prices([SPY_CALL]))[SPY_CALL]
    assert price.previous_close == price.mark
    calls = (await feed.chain(ChainRequest("SPY", EXPIRATION, 50))).expirations[EXPIRATION].calls
    assert [call.volume for call in calls if call.strike == 540] == [0]


async def test_an_option_s_price_says_when_it_was_quoted(schwab, feed):
    schwab.quotes[CALL]["quoteTime"] = int(at("2026-02-26T16:00-05:00") * 1000)
    price = (await feed.option_prices([SPY_CALL]))[SPY_CALL]
    assert price.as_of == datetime.fromisoformat("2026-02-26T16:00-05:00")


@pytest.mark.parametrize("realtime", [True, False])
async def test_delayed_prices_are_labelled(schwab, feed, realtime):
    schwab.realtime = realtime
    quote = (await feed.quotes(["SPY"]))["SPY"]
    price = (await feed.option_prices([SPY_CALL]))[SPY_CALL]
    chain = await feed.chain(ChainRequest("SPY", None, 5))
    assert [answer.delayed is True for answer in (quote, price, chain)] == [not realtime] * 3


async def test_a_snapshot_warns_of_delayed_greeks(schwab, backend):
    schwab.realtime = False
    schwab.hold_option()
    assert warnings_of(await snapshot_of(backend)) == ["delayed_prices"]


async def test_a_held_option_has_its_volatility_and_its_underlying_s_price(schwab, backend):
    schwab.hold_option()
    [option] = (await snapshot_of(backend))["option_positions"]
    assert pick(option, "iv", "underlying_price") == (Decimal("0.34"), 520)


async def test_a_greek_too_small_to_write_is_zero(schwab, backend):
    schwab.hold_option()
    schwab.quotes[CALL]["gamma"] = 3.1e-42
    assert (await snapshot_of(backend))["summary"]["greeks"]["SPY"]["gamma"] == 0


async def test_a_covered_call_is_covered_although_its_root_is_spelled_otherwise(schwab, backend):
    call = "BRKB  280121C00520000"
    schwab.positions = [position("BRK/B", 100), position(call, 0, shortQuantity=1.0)]
    schwab.quotes[call] = option_quote() | {"delta": 0.3}
    greeks = (await snapshot_of(backend))["summary"]["greeks"]
    assert {symbol: totals["delta"] for symbol, totals in greeks.items()} == {"BRK/B": 70}


@pytest.mark.parametrize(
    ("in_a_list", "code", "opens"),
    [(False, 0, True), (True, 0, True), (False, 26, True), (False, 29, True), (False, 30, False)],
)
async def test_the_stream_opens_on_every_form_of_success(schwab, backend, in_a_list, code, opens):
    schwab.preferences_in_a_list = in_a_list
    schwab.success_code = code
    connected = False
    with contextlib.suppress(Failure):
        async with contextlib.aclosing(backend.updates()) as updates:
            connected = (await anext(updates)).connected
    assert connected == opens
