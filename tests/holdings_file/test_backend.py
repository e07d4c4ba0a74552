"""A file account at the file's own prices."""

import asyncio
import os
import time
from decimal import Decimal

import pytest

from backends.holdings_file import watching
from backends.origin import origin_of, same_backend
from foliocast.recordings import rewind
from schemas.instruments import Instrument
from schemas.market import ChainRequest
from schemas.rules import alerts
from schemas.rules.history.books import holdings_digest
from schemas.rules.option_model import Moment, OptionModel
from schemas.times import UtcTime
from tests.harness.adapters import failure_of
from tests.harness.holdings_files import CASH, DAY, HEADER, file_backend, save, snapshot_at, values, warned
from tests.harness.processes import ROOT
from tests.harness.what_if import warnings_of, what_if

SHARES = "AAPL,100,230,23000,15000"
CALL = "AAPL270115C00260000,-1,12,-1200,-1500"


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(watching, "QUIET_FOR", 0.01)
    monkeypatch.setattr(watching, "LOOK_EVERY", 0.01)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "positions.csv"


@pytest.fixture
def read(path, clock):
    async def snapshot(*rows, days_old=3):
        save(path, *rows, at=clock() - days_old * DAY)
        return await snapshot_at(file_backend(path, clock), clock)

    return snapshot


@pytest.mark.parametrize(
    ("name", "equity"),
    [("schwab", 65_000), ("fidelity", 54_850), ("vanguard", 35_000), ("etrade", 18_000), ("ibkr", 30_000)],
)
async def test_each_sample_adds_up_to_its_total(name, equity):
    backend = file_backend(ROOT / "examples" / "holdings" / f"{name}.csv", time.time)
    assert (await snapshot_at(backend, time.time)).summary.equity == equity


async def test_the_account_is_live_verified_and_invents_nothing(read):
    snapshot = await read(SHARES, CASH)
    assert snapshot.freshness.verified
    assert snapshot.account.mode == "live"
    assert (snapshot.account.starting_balance, snapshot.account.buying_power) == (None, None)
    assert (snapshot.summary.total_pl, snapshot.summary.day_pl) == (None, None)
    assert snapshot.summary.unrealized_pl == 8000


async def test_the_id_needs_no_file(path, clock):
    assert await file_backend(path, clock, account_id="ira").identify() == "ira"


def test_paths_and_parts_are_different_backends(path, clock):
    backends = [file_backend(path, clock), file_backend(path, clock, part="1"), file_backend(path / "b", clock)]
    first, *others = [origin_of(backend.server) for backend in backends]
    assert [same_backend(first, other) for other in others] == [False, False]
    assert len({backend.fingerprint for backend in [*backends, file_backend(path, clock, account_id="x")]}) == 4


def test_a_link_keeps_its_origin_when_it_points_elsewhere(path, clock):
    before = file_backend(path, clock).server
    path.symlink_to(save(path.with_name("new.csv"), SHARES))
    assert file_backend(path, clock).server == before


async def test_an_undated_file_is_as_old_as_its_saving(read, clock):
    snapshot = await read(SHARES, CASH)
    assert warned(snapshot, "holdings_file") == (
        "positions.csv was saved on 2026-05-23 (3 days ago). Prices are the file's."
    )
    assert snapshot.account.as_of.timestamp() == clock() - 3 * DAY


async def test_a_stated_date_comes_before_the_saving(clock):
    clock.now = UtcTime.parse("2027-01-07T12:00:00-05:00").timestamp()
    snapshot = await snapshot_at(file_backend(ROOT / "examples/holdings/schwab.csv", clock), clock)
    assert "is dated 2026-12-28 (10 days ago)" in warned(snapshot, "holdings_file")
    assert snapshot.account.as_of.isoformat() == "2026-12-28T16:15:00-05:00"


async def test_a_file_is_never_of_the_future(read, clock):
    snapshot = await read(SHARES, days_old=-2)
    assert snapshot.account.as_of.timestamp() == clock()
    assert "its age is unknown" in warned(snapshot, "holdings_file")


async def test_nothing_changes_within_a_day(path, clock):
    backend = file_backend(save(path, SHARES, CALL, at=clock() - 60), clock)
    earlier = await backend.holdings()
    clock.now += 7 * 3600
    assert await backend.holdings() == earlier


async def test_no_cash_row_is_said(read):
    snapshot = await read(SHARES)
    assert snapshot.account.balance == 0
    assert "no row for cash" in warned(snapshot, "no_cash_row")


