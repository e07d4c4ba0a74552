"""A file account at a broker's prices. Both stand-ins quote SPY, QQQ, IWM and KO at 520, up 20 on the day."""

import asyncio
import itertools
from datetime import date
from decimal import Decimal
from string import ascii_uppercase

import pytest

from backends.holdings_file import watching
from backends.holdings_file.shared_prices import SharedPrices
from backends.registry import BROKERS
from foliocast.bootstrap import wiring
from foliocast.settings import read_settings
from schemas.errors import Failure
from tests.harness.adapters import failure_of, login_of
from tests.harness.alpaca import AlpacaStandIn, split, stock_snapshot
from tests.harness.holdings_files import CASH, DAY, file_backend, save, snapshot_at, values, warned
from tests.harness.processes import clean_environ
from tests.harness.schwab import SchwabStandIn, stock_quote

SPY = "SPY,10,500,5000,4000"
CALL = "SPY360620C00540000,2,4,800,600"
only_alpaca = pytest.mark.parametrize("broker", [AlpacaStandIn], indirect=True)
only_schwab = pytest.mark.parametrize("broker", [SchwabStandIn], indirect=True)


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(watching, "QUIET_FOR", 0)


@pytest.fixture(params=[AlpacaStandIn, SchwabStandIn])
async def broker(request, tmp_path, clock):
    async with request.param(tmp_path, clock).running() as stand_in:
        yield stand_in


@pytest.fixture
def prices(broker, pool, clock):
    share = BROKERS[broker.name].rate_limit * wiring.FILE_PRICES_PERCENT / 100
    return SharedPrices(wiring.price_feed(login_of(broker), pool, clock), clock, requests_a_minute=share)


@pytest.fixture
def read(tmp_path, prices, clock):
    async def snapshot(*rows, days_old=6):
        path = save(tmp_path / "positions.csv", *rows, CASH, at=clock() - days_old * DAY)
        return await snapshot_at(file_backend(path, clock, prices), clock)

    return snapshot


def listing(broker, count):
    """So many more stocks that the broker quotes at 520."""
    symbols = ["Z" + "".join(letters) for letters in itertools.product(ascii_uppercase[3:], repeat=3)][:count]
    if broker.name == "alpaca":
        broker.stocks |= dict.fromkeys(symbols, stock_snapshot(520))
    else:
        broker.quotes |= dict.fromkeys(symbols, stock_quote(520))
    return [f"{symbol},1,500,500,400" for symbol in symbols]


async def test_stocks_and_options_get_the_brokers_prices(read, clock):
    snapshot = await read(SPY, CALL)
    assert values(snapshot) == [5200, 850]
    assert snapshot.option_positions[0].delta == Decimal("0.5")
    assert snapshot.summary.day_pl == 200 + 50
    assert snapshot.account.as_of.timestamp() == clock()


async def test_the_warning_names_the_broker(read, broker):
    assert warned(await read(SPY), "holdings_file").endswith(f"Prices are {broker.name}'s.")


async def test_an_option_valued_at_its_mark_beside_its_last_price_is_quoted(read):
    assert values(await read("SPY360620C00540000,2,3.50,800,600")) == [850]


async def test_the_rest_keeps_the_files_value_and_is_named(read):
    snapshot = await read(SPY, "FXAIX,10,200,2000,1", "91282CZZ7,1000,98.5,985,970", "PLAN FUND (A),1,7,7,7")
    assert values(snapshot) == [5200, 2000, 985, 7]
    assert "FXAIX, 91282CZZ7, PLAN FUND (A)" in warned(snapshot, "file_prices")
    assert snapshot.summary.day_pl is None


async def test_with_no_quote_at_all_the_prices_are_of_the_files_time(read, clock):
    assert (await read("FXAIX,10,200,2000,1")).account.as_of.timestamp() == clock() - 6 * DAY


async def test_a_table_without_prices_is_valued(read):
    assert (await read("SPY,10,,,")).summary.equity == 6200


async def test_a_file_of_today_has_no_day_pl(read):
    assert (await read(SPY, days_old=0)).stock_positions[0].day_pl is None


async def test_a_symbol_that_fails_a_whole_request_costs_only_its_own_quote(read, prices, monkeypatch):
    quotes = prices.feed.quotes

    async def strict(symbols):
        if "BAD" in symbols:
            raise Failure("rejected", "Invalid symbol.")
        return await quotes(symbols)

    monkeypatch.setattr(prices.feed, "quotes", strict)
    assert values(await read(SPY, "BAD,1,9,9,9", "KO,1,500,500,1")) == [5200, 9, 520]


