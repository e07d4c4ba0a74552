"""`foliocast account`: the paper accounts in `FOLIOCAST_HOME`, and their tokens. `transfer.py` moves their cash."""

import asyncio
import sqlite3
import time
from decimal import Decimal
from pathlib import Path

import click
from rich.console import Console

from foliocast.commands import account_copy
from foliocast.home import default_account, token_files
from foliocast.home.databases import paper_database
from foliocast.home.files import locked
from foliocast.settings import Settings
from foliocast.stack import waiting
from foliocast.stack.client import replace_older_stacks
from foliocast.stack.folder import StackFolder
from foliocast.stack.hold import hold_file
from foliocast.terminal import json_lines, tables
from paper_backend import accounts, transfers
from paper_backend.errors import RequestRefused
from paper_backend.repository.accounts import AccountRepository, AccountRow
from paper_backend.repository.copies import CopyRepository, Original
from paper_backend.repository.defaults import DefaultRepository
from schemas import wire
from schemas.errors import CommandFailed, Misconfigured, printable
from schemas.rules.gate.wording import rules_text


def new(settings: Settings, cash: Decimal | None = None, *, as_json: bool = False) -> None:
    if cash is None:
        cash = accounts.OPENING_BALANCE
    start = accounts.InitialState(balance=cash, starting_balance=cash, equity=cash)
    account_id, token = _open(settings, start, time.time())
    headline = f"Opened {account_id} with {cash:,}. Its token is shown only this once:"
    _print_token(account_id, token, headline, as_json=as_json)


def new_copy(
    settings: Settings, path: Path, *, part: str | None = None, cash: Decimal | None = None, as_json: bool = False
) -> None:
    """Open a copy of a positions export. `part` picks one of its accounts, and `cash` replaces its cash."""
    opening = account_copy.from_file(settings, path, part, cash)
    account_id, token = _open(settings, opening.start, opening.at)
    account_copy.print_remarks(opening)
    headline = f"Opened {account_id} with {account_copy.describe(opening.start)}. Its token is shown only this once:"
    _print_token(account_id, token, headline, as_json=as_json)


def show_all(settings: Settings) -> None:
    if not accounts_by_id(settings):
        Console().print("There is no paper account yet. `foliocast account new` opens one.")
        return
    now = time.time()
    with paper_database(settings.paper_path) as db:
        try:
            transfers.catch_up(db, now)
        except sqlite3.OperationalError as error:
            click.echo(f"What was due while no stack ran cannot be entered ({error}), and is not shown.", err=True)
        listed = AccountRepository(db).list_all()
        order_counts = accounts.count_working_orders(db, "simulated", now)
        order_counts += accounts.count_working_orders(db, "real", now)
    defaults = default_account.by_source(settings)
    rows = []
    for account, position_count in listed:
        sources = sorted(source for source, account_id in defaults.items() if account_id == account.account_id)
        cash = tables.money(account.balance)
        orders = str(order_counts.get(account.account_id, ""))
        default_for = printable(", ".join(sources))
        rows.append([account.account_id, account.prices, cash, str(position_count), orders, default_for])
    titles = ["Account", "Prices", "Cash", "Positions", "Working orders", "Default for"]
    Console().print(tables.table(titles, rows, left=2))


def use(settings: Settings, account_id: str) -> None:
    account = named_account(settings, account_id)
    if account.prices != accounts.kind_of(settings.prices):
        raise Misconfigured(
            f"{account_id} was opened with {account.prices} prices, and FOLIOCAST_PRICES is {settings.prices}. "
            "Each price source has its own default account, so set that variable to the one you mean."
        )
    previous = default_account.by_source(settings).get(settings.prices)
    had_alerts = _default_account_has_alerts(settings)
    default_account.use(settings, account_id)
    print(f"A gateway with no settings now trades on {account_id}, at {settings.prices} prices. No token was ended.")
    if had_alerts and previous not in (None, account_id):
        print(f"Any alerts of {previous} stay armed, but are not checked until a stack serves it again.")
    if previous is not None and previous != account_id:
        _say_if_rules_stay_behind(settings, previous, account_id)
    if settings.token or not settings.names_no_backend:
        click.echo("This shell's settings name a token or a backend, and so go on selecting that.", err=True)
    _wait_until_tokens_are_taken(settings)


def rotate(settings: Settings, account_id: str, *, as_json: bool) -> None:
    named_account(settings, account_id)
    token = default_account.rotate(settings, account_id)
    headline = f"The old tokens of {account_id} have ended. Its new one is shown only this once:"
    _print_token(account_id, token, headline, as_json=as_json)
    _wait_until_tokens_are_taken(settings)


def reset(settings: Settings, account_id: str | None, *, ask: bool) -> None:
    account = _account_to_reset(settings, account_id)
    with paper_database(settings.paper_path) as db:
        original = CopyRepository(db).original(account.account_id)
        if ask:
            click.confirm(_reset_question(db, account, is_copy=original is not None), abort=True)
        try:
            if original is None:
                accounts.reset(db, account.account_id, time.time())
                print(f"Reset {account.account_id}. Its token is unchanged.", flush=True)
            else:
                _reset_copy(settings, db, account, original)
        except RequestRefused as refusal:
            raise CommandFailed(str(refusal)) from None
        wait_until_published(settings, db)


