"""`account new --from`, and what the other account commands do with a copy. No stack runs."""

import asyncio
import contextlib
import json
import time
from datetime import date
from decimal import Decimal
from fractions import Fraction

import click
import pytest

from foliocast.commands import account, transfer
from foliocast.settings import read_settings
from paper_backend import database
from paper_backend.ledger import Ledger
from paper_backend.splits.by_hand import apply_by_hand
from schemas.errors import CommandFailed, Misconfigured
from tests.harness.alpaca import AlpacaStandIn
from tests.harness.processes import ROOT

SAMPLES = ROOT / "examples" / "holdings"


@pytest.fixture
def settings(tmp_path):
    return read_settings({"FOLIOCAST_HOME": str(tmp_path / "home")})


@pytest.fixture
def stopped_clock(monkeypatch, clock):
    monkeypatch.setattr(time, "time", clock)


@pytest.fixture
def table(tmp_path):
    def table(*rows):
        path = tmp_path / "holdings.csv"
        path.write_text("\n".join(["symbol,quantity,price", *rows, ""]))
        return path

    return table


def books(settings):
    """The cash, the starting balance and the quantities of the first account."""
    with contextlib.closing(database.connect(settings.paper_path)) as db:
        ledger = Ledger(db, "paper-001")
        quantities = {str(holding.instrument): holding.quantity for holding in ledger.holdings()}
        return ledger.balance(), ledger.account().starting_balance, quantities


@pytest.mark.usefixtures("stopped_clock")
@pytest.mark.parametrize(
    ("name", "cash", "equity"),
    [
        ("schwab", 12_500, 65_000),
        ("fidelity", 3750, 54_850),
        ("vanguard", 1650, 35_000),
        ("etrade", 1250, 18_000),
        ("ibkr", 9100, 30_000),
        ("plain", 1850, 25_000),
    ],
)
def test_a_copy_of_each_sample_is_worth_what_the_file_says(settings, name, cash, equity):
    account.new_copy(settings, SAMPLES / f"{name}.csv")
    assert books(settings)[:2] == (cash, equity)


@pytest.mark.parametrize(
    ("name", "cash", "equity", "symbols"),
    [
        ("schwab_positions.csv", "10479.93", "18942.29", ["BND", "VTI"]),
        ("vanguard_positions_and_transactions.csv", "5530.86", "27366.41", ["VOO", "VT", "VTI", "VWO"]),
    ],
)
def test_a_real_export_is_copied_at_its_prices(settings, reference, capsys, name, cash, equity, symbols):
    account.new_copy(settings, reference / "holdings" / name)
    balance, starting_balance, quantities = books(settings)
    assert (balance, starting_balance, list(quantities)) == (Decimal(cash), Decimal(equity), symbols)
    assert "At the file's values it would be worth" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("row", "remark"),
    [
        ("VT,10,80.50,8050", "VT (line 2) is worth 805.00 at a price of 80.50, and the file says 8,050.00."),
        ("VT,-1.5,80.50,-8050", 'Line 2: the value of "VT" is not its quantity times its price.'),
    ],
    ids=["held", "turned into cash"],
)
def test_a_value_that_is_not_quantity_times_price_is_remarked_once(settings, tmp_path, capsys, row, remark):
    (tmp_path / "holdings.csv").write_text(f"symbol,quantity,price,value\n{row}\n")
    account.new_copy(settings, tmp_path / "holdings.csv", cash=Decimal(10_000))
    remarks = capsys.readouterr().err.splitlines()
    assert [each for each in remarks if "quantity times" in each or "the file says" in each] == [remark]


def test_with_json_the_output_is_one_line_and_the_remarks_go_to_standard_error(settings, table, capsys):
    account.new_copy(settings, table("KO,10,70"), as_json=True)
    output = capsys.readouterr()
    [line] = output.out.splitlines()
    assert list(json.loads(line)) == ["account_id", "token"]
    assert "KO (line 2)" in output.err


