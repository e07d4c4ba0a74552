"""`foliocast account`: the paper accounts in `FOLIOCAST_HOME`, and their tokens."""

import time
from pathlib import Path

import click
from rich.console import Console

from foliocast.home import default_account, token_files
from foliocast.home.databases import paper_database
from foliocast.home.files import locked
from foliocast.settings import Settings
from foliocast.stack.folder import StackFolder
from foliocast.terminal import json_lines, tables
from paper_backend import accounts
from paper_backend.repository.accounts import AccountRepository, AccountRow, ListedAccount
from paper_backend.repository.defaults import DefaultRepository
from schemas import wire
from schemas.errors import CommandFailed, Misconfigured, printable

FOLLOW_TIMEOUT = 30.0
"""How long a command waits for a running stack's worker to take a new token."""


def new(settings: Settings) -> None:
    token = accounts.new_token()
    with locked(settings.home), paper_database(settings.database) as db:
        account_id = accounts.open_account(db, token, accounts.kind_of(settings.prices), time.time())
        DefaultRepository(db).note_handed_out(account_id)
    print(f"Opened {account_id} with {accounts.OPENING_BALANCE:,}. Its token is shown only this once:")
    print(f"TRADING_TOKEN={token}")


def show_all(settings: Settings) -> None:
    listed = _list_accounts(settings)
    if not listed:
        Console().print("There is no paper account yet. `foliocast account new` opens one.")
        return
    defaults = default_account.by_source(settings)
    rows = []
    for account, position_count in listed:
        sources = sorted(source for source, account_id in defaults.items() if account_id == account.account_id)
        cash = tables.money(account.balance)
        rows.append([account.account_id, account.prices, cash, str(position_count), printable(", ".join(sources))])
    Console().print(tables.table(["Account", "Prices", "Cash", "Positions", "Default for"], rows, left=2))


def use(settings: Settings, account_id: str) -> None:
    account = _named_account(settings, account_id)
    if account.prices != accounts.kind_of(settings.prices):
        raise Misconfigured(
            f"{account_id} was opened with {account.prices} prices, and FOLIOCAST_PRICES is {settings.prices}. "
            "Each price source has its own default account, so set that variable to the one you mean."
        )
    default_account.use(settings, account_id)
    print(f"A gateway with no settings now trades on {account_id}, at {settings.prices} prices. No token was ended.")
    if settings.token or not settings.embedded_paper:
        click.echo("This shell's settings name a token or a backend, and so go on selecting that.", err=True)
    _wait_for_stacks(settings.home)


def rotate(settings: Settings, account_id: str, *, as_json: bool) -> None:
    _named_account(settings, account_id)
    token = default_account.rotate(settings, account_id)
    if as_json:
        json_lines.print_line(wire.encode({"account_id": account_id, "token": token}))
    else:
        print(f"The old tokens of {account_id} have ended. Its new one is shown only this once:")
        print(f"TRADING_TOKEN={token}", flush=True)
    _wait_for_stacks(settings.home)


def reset(settings: Settings, account_id: str | None, *, ask: bool) -> None:
    account = _account_to_reset(settings, account_id)
    if ask:
        click.confirm(
            f"Erase the positions and history of {account.account_id}, "
            f"and set its cash to {account.starting_balance:,}?",
            abort=True,
        )
    with paper_database(settings.database) as db:
        accounts.reset(db, account.account_id, time.time())
    print(f"Reset {account.account_id}. Its token is unchanged.")


def _wait_for_stacks(home: Path) -> None:
    deadline = time.monotonic() + FOLLOW_TIMEOUT
    for folder in StackFolder.all_in(home):
        while _is_behind_its_token_file(folder):
            if time.monotonic() > deadline:
                click.echo(f"A running stack's worker does not have the new token yet. See {folder.log}.", err=True)
                return
            time.sleep(0.05)


def _is_behind_its_token_file(folder: StackFolder) -> bool:
    state = folder.state()
    if state.token_file is None or not folder.running.held_elsewhere():
        return False
    token = token_files.read_if_usable(Path(state.token_file))
    return token is not None and token != state.variables["TRADING_TOKEN"]


def _named_account(settings: Settings, account_id: str) -> AccountRow:
    known = {listed.account.account_id: listed.account for listed in _list_accounts(settings)}
    if account_id not in known:
        listing = ", ".join(known) or "none"
        raise Misconfigured(f"There is no paper account {printable(account_id)!r}. This home has: {listing}.")
    return known[account_id]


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
    with paper_database(settings.database) as db:
        return AccountRepository(db).list_all()
