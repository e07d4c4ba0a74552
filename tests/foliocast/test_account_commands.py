"""The account commands, with no stack running."""

import asyncio
import contextlib
import json
import time
from decimal import Decimal

import click
import httpx
import pytest

from backends.platform import PREFIX
from foliocast.commands import account, transfer
from foliocast.commands.split import split
from foliocast.home import default_account
from foliocast.settings import read_settings
from paper_backend import accounts, database
from paper_backend.app import PaperRoutes
from paper_backend.simulated import SimulatedPrices
from schemas.errors import CommandFailed, Misconfigured
from schemas.instruments import Instrument
from schemas.rules.holdings import Holding
from tests.harness.alpaca import AlpacaStandIn
from tests.harness.resting import coming_low, place_limit

SHORT_KO = accounts.InitialState(
    Decimal(100_000), Decimal(99_000), Decimal(99_000), [Holding(Instrument("KO"), Decimal(-10), Decimal(-1000))]
)


@pytest.fixture
def settings(tmp_path):
    return read_settings({"FOLIOCAST_HOME": str(tmp_path)})


@pytest.fixture
def db(settings):
    with contextlib.closing(database.connect(settings.paper_path)) as db:
        yield db


@pytest.fixture
def low(db):
    """paper-001 placed an order for it an hour ago, and no backend has run since."""
    then = time.time() - 3600
    low = coming_low(then, 2)
    accounts.open_account(db, "token", "simulated", then)

    async def place():
        app = PaperRoutes(db, SimulatedPrices(lambda: then), lambda: then, lambda: None).app()
        options = {"base_url": f"http://paper{PREFIX}", "headers": {"Authorization": "Bearer token"}}
        async with httpx.AsyncClient(transport=httpx.ASGITransport(app), **options) as http:
            assert (await place_limit(http, low.symbol, low.ask))["status"] == "working"
            await place_limit(http, "SPY", 1)

    asyncio.run(place())
    return low


@pytest.mark.parametrize("cash", ["0.00", "25000.50"])
def test_a_new_account_has_the_cash_that_was_asked_for(settings, db, capsys, cash):
    account.new(settings, Decimal(cash), as_json=True)
    printed = json.loads(capsys.readouterr().out)
    opened = accounts.find_by_token(db, printed["token"])
    assert opened.account_id == printed["account_id"]
    assert {opened.balance, opened.starting_balance, opened.opening_equity} == {Decimal(cash)}


def test_the_list_shows_what_filled_while_nothing_ran_and_what_is_still_working(settings, low, capsys):
    account.show_all(settings)
    row = capsys.readouterr().out.splitlines()[-1].split()
    assert row == ["paper-001", "simulated", f"{100_000 - low.ask:,}", "1", "1"]


@pytest.mark.parametrize(("command", "change"), [(transfer.deposit, 5), (transfer.withdraw, -5)])
def test_what_filled_while_nothing_ran_comes_before_a_transfer(settings, low, capsys, command, change):
    command(settings, "paper-001", Decimal(5))
    assert f"is now {100_000 - low.ask + change:,}" in capsys.readouterr().out


def test_a_withdrawal_values_a_short_stock_in_the_account_s_own_market(settings, db, monkeypatch, clock):
    monkeypatch.setattr(time, "time", clock)
    accounts.open_account(db, "token", "simulated", clock(), start=SHORT_KO)
    db.execute("UPDATE accounts SET market = 1")
    mark = SimulatedPrices(clock, 1).price_at(Instrument("KO"), clock()).mark
    with pytest.raises(CommandFailed, match=f"At most {100_000 - 15 * mark:,.2f}"):
        transfer.withdraw(settings, "paper-001", Decimal(100_000))


def test_an_account_on_real_prices_needs_no_broker_until_it_withdraws_with_a_short_stock(settings, db):
    accounts.open_account(db, "short", "real", 0, start=SHORT_KO)
    accounts.open_account(db, "flat", "real", 0)
    transfer.deposit(settings, "paper-001", Decimal(1))
    transfer.withdraw(settings, "paper-002", Decimal(1))
    with pytest.raises(Misconfigured, match="Set FOLIOCAST_PRICES"):
        transfer.withdraw(settings, "paper-001", Decimal(1))
    with pytest.raises(Misconfigured, match=r"needs real prices\. ALPACA_API_KEY"):
        transfer.withdraw(settings.with_variables({"FOLIOCAST_PRICES": "alpaca"}), "paper-001", Decimal(1))