@pytest.mark.parametrize("by_variable", [False, True])
def test_one_account_of_a_file_can_be_picked(settings, by_variable):
    if by_variable:
        settings = settings.with_variables({"FOLIOCAST_HOLDINGS_ACCOUNT": "238900156"})
    account.new_copy(settings, SAMPLES / "fidelity.csv", part=None if by_variable else "238900156")
    assert books(settings) == (700, 35_000, {"FXAIX": 100, "VTI": 50})


@pytest.mark.parametrize("rows", [("KO,10,70", "F,many,11"), ()], ids=["an unread row", "no rows"])
def test_a_bad_file_opens_nothing(settings, table, rows):
    with pytest.raises(CommandFailed, match="No account was opened"):
        account.new_copy(settings, table(*rows))
    assert not settings.paper_path.exists()


def test_two_thousand_holdings_are_copied(settings, table):
    symbols = [f"Q{chr(65 + n // 676)}{chr(65 + n // 26 % 26)}{chr(65 + n % 26)}" for n in range(2000)]
    account.new_copy(settings, table(*(f"{symbol},2,12.50" for symbol in symbols)))
    assert books(settings) == (0, 50_000, dict.fromkeys(symbols, 2))


@pytest.mark.usefixtures("stopped_clock")
def test_a_withdrawal_values_a_short_stock_at_its_anchored_price(settings, table):
    account.new_copy(settings, table("KO,-10,500"), cash=Decimal("10000.00"))
    with pytest.raises(CommandFailed, match=r"At most 2,500\.00"):
        transfer.withdraw(settings, "paper-001", Decimal(3000))


def test_a_reset_asks_about_the_copied_holdings_and_needs_no_file(settings, table, monkeypatch):
    path = table("KO,10,70")
    account.new_copy(settings, path, cash=Decimal("50.00"))
    path.unlink()
    transfer.deposit(settings, "paper-001", Decimal(500))
    questions = []
    monkeypatch.setattr(click, "confirm", lambda question, abort: questions.append(question))
    account.reset(settings, None, ask=True)
    assert "go back to the holdings and cash that were copied into it, at the file's prices?" in questions[0]
    assert books(settings) == (50, 750, {"KO": 10})


async def test_with_a_broker_s_prices_a_copy_and_its_reset_need_that_broker(settings, table, tmp_path):
    path = table("KO,10,500", "FXAIX,2,200")
    async with AlpacaStandIn(tmp_path).running() as broker:
        with_broker = settings.with_variables(broker.variables | {"FOLIOCAST_PRICES": "alpaca"})
        with broker.answering("", {}, 500), pytest.raises(CommandFailed, match="No account was opened"):
            await asyncio.to_thread(account.new_copy, with_broker, path)
        await asyncio.to_thread(account.new_copy, with_broker, path)
        with pytest.raises(Misconfigured, match="Set FOLIOCAST_PRICES"):
            await asyncio.to_thread(account.reset, settings, None, ask=False)
        assert books(settings) == (400, 5600, {"KO": 10})
        await asyncio.to_thread(account.reset, with_broker, None, ask=False)
    assert books(settings) == (400, 5600, {"KO": 10})


async def test_a_copy_is_not_reset_to_quantities_from_before_a_split(settings, table, tmp_path):
    async with AlpacaStandIn(tmp_path).running() as broker:
        with_broker = settings.with_variables(broker.variables | {"FOLIOCAST_PRICES": "alpaca"})
        await asyncio.to_thread(account.new_copy, with_broker, table("KO,10,500"))
        with contextlib.closing(database.connect(settings.paper_path)) as db, database.transaction(db):
            apply_by_hand(Ledger(db, "paper-001"), "KO", Fraction(4), date(2026, 1, 5), time.time())
        with pytest.raises(CommandFailed, match=r"Nothing was reset\. .* before a split of KO"):
            await asyncio.to_thread(account.reset, with_broker, None, ask=False)
    assert books(settings)[2] == {"KO": 40}