@pytest.mark.parametrize("status", [401, 500])
async def test_a_broker_that_fails_is_an_error_and_not_a_fall_to_the_files_prices(read, broker, status):
    with broker.answering("", {"message": "no"}, status):
        failure = await failure_of(read(SPY))
    assert failure.code == "backend_unavailable"
    assert f"{broker.name} gave no prices" in str(failure)


@only_schwab
async def test_delayed_prices_warn(read, broker):
    broker.realtime = False
    assert warned(await read(SPY), "delayed_prices")


@pytest.mark.parametrize("price", [2080, 52, 0], ids=["a split", "another security", "worthless"])
async def test_a_quote_far_from_the_files_price_is_not_used_nor_are_its_options(read, price):
    snapshot = await read(f"SPY,10,{price},{10 * price},4000", CALL, "KO,1,500,500,1")
    assert values(snapshot) == [10 * price, 520, 800]
    assert "SPY is quoted far" in warned(snapshot, "quote_doubted")


async def test_a_far_move_that_the_closes_bear_out_is_used(read, broker):
    closes = {date(2026, 5, 20): 900, date(2026, 5, 21): 750, date(2026, 5, 22): 600}
    broker.set_closes("SPY", closes, last=520)
    assert values(await read("SPY,10,900,9000,4000")) == [5200]


async def test_a_split_in_unadjusted_closes_is_no_move(read, broker):
    broker.set_closes("SPY", {date(2026, 5, 20): 1040, date(2026, 5, 21): 1040, date(2026, 5, 22): 520})
    assert values(await read("SPY,10,1040,10400,4000")) == [10_400]


@only_alpaca
@pytest.mark.parametrize(
    ("ex_date", "row", "value"),
    [
        pytest.param("2026-05-22", "SPY,10,650,6500,1", 6500, id="since the export"),
        pytest.param("2026-05-22", "SPY,10,,,", None, id="and no value in the file"),
        pytest.param("2026-05-20", "SPY,10,650,6500,1", 6500, id="that morning, after the export"),
        pytest.param("2026-05-20", "SPY,10,515,5150,1", 5200, id="that morning, before the export"),
        pytest.param("2026-05-29", "SPY,10,515,5150,1", 5200, id="yet to come"),
    ],
)
async def test_a_reported_split_holds_back_the_quote_if_the_file_lacks_it(read, broker, ex_date, row, value):
    broker.splits.append(split("SPY", 5, 4, ex_date))
    assert values(await read(row)) == [value]


@only_schwab
async def test_a_quote_of_something_that_stopped_trading_is_not_used(read, broker, clock):
    broker.quotes["SPY"] |= {"quoteTime": int(clock() - 30 * DAY) * 1000}
    assert values(await read(SPY)) == [5000]


@pytest.mark.parametrize(("files", "rows"), [(10, 5), (1, 2000)])
async def test_files_kept_warm_take_under_half_of_the_rate_limit(broker, prices, tmp_path, clock, files, rows):
    listed = listing(broker, files * rows)
    paths = [save(tmp_path / f"{n}.csv", *listed[n::files], CALL, at=clock()) for n in range(files)]
    backends = [file_backend(path, clock, prices) for path in paths]
    await asyncio.gather(*(backend.holdings() for backend in backends))
    broker.requests.clear()
    for backend in backends * 8:
        clock.now += 7.5 / files
        stocks = (await backend.holdings()).stocks
        assert {stock.market_value for stock in stocks} == {520}
    assert 0 < len(broker.requests) < BROKERS[broker.name].rate_limit / 2


async def test_the_files_of_a_process_share_their_quotes(broker, pool, tmp_path, clock):
    for name in ("one", "two"):
        path = save(tmp_path / f"{name}.csv", SPY)
        variables = {"FOLIOCAST_BACKEND": "file", "FOLIOCAST_HOLDINGS": path, "FOLIOCAST_PRICES": broker.name}
        [account] = read_settings(clean_environ(tmp_path, **variables, **broker.variables)).accounts
        await wiring.backend(account, pool).holdings()
    assert len(broker.calls("snapshots") + broker.calls("quotes")) == 1


async def test_market_data_comes_from_the_broker(tmp_path, prices, clock):
    backend = file_backend(tmp_path / "none.csv", clock, prices)
    assert (await backend.quotes(["KO"]))["KO"].last == 520
    assert (await backend.pulse()).headline
