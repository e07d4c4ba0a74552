"""From format 1 to format 2. That the accounts read the same afterwards is in `test_stored_formats.py`."""

import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import datetime
from decimal import Decimal
from threading import Barrier

import pytest

from backends.platform import PlatformBackend
from paper_backend import accounts, database
from paper_backend.ledger import Ledger
from paper_backend.order_book import OrderBook
from paper_backend.repository.day_totals import DayTotalRepository
from paper_backend.simulated import SimulatedPrices
from schemas.errors import Misconfigured
from schemas.instruments import Instrument
from tests.harness.adapters import snapshot_of
from tests.harness.agent import exact
from tests.harness.platform import ACCOUNT, TOKEN, Platform
from tests.harness.processes import ROOT

FORMAT_1 = ROOT / "tests" / "fixtures" / "format-1"
NOON = 1_779_811_200
"""Of 2026-05-26, in New York."""
DAY = 86_400


@pytest.fixture
def path(tmp_path):
    return shutil.copyfile(FORMAT_1 / "paper.db", tmp_path / "paper.db")


def add_trades(path, *trades):
    """Each is (id, side, quantity, price, status, time), in the stock PEP."""
    with closing(sqlite3.connect(path)) as db, db:
        for number, (trade_id, side, quantity, price, status, at) in enumerate(trades, start=100):
            executed = (at * 1_000_000, number) if status == "executed" else (None, None)
            row = (ACCOUNT, trade_id, side, str(quantity), str(price), status, at * 1_000_000, *executed)
            db.execute("INSERT INTO trades VALUES (?, ?, 'PEP', '', '', '', ?, ?, ?, ?, ?, ?, ?, NULL)", row)


def dump(path):
    with closing(sqlite3.connect(path)) as db:
        return db.execute("PRAGMA user_version").fetchone(), list(db.iterdump())


def layout(db):
    """Each table's columns, and each index."""
    names = db.execute("SELECT type, name FROM sqlite_master").fetchall()
    return {name: db.execute(f"PRAGMA {kind}_xinfo({name})").fetchall() for kind, name in names}


def test_a_migrated_file_has_the_tables_of_a_new_one(path, tmp_path):
    with closing(database.connect(path)) as migrated, closing(database.connect(tmp_path / "new.db")) as new:
        assert layout(migrated) == layout(new)
        assert migrated.execute("PRAGMA foreign_key_check").fetchall() == []


def test_realized_profit_and_each_day_s_totals_are_worked_out(path):
    add_trades(
        path,
        ("a", "buy", 10, 100, "executed", NOON - DAY),
        ("b", "buy", 10, 120, "executed", NOON),
        ("c", "sell", 5, 130, "executed", NOON),
    )
    with closing(database.connect(path)) as db:
        ledger = Ledger(db, ACCOUNT)
        assert [fill.realized_pl for fill in ledger.fills(limit=3)] == [100, None, None]
        today = ledger.traded_since(NOON - DAY / 2)[Instrument("PEP")]
        assert (today.change, today.cash_flow) == (5, Decimal(-550))


@pytest.mark.parametrize("status", ["cancelled", "expired"])
def test_a_plan_that_ended_stays_ended(path, status):
    add_trades(path, ("a", "buy", 1, 100, status, NOON + DAY))
    with closing(database.connect(path)) as db:
        assert OrderBook(Ledger(db, ACCOUNT)).find("a").status == status


async def test_an_account_keeps_the_first_release_s_prices_until_it_is_reset(path, clock, pool):
    released = exact((FORMAT_1 / "snapshot.json").read_text())
    clock.now = datetime.fromisoformat(released["account"]["as_of"]).timestamp()
    released_ko = released["stock_positions"][0]["current_price"]
    latest_ko = SimulatedPrices(clock).price_at(Instrument("KO"), clock()).mark
    assert latest_ko != released_ko

    path.rename(path.with_name("platform.db"))
    async with Platform(path.parent, clock).running() as paper:
        backend = PlatformBackend(pool, paper.url, TOKEN)

        async def quoted_and_held_ko():
            quotes = await backend.quotes(["KO"])
            return quotes["KO"].last, (await backend.holdings()).stocks[0].current_price

        assert (await snapshot_of(backend))["summary"]["equity"] == released["summary"]["equity"]
        assert await quoted_and_held_ko() == (released_ko, released_ko)
        accounts.reset(paper.db, ACCOUNT, clock())
        paper.fill(symbol="KO")
        assert await quoted_and_held_ko() == (latest_ko, latest_ko)
    paper.db.close()


def test_a_migration_that_fails_near_its_end_leaves_format_1_as_it_was(path, monkeypatch):
    def fail(*arguments):
        raise sqlite3.OperationalError("database or disk is full")

    before = dump(path)
    monkeypatch.setattr(DayTotalRepository, "add", fail)
    with pytest.raises(Misconfigured, match="disk is full"):
        database.connect(path)
    assert dump(path) == before


def test_of_several_processes_that_open_it_at_once_one_migrates(path):
    start = Barrier(4)

    def count_fills(_):
        start.wait()
        with closing(database.connect(path)) as db:
            return len(Ledger(db, ACCOUNT).fills())

    with closing(sqlite3.connect(path)) as db:
        [executed] = db.execute("SELECT count(*) FROM trades WHERE status = 'executed'").fetchone()
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(count_fills, range(4))) == [executed] * 4