async def test_a_withdrawal_takes_a_short_stock_s_price_from_the_broker_or_is_refused(settings, db, tmp_path):
    short_at_500 = SHORT_KO._replace(holdings=[Holding(Instrument("KO"), Decimal(-10), Decimal(-5000))])
    accounts.open_account(db, "short", "real", 0, start=short_at_500)
    accounts.open_account(db, "short at 100", "real", 0, start=SHORT_KO)
    async with AlpacaStandIn(tmp_path).running() as broker:
        settings = settings.with_variables(broker.variables | {"FOLIOCAST_PRICES": "alpaca"})
        with pytest.raises(CommandFailed, match="looks like a 1:5 split"):
            await asyncio.to_thread(transfer.withdraw, settings, "paper-002", Decimal(1))
        with pytest.raises(CommandFailed, match=r"At most 92,200\.00"):
            await asyncio.to_thread(transfer.withdraw, settings, "paper-001", Decimal(100_000))
        with broker.answering("", {}, 500), pytest.raises(CommandFailed, match="needs real prices"):
            await asyncio.to_thread(transfer.withdraw, settings, "paper-001", Decimal(1))


def test_the_question_before_a_reset_names_the_opening_cash_and_the_orders(settings, monkeypatch):
    account.new(settings, Decimal("25000.00"))
    transfer.deposit(settings, "paper-001", Decimal(500))
    questions = []
    monkeypatch.setattr(click, "confirm", lambda question, abort: questions.append(question))
    account.reset(settings, None, ask=True)
    assert "orders" in questions[0]
    assert "25,000.00" in questions[0]


@pytest.mark.parametrize("loses_token_file", [False, True])
def test_a_deleted_default_account_gives_way_to_a_new_one_and_not_to_someone_else_s(settings, db, loses_token_file):
    accounts.open_account(db, "someone else's", "simulated", 0)
    accounts.open_account(db, "ended", "simulated", 0)
    (settings.home / "simulated.token").write_text("ended")
    account.delete(settings, "paper-002", ask=False)
    if loses_token_file:
        (settings.home / "simulated.token").unlink()
    assert accounts.find_by_token(db, default_account.token(settings).token).account_id == "paper-003"
    assert accounts.find_by_token(db, "ended") is None


def test_deleting_another_account_leaves_the_default_alone(settings):
    before = default_account.token(settings)
    account.new(settings)
    account.delete(settings, "paper-002", ask=False)
    assert default_account.token(settings) == before


@pytest.fixture
def short_ko(db):
    """On real prices, since a week ago."""
    accounts.open_account(db, "token", "real", time.time() - 7 * 86_400, start=SHORT_KO)


@pytest.mark.parametrize(("ratio", "after"), [("4:1", "-40 KO at 25"), ("1-for-4", "-2.5 KO at 400")])
def test_a_split_shows_what_it_did(settings, short_ko, capsys, ratio, after):
    split(settings, "paper-001", "ko", ratio, None)
    assert f"After:  {after}" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "error", "cause"),
    [
        (("paper-001", "KO", "4"), Misconfigured, "new shares to old"),
        (("paper-001", "KO", "4:0"), Misconfigured, "new shares to old"),
        (("paper-009", "KO", "4:1"), Misconfigured, "no paper account"),
        (("paper-001", "PEP", "4:1"), CommandFailed, "no position or order in PEP"),
        (("paper-001", "KO", "1:1"), CommandFailed, "No split of KO is suspected"),
        (("paper-002", "KO", "4:1"), CommandFailed, "simulated prices"),
    ],
)
def test_a_split_that_cannot_be_applied_names_the_cause(settings, db, short_ko, arguments, error, cause):
    accounts.open_account(db, "other", "simulated", time.time(), start=SHORT_KO)
    with pytest.raises(error, match=cause):
        split(settings, *arguments, None)
