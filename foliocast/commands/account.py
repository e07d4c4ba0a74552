"""`foliocast account`."""

import contextlib
import sqlite3
import time
from decimal import Decimal

import click
from rich.console import Console

from foliocast.settings import Settings
from foliocast.terminal import tables
from paper_backend import accounts, database
from schemas.errors import CommandFailed, Misconfigured, printable


def new(settings: Settings) -> None:
    token = accounts.new_token()
    with contextlib.closing(database.connect(settings.database)) as db:
        account_id = accounts.open_account(db, token, accounts.kind_of(settings.prices), time.time())
    print(f"Opened {account_id} with {accounts.OPENING_BALANCE:,}. Its token is shown only this once:")
    print(f"TRADING_TOKEN={token}")


def show_all(settings: Settings) -> None:
    rows = [
        [row["account_id"], row["prices"], tables.money(Decimal(row["balance"])), str(row["positions"])]
        for row in _listing(settings)
    ]
    empty = "There is no paper account yet. `foliocast account new` opens one."
    Console().print(tables.table(["Account", "Prices", "Cash", "Positions"], rows, left=2) if rows else empty)


def reset(settings: Settings, account_id: str | None, *, ask: bool) -> None:
    rows = {row["account_id"]: row for row in _listing(settings)}
    if not rows:
        raise CommandFailed("There is no paper account to reset.")
    if account_id is None and len(rows) == 1:
        [account_id] = rows
    if account_id is None or account_id not in rows:
        wrong = f"There is no paper account {printable(account_id)!r}. " if account_id else ""
        raise Misconfigured(f"{wrong}Name the ACCOUNT to reset: {', '.join(rows)}.")
    balance = Decimal(rows[account_id]["starting_balance"])
    if ask:
        click.confirm(f"Erase the positions and history of {account_id}, and set its cash to {balance:,}?", abort=True)
    with contextlib.closing(database.connect(settings.database)) as db:
        accounts.reset(db, account_id, time.time())
    print(f"Reset {account_id}. Its token is unchanged.")


def _listing(settings: Settings) -> list[sqlite3.Row]:
    if not settings.database.exists():
        return []
    with contextlib.closing(database.connect(settings.database)) as db:
        return accounts.listing(db)
