"""`foliocast account`: opening, listing and resetting paper accounts."""

import contextlib
import time

import click
from rich.console import Console

from foliocast.settings import Settings
from foliocast.terminal import tables
from paper_backend import accounts, database
from paper_backend.repository.accounts import AccountRepository, AccountRow, ListedAccount
from schemas.errors import CommandFailed, Misconfigured, printable


def new(settings: Settings) -> None:
    token = accounts.new_token()
    with contextlib.closing(database.connect(settings.database)) as db:
        account_id = accounts.open_account(db, token, accounts.kind_of(settings.prices), time.time())
    print(f"Opened {account_id} with {accounts.OPENING_BALANCE:,}. Its token is shown only this once:")
    print(f"TRADING_TOKEN={token}")


def show_all(settings: Settings) -> None:
    rows = [
        [account.account_id, account.prices, tables.money(account.balance), str(position_count)]
        for account, position_count in _list_accounts(settings)
    ]
    if rows:
        Console().print(tables.table(["Account", "Prices", "Cash", "Positions"], rows, left=2))
    else:
        Console().print("There is no paper account yet. `foliocast account new` opens one.")


def reset(settings: Settings, account_id: str | None, *, ask: bool) -> None:
    account = _account_to_reset(settings, account_id)
    if ask:
        click.confirm(
            f"Erase the positions and history of {account.account_id}, "
            f"and set its cash to {account.starting_balance:,}?",
            abort=True,
        )
    with contextlib.closing(database.connect(settings.database)) as db:
        accounts.reset(db, account.account_id, time.time())
    print(f"Reset {account.account_id}. Its token is unchanged.")


def _account_to_reset(settings: Settings, account_id: str | None) -> AccountRow:
    """The named account. It need not be named if it is the only one."""
    known = {listed.account.account_id: listed.account for listed in _list_accounts(settings)}
    if not known:
        raise CommandFailed("There is no paper account to reset.")
    if account_id is None and len(known) == 1:
        [account_id] = known
    if account_id is None or account_id not in known:
        wrong = f"There is no paper account {printable(account_id)!r}. " if account_id else ""
        raise Misconfigured(f"{wrong}Name the ACCOUNT to reset: {', '.join(known)}.")
    return known[account_id]


def _list_accounts(settings: Settings) -> list[ListedAccount]:
    # Connecting would create the database, and a look at the accounts should leave nothing behind.
    if not settings.database.exists():
        return []
    with contextlib.closing(database.connect(settings.database)) as db:
        return AccountRepository(db).list_all()