def delete(settings: Settings, account_id: str, *, ask: bool) -> None:
    named_account(settings, account_id)
    if ask:
        question = f"Delete {account_id} for good, with its cash, positions, orders, history and tokens?"
        if account_id in default_account.by_source(settings).values():
            question = f"{account_id} is a default account, so a new one will take its place. {question}"
        click.confirm(question, abort=True)
    try:
        successors = default_account.delete(settings, account_id)
    except RequestRefused as refusal:
        raise CommandFailed(str(refusal)) from None
    print(f"Deleted {account_id}. Its tokens have ended.", flush=True)
    for source, successor in successors.items():
        print(
            f"Opened {successor} with {accounts.OPENING_BALANCE:,} as the default account for {printable(source)} "
            "prices. `foliocast account use ID` chooses another.",
            flush=True,
        )
    with paper_database(settings.paper_path) as db:
        wait_until_published(settings, db)
    _wait_until_tokens_are_taken(settings)


def named_account(settings: Settings, account_id: str) -> AccountRow:
    known = accounts_by_id(settings)
    if account_id not in known:
        listing = ", ".join(known) or "none"
        raise Misconfigured(f"There is no paper account {printable(account_id)!r}. This home has: {listing}.")
    return known[account_id]


def wait_until_published(settings: Settings, db: sqlite3.Connection) -> None:
    for folder in waiting.wait_until_published(settings.home, db):
        click.echo(f"A running stack has not announced this yet, so its reads may lack it. See {folder.log}.", err=True)


def _open(settings: Settings, start: accounts.InitialState, now: float) -> tuple[str, str]:
    """Returns the new account's id and its token."""
    asyncio.run(replace_older_stacks(settings))
    token = accounts.new_token()
    with locked(settings.home), paper_database(settings.paper_path) as db:
        account_id = accounts.open_account(db, token, accounts.kind_of(settings.prices), now, start=start)
        DefaultRepository(db).note_handed_out(account_id)
    return account_id, token


def _reset_question(db: sqlite3.Connection, account: AccountRow, *, is_copy: bool) -> str:
    erase = f"Erase the positions, orders and history of {account.account_id}"
    if not is_copy:
        return f"{erase}, and set its cash to the {accounts.opening_cash(db, account):,} that it opened with?"
    prices = "the file's" if account.prices == "simulated" else "the broker's present"
    return f"{erase}, and go back to the holdings and cash that were copied into it, at {prices} prices?"


def _reset_copy(settings: Settings, db: sqlite3.Connection, account: AccountRow, original: Original) -> None:
    opening = account_copy.for_reset(settings, db, account, original)
    accounts.reset(db, account.account_id, opening.at, opening.start)
    account_copy.print_remarks(opening)
    print(f"Reset {account.account_id} to {account_copy.describe(opening.start)}. Its token is unchanged.", flush=True)


def _default_account_has_alerts(settings: Settings) -> bool:
    """Whether alerts hold the stack that serves it, or did when that stack was stopped."""
    token_file = token_files.path_of(settings.home, settings.prices).resolve()
    for folder in StackFolder.all_in(settings.home):
        served = folder.state().token_file
        if served is not None and Path(served).resolve() == token_file and hold_file(folder).exists():
            return True
    return False


def _say_if_rules_stay_behind(settings: Settings, previous: str, account_id: str) -> None:
    from foliocast.commands.paper_rules import stored_rules  # only now, since it loads SQLAlchemy

    try:
        rules = asyncio.run(stored_rules(settings))
    except CommandFailed as error:
        click.echo(f"Any rules of {previous} do not bind {account_id}. They could not be read: {error}", err=True)
        return
    if previous in rules and account_id not in rules:
        print(f"{account_id} has no rules. Those of {previous} do not bind it: {rules_text(rules[previous])}.")
        print("Only a gateway that has their variables, such as FOLIOCAST_MAX_ORDER, gives it the same.")


def _wait_until_tokens_are_taken(settings: Settings) -> None:
    for folder in waiting.wait_until_tokens_are_taken(settings.home):
        click.echo(f"A running stack's worker does not have the new token yet. See {folder.log}.", err=True)


def _print_token(account_id: str, token: str, headline: str, *, as_json: bool) -> None:
    if as_json:
        json_lines.print_line(wire.encode({"account_id": account_id, "token": token}))
    else:
        print(headline)
        print(f"TRADING_TOKEN={token}", flush=True)


def _account_to_reset(settings: Settings, account_id: str | None) -> AccountRow:
    """The named account. It need not be named if it is the only one."""
    known = accounts_by_id(settings)
    if not known:
        raise CommandFailed("There is no paper account to reset.")
    if account_id is None and len(known) == 1:
        [account_id] = known
    if account_id is None or account_id not in known:
        wrong = f"There is no paper account {printable(account_id)!r}. " if account_id else ""
        raise Misconfigured(f"{wrong}Name the ACCOUNT to reset: {', '.join(known)}.")
    return known[account_id]


def accounts_by_id(settings: Settings) -> dict[str, AccountRow]:
    """Every command but `new` begins here, so this is where the database may first be opened after an upgrade."""
    # Connecting would create the database, and a look at the accounts should leave nothing behind.
    if not settings.paper_path.exists():
        return {}
    asyncio.run(replace_older_stacks(settings))
    with paper_database(settings.paper_path) as db:
        return {listed.account.account_id: listed.account for listed in AccountRepository(db).list_all()}