async def test_an_unread_row_nulls_the_totals_and_is_named(read):
    snapshot = await read(SHARES, CALL, ",,,777,", CASH)
    summary = snapshot.summary
    assert (summary.equity, summary.market_value, summary.unrealized_pl) == (None, None, None)
    assert summary.greeks["AAPL"].delta is None
    assert "Line 4 was not read" in warned(snapshot, "odd_row")


@pytest.mark.parametrize("scenario", [{"price_change_pct": -10}, {"vol_change_points": 5}])
async def test_what_if_gives_an_unread_row_as_the_cause(read, scenario):
    result = what_if(await read(SHARES, CALL, ",,,777,"), **scenario)
    causes = [warning.message for warning in result.warnings if warning.code == "not_repriced"]
    assert causes == [
        "A row of the file was not read, so the totals that need UNKNOWN, AAPL 2027-01-15 260 call are null."
    ]


async def test_what_if_has_no_result_while_an_unread_row_may_be_an_option(read):
    assert what_if(await read(SHARES, ",,,777,"), vol_change_points=5).pl is None


@pytest.mark.parametrize(
    ("row", "figures"),
    [
        ("AAPL,25.0000,230,5750.0000,4750.0000", "25 190.00 230.00 5750.00 1000.00"),
        ("AAPL,.1250,681.745,85.2181,57.63", "0.125 461.04 681.745 85.2181 27.59"),
        ("AAPL,0.333,280.17,,100", "0.333 300.3003 280.17 93.30 -6.70"),
    ],
)
async def test_figures_have_no_needless_decimals(read, row, figures):
    [stock] = (await read(row)).stock_positions
    shown = (stock.quantity, stock.avg_price, stock.current_price, stock.market_value, stock.unrealized_pl)
    assert " ".join(map(str, shown)) == figures


async def test_cash_has_cents(read):
    assert str((await read("CASH,,,543.21000,")).account.balance) == "543.21"


@pytest.mark.parametrize(
    ("row", "field"),
    [
        ("AAPL270115C00260000,9999999999999,9999999999999,,", "market_value"),
        ("AAPL,1E-17,230,,9999999999", "avg_price"),
        ("AAPL,9999999,230,,1E-17", "unrealized_pl_pct"),
    ],
)
async def test_a_figure_of_absurd_size_is_null(read, row, field):
    [position] = (await read(row)).positions
    assert getattr(position, field) is None


async def test_an_option_valued_at_its_mark_beside_its_last_price_is_a_standard_one(read):
    at_mark = await read(SHARES, "AAPL270115C00260000,-1,10.50,-1200,-1500", CASH)
    assert at_mark.summary.greeks == (await read(SHARES, CALL, CASH)).summary.greeks
    assert not warned(at_mark, "odd_row")


async def test_many_unread_rows_are_counted(read):
    assert "And 15 more unread rows" in warned(await read(SHARES, *[",,,777,"] * 25, CASH), "odd_row")


async def test_an_option_that_has_since_expired_is_named(read):
    snapshot = await read(SHARES, "AAPL260522C00230000,1,4,400,300", days_old=30)
    assert "AAPL 2026-05-22 230 call" in warned(snapshot, "expired_options")
    assert snapshot.option_positions[0].delta is None


async def test_the_computed_volatility_gives_the_files_price(read):
    snapshot = await read(SHARES, CALL)
    [option] = snapshot.option_positions
    model = OptionModel.at(Instrument.of(option), Moment(snapshot.account.as_of.timestamp(), Decimal(230)))
    assert model.valuation(float(option.iv)).value == pytest.approx(12, abs=0.01)
    assert option.underlying_price == 230
    assert warned(snapshot, "computed_greeks")


@pytest.mark.parametrize(
    "rows", [[CALL], [SHARES, "AAPL270115C00100000,1,130,13000,1"]], ids=["alone", "no time value"]
)
async def test_greeks_that_the_prices_do_not_imply_are_null(read, rows):
    assert (await read(*rows)).option_positions[0].delta is None


async def test_an_adjusted_option_nulls_its_underlyings_greeks(read):
    snapshot = await read(SHARES, CALL, "AAPL1270115C00260000,1,12,600,500")
    assert snapshot.summary.greeks["AAPL"].delta is None


async def test_what_if_reprices_an_option_whose_underlying_is_held(read):
    result = what_if(await read(SHARES, CALL), price_change_pct=-10)
    assert -2300 < result.pl < -2300 + 1200


@pytest.mark.parametrize(
    ("row", "code"),
    [
        ("91282CZZ7,10000,98.5,9850,9700", "bond_moved"),
        ("TARGET DATE 2050 TRUST,100,98.5,9850,9700", "moved_as_stock"),
        ("STABLE VALUE POOL,,,9850,", "not_repriced"),
    ],
)
async def test_what_if_names_each_row_that_is_no_stock(read, row, code):
    warnings = warnings_of(what_if(await read(SHARES, row), price_change_pct=-10))
    assert row.split(",")[0] in warnings[code]


