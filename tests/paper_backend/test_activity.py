"""`ledger_id`, `books_id`, and the pages of fills and movements."""

import shutil
import sqlite3
from contextlib import asynccontextmanager, closing
from decimal import Decimal as D

import pytest

from backends.platform import PlatformBackend
from backends.protocol import ActivityBackend, PastPrices
from paper_backend import accounts, transfers
from paper_backend.past import activity
from tests.harness.paper import trade, whole_activity
from tests.harness.platform import ACCOUNT, TOKEN, Platform
from tests.harness.processes import ROOT


@pytest.fixture
def served(pool, clock):
    @asynccontextmanager
    async def served(folder):
        async with Platform(folder, clock).running() as paper:
            paper.client = PlatformBackend(pool, paper.url, TOKEN, clock=clock)
            yield paper
        paper.db.close()

    return served


async def ids(paper):
    await paper.client.identify()
    return paper.client.server.ledger_id, paper.client.server.books_id


def back_up(paper, folder):
    folder.mkdir()
    with closing(sqlite3.connect(folder / "platform.db")) as copy:
        paper.db.backup(copy)
    return folder


async def test_a_platform_backend_tells_the_past(paper):
    assert isinstance(paper.client, ActivityBackend)
    assert isinstance(paper.client, PastPrices)


async def test_the_ids_outlast_trades_deposits_and_a_move(paper, served, tmp_path, clock):
    first = await ids(paper)
    assert all(first)
    await trade(paper)
    transfers.deposit(paper.ledger(), D(5), clock())
    async with served(back_up(paper, tmp_path / "moved")) as moved:
        assert await ids(moved) == first


async def test_another_database_has_another_ledger_id(paper, served, tmp_path):
    async with served(tmp_path / "other") as other:
        assert (await ids(other))[0] != (await ids(paper))[0]


async def test_a_reset_changes_only_the_books_id(paper, clock):
    ledger_id, books_id = await ids(paper)
    accounts.reset(paper.db, ACCOUNT, clock())
    assert (await ids(paper))[0] == ledger_id
    assert (await ids(paper))[1] != books_id


async def test_fills_are_the_history_s_trades_with_what_they_realized(paper):
    paper.fill("buy", 10, price=100)
    paper.fill("sell", 4, price=110)
    page = await paper.client.activity(None)
    assert [fill.trade for fill in page.fills] == (await paper.client.history()).trades[::-1]
    assert [fill.realized_pl for fill in page.fills] == [None, 40]


async def test_a_fill_whose_cost_was_rounded_says_its_cash(paper):
    paper.fill("buy", "0.333", price="100.01")
    [fill] = (await paper.client.activity(None)).fills
    assert fill.cash == D("-33.30")


async def test_only_deposits_and_withdrawals_are_transferred(paper, clock):
    for kind, amount in [("deposit", 50), ("dividend", 3), ("withdrawal", -20), ("fee", -1)]:
        transfers.move_cash(paper.ledger(), kind, D(amount), clock())
    page = await paper.client.activity(None)
    assert [(each.cash, each.transferred) for each in page.movements] == [(50, 50), (3, 0), (-20, -20), (-1, 0)]
    assert page.opened_at.timestamp() == clock()


async def test_pages_follow_the_ledger_s_order_though_the_clock_goes_back(paper, clock, monkeypatch):
    monkeypatch.setattr(activity, "PAGE_SIZE", 1)
    kinds = ["deposit", "fill", "fill", "deposit", "deposit", "fill"]
    paper.open_account("other", "other-token")
    for kind in kinds:
        clock.now -= 1
        paper.fill(account_id="other")
        if kind == "fill":
            paper.fill()
        else:
            transfers.deposit(paper.ledger(), D(1), clock())
    pages = await whole_activity(paper.client)
    assert ["fill" if page.fills else "deposit" for page in pages] == kinds


async def test_the_last_cursor_leads_to_what_happens_later(paper):
    paper.fill(quantity=1)
    cursor = (await paper.client.activity(None)).cursor
    assert not (await paper.client.activity(cursor)).fills
    paper.fill(quantity=2)
    page = await paper.client.activity(cursor)
    assert ([fill.trade.quantity for fill in page.fills], page.starts_over) == ([2], False)


async def test_after_a_reset_it_starts_over(paper, clock):
    cursor = (await paper.client.activity(None)).cursor
    accounts.reset(paper.db, ACCOUNT, clock())
    assert (await paper.client.activity(cursor)).starts_over


@pytest.mark.parametrize("lost", ["fill", "deposit"])
@pytest.mark.parametrize("goes_on", [False, True])
async def test_an_older_copy_starts_over(paper, served, tmp_path, clock, lost, goes_on):
    def enter(platform, amount):
        if lost == "fill":
            platform.fill(quantity=amount)
        else:
            transfers.deposit(platform.ledger(), D(amount), clock())

    paper.fill(quantity=7)
    early = (await paper.client.activity(None)).cursor
    folder = back_up(paper, tmp_path / "backup")
    enter(paper, 1)
    late = (await paper.client.activity(None)).cursor
    async with served(folder) as restored:
        if goes_on:
            enter(restored, 2)
        page = await restored.client.activity(late)
        assert (page.starts_over, page.fills[0].trade.quantity) == (True, 7)
        assert not (await restored.client.activity(early)).starts_over


@pytest.mark.parametrize("cursor", ["history", "1-0-0-abc", "9" * 40 + "-0-0-a"])
async def test_a_cursor_that_it_never_gave_starts_over(paper, cursor):
    assert (await paper.client.activity(cursor)).starts_over


@pytest.mark.parametrize("stored", ["format-1", "format-2"])
async def test_a_stored_account_has_all_its_activity(served, tmp_path, stored):
    shutil.copyfile(ROOT / "tests" / "fixtures" / stored / "paper.db", tmp_path / "platform.db")
    async with served(tmp_path) as paper:
        [page] = await whole_activity(paper.client)
        assert [fill.trade for fill in page.fills] == (await paper.client.history()).trades[::-1]
        assert sum(each.cash for each in page.movements) == paper.ledger().account().starting_balance - 100_000
