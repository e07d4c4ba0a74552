"""What `account new --from` and `account reset` need to make a paper copy of a positions export."""

import asyncio
import sqlite3
import time
from collections.abc import Sequence
from decimal import Decimal
from pathlib import Path

import click

from backends.holdings_file.reading import read_export
from backends.http import HttpPool
from foliocast.bootstrap import wiring
from foliocast.settings import Settings
from paper_backend import accounts
from paper_backend.copies.opening import Opening, opening_of
from paper_backend.copies.original import check_none_has_split, listed, original_of
from paper_backend.errors import RequestRefused
from paper_backend.real_prices import RealPrices
from paper_backend.repository.accounts import AccountRow, PriceKind
from paper_backend.repository.copies import Original
from paper_backend.repository.splits import SplitRepository
from paper_backend.simulated import SimulatedPrices
from runtime.variables import Variables
from schemas.errors import CommandFailed, Failure, Misconfigured, printable

_LONGEST_MESSAGE = 4000


def from_file(settings: Settings, path: Path, part: str | None, cash: Decimal | None) -> Opening:
    """`part` picks one account of the file, and `cash` replaces the file's. It writes nothing."""
    part = part or Variables(settings.environ).text("FOLIOCAST_HOLDINGS_ACCOUNT")
    try:
        export = read_export(path, part)
        original, remarks = original_of(export, cash)
        if part is None and len(export.accounts) > 1:
            names = listed(export.accounts)
            remarks.insert(0, f"The file's accounts ({names}) are copied as one. --holdings-account picks one of them.")
        return asyncio.run(_opening(settings, original, accounts.kind_of(settings.prices), remarks))
    except (Failure, RequestRefused) as error:
        raise CommandFailed(f"No account was opened. {printable(str(error), _LONGEST_MESSAGE)}") from None


def for_reset(settings: Settings, db: sqlite3.Connection, account: AccountRow, original: Original) -> Opening:
    """The same holdings and cash again, as of now. It writes nothing."""
    if account.prices == "real" and accounts.kind_of(settings.prices) == "simulated":
        raise Misconfigured(
            f"Nothing was reset. {account.account_id} is a copy on real prices, and its holdings need new ones. "
            "Set FOLIOCAST_PRICES to its broker."
        )
    try:
        check_none_has_split(original, SplitRepository(db).by_symbol(account.account_id))
        return asyncio.run(_opening(settings, original, account.prices))
    except (Failure, RequestRefused) as error:
        raise CommandFailed(f"Nothing was reset. {printable(str(error), _LONGEST_MESSAGE)}") from None


def describe(start: accounts.InitialState) -> str:
    count = len(start.holdings)
    noun = "position" if count == 1 else "positions"
    return f"{count:,} {noun} and {start.balance:,} in cash, worth {start.equity:,} in all"


def print_remarks(opening: Opening) -> None:
    for remark in opening.remarks:
        click.echo(printable(remark, _LONGEST_MESSAGE), err=True)


async def _opening(settings: Settings, original: Original, prices: PriceKind, remarks: Sequence[str] = ()) -> Opening:
    if prices == "simulated":
        return await opening_of(original, SimulatedPrices(time.time), time.time, remarks)
    login = settings.price_login()
    assert login is not None
    pool = HttpPool()
    try:
        source = RealPrices(wiring.price_feed(login, pool, time.time), time.time)
        return await opening_of(original, source, time.time, remarks)
    finally:
        await pool.close()