async def test_what_if_names_an_option_with_an_adjusted_root(read):
    warnings = warnings_of(what_if(await read(SHARES, "XOM1270115C00100000,1,12,600,500"), price_change_pct=-10))
    assert "XOM 2027-01-15 100 call may not be for 100 shares" in warnings["not_repriced"]


async def test_a_row_with_only_a_value_changes_the_holdings_when_it_changes(read):
    before = await read("STABLE VALUE POOL,,,9850,")
    after = await read("STABLE VALUE POOL,,,19850,")
    assert holdings_digest(before, None) != holdings_digest(after, None)


async def test_the_days_to_expiration_count_from_today(read):
    snapshot = await read("AAPL260529C00230000,1,4,400,300", days_old=30)
    assert alerts._days_to_expiration(snapshot, snapshot.positions) == 3


async def test_a_recording_opens_a_bond_at_its_value(read):
    [opened] = rewind.recording(await read("91282CZZ7,10000,98.5,9850,9700"), [])
    [bond] = opened.content.stock_positions
    assert (bond.quantity * bond.current_price, bond.quantity * bond.avg_price) == (9850, 9700)


async def test_market_data_needs_a_broker(path, clock):
    backend = file_backend(path, clock)
    chain = backend.chain(ChainRequest("SPY", None, 5))
    for call in (backend.quotes(["SPY"]), chain, backend.pulse(), backend.prices_at("SPY", [])):
        failure = await failure_of(call)
        assert failure.code == "unsupported"
        assert "FOLIOCAST_PRICES" in str(failure)


async def test_an_unchanged_file_is_parsed_once(path, clock, monkeypatch):
    parsed = []
    parse = watching.read_export
    monkeypatch.setattr(watching, "read_export", lambda *arguments: parsed.append(1) or parse(*arguments))
    backend = file_backend(save(path, SHARES), clock)
    await asyncio.gather(*(backend.holdings() for _ in range(5)))
    assert len(parsed) == 1


def by_rename(path, row):
    save(path.with_name("download"), row).replace(path)


def by_a_copy_with_the_same_time(path, row):
    before = path.stat()
    os.utime(save(path, row), ns=(before.st_atime_ns, before.st_mtime_ns))


def by_a_link(path, row):
    path.with_name("link").symlink_to(save(path.with_name("newer.csv"), row))
    path.with_name("link").replace(path)


def behind_the_link(path, row):
    save(path.resolve(), row)


@pytest.mark.parametrize("replace", [by_rename, by_a_copy_with_the_same_time, by_a_link, behind_the_link])
async def test_a_new_file_is_announced_and_read(path, replace):
    path.symlink_to(save(path.with_name("first.csv"), "KO,1,60,60,50"))
    backend = file_backend(path, time.time)
    await backend.holdings()
    updates = backend.updates()
    await anext(updates)
    replace(path, "KO,1,70,70,50")
    await asyncio.wait_for(anext(updates), 20)
    await updates.aclose()
    assert values(await snapshot_at(backend, time.time)) == [70]


async def test_a_file_that_grows_while_it_is_read_is_read_again(path, clock, monkeypatch):
    parse = watching.read_export

    def parse_and_grow(*arguments):
        export = parse(*arguments)
        if len(export.holdings) == 1:
            save(path, SHARES, "KO,1,60,60,50")
        return export

    monkeypatch.setattr(watching, "read_export", parse_and_grow)
    assert values(await snapshot_at(file_backend(save(path, SHARES), clock), clock)) == [23_000, 60]


async def test_a_file_that_never_stops_changing_is_an_error(path, clock, monkeypatch):
    async def grow_instead(seconds):
        path.write_text(f"{path.read_text()}{SHARES}\n")

    backend = file_backend(save(path, SHARES), clock)
    monkeypatch.setattr(watching, "LONGEST_WAIT", 0.05)
    monkeypatch.setattr(watching.asyncio, "sleep", grow_instead)
    assert "still being written" in str(await failure_of(backend.holdings()))


@pytest.mark.parametrize("text", [None, "", "Dear customer,\n", HEADER + "\n"])
async def test_a_broken_file_is_an_error_until_it_is_mended(path, clock, text):
    backend = file_backend(save(path, SHARES), clock)
    await backend.holdings()
    path.unlink()
    if text is not None:
        path.write_text(text)
    assert path.name in str(await failure_of(backend.holdings()))
    save(path, "KO,1,60,60,50")
    assert values(await snapshot_at(backend, clock)) == [60]
