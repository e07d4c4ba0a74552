"""The default account of a price source: the paper account that a gateway with no settings trades on.

The source's token file holds a token for it. The database has only hashes, but notes which account is the default, so
a file that is lost can be replaced. An account may have several tokens, so that doing so ends none.

A token is always committed before it is written to a file, so a gateway never reads one that does not work yet.
"""

import sqlite3
import time
from pathlib import Path
from typing import NamedTuple

from foliocast.home import token_files
from foliocast.home.databases import paper_database
from foliocast.home.files import locked, write_private
from foliocast.settings import Settings
from paper_backend import accounts
from paper_backend.repository.accounts import AccountRepository
from paper_backend.repository.defaults import DefaultRepository


class DefaultToken(NamedTuple):
    """The default account's token, and what the user must be told if the account had to be found again."""

    token: str
    notice: str | None = None


def token(settings: Settings) -> DefaultToken:
    """The account is opened on first use, and found again if its token file is missing or from another database."""
    source = settings.prices
    path = token_files.path_of(settings.home, source)
    with locked(settings.home):
        in_file = token_files.read(path)
        with paper_database(settings.paper_path) as db:
            _note_defaults(db, settings.home)
            if in_file and accounts.find_by_token(db, in_file):
                return DefaultToken(in_file)

            candidates = _candidates(db, source)
            if not candidates:
                first_token = in_file or accounts.new_token()
                _open_default(db, settings.home, source, first_token)
                return DefaultToken(first_token)

            # A token that the file has and the database does not may be one that was ended, so it is not revived.
            new_token = _make_default(db, settings.home, source, candidates[0])
            return DefaultToken(new_token, _notice(path, candidates, was_missing=in_file is None))


def use(settings: Settings, account_id: str) -> None:
    """Make the account the default of the settings' price source."""
    with locked(settings.home), paper_database(settings.paper_path) as db:
        _note_defaults(db, settings.home)
        if _selected_by(db, token_files.path_of(settings.home, settings.prices)) != account_id:
            _make_default(db, settings.home, settings.prices, account_id)


def rotate(settings: Settings, account_id: str) -> str:
    """Give any paper account a new token, and end all its others. Where it is a default account, it stays one."""
    new_token = accounts.new_token()
    with locked(settings.home), paper_database(settings.paper_path) as db:
        _note_defaults(db, settings.home)
        # The old tokens end last, so that the account can be reached wherever this is interrupted.
        accounts.add_token(db, account_id, new_token)
        for source, default_id in DefaultRepository(db).by_source().items():
            if default_id == account_id:
                write_private(token_files.path_of(settings.home, source), new_token)
        accounts.keep_only_token(db, account_id, new_token)
    return new_token


def delete(settings: Settings, account_id: str) -> dict[str, str]:
    """Delete any paper account. Where it is a default account, a new one takes its place. Returns those by source.

    Without that, the next start would give the old token to a new account, or choose an account that is someone else's.
    """
    successors = {}
    with locked(settings.home), paper_database(settings.paper_path) as db:
        _note_defaults(db, settings.home)
        defaults = DefaultRepository(db)
        # The account goes last, so that a gateway has a default account wherever this is interrupted.
        for source, default_id in defaults.by_source().items():
            if default_id == account_id:
                successors[source] = _open_default(db, settings.home, source, accounts.new_token())
        accounts.delete(db, account_id, time.time())
    return successors


def by_source(settings: Settings) -> dict[str, str]:
    """The default account of each price source that has one. Unlike `token`, this chooses and changes nothing."""
    with paper_database(settings.paper_path) as db:
        defaults = DefaultRepository(db).by_source()
        for source, path in token_files.all_in(settings.home).items():
            account_id = _selected_by(db, path)
            if account_id is not None:
                defaults[source] = account_id
    return defaults


def _note_defaults(db: sqlite3.Connection, home: Path) -> None:
    """Bring the database's notes in line with the token files. Earlier releases made no notes."""
    defaults = DefaultRepository(db)
    noted = defaults.by_source()
    for source, path in token_files.all_in(home).items():
        account_id = _selected_by(db, path)
        if account_id is not None and account_id != noted.get(source):
            defaults.set(source, account_id)


def _selected_by(db: sqlite3.Connection, path: Path) -> str | None:
    in_file = token_files.read_if_usable(path)
    if in_file is None:
        return None
    account = accounts.find_by_token(db, in_file)
    return None if account is None else account.account_id


def _candidates(db: sqlite3.Connection, source: str) -> list[str]:
    """The accounts that may have been the source's default, the likeliest first."""
    defaults = DefaultRepository(db)
    noted = defaults.by_source()
    if source in noted:
        return [noted[source]]
    unclaimed = defaults.unclaimed(accounts.kind_of(source))
    # An account that holds something is the one that its owner would miss. Otherwise the oldest comes first.
    holders = {listed.account.account_id for listed in AccountRepository(db).list_all() if listed.position_count}
    return sorted(unclaimed, key=lambda account_id: account_id not in holders)


def _open_default(db: sqlite3.Connection, home: Path, source: str, first_token: str) -> str:
    """Returns the id of the new account."""
    account_id = accounts.open_account(db, first_token, accounts.kind_of(source), time.time())
    DefaultRepository(db).set(source, account_id)
    write_private(token_files.path_of(home, source), first_token)
    return account_id


def _make_default(db: sqlite3.Connection, home: Path, source: str, account_id: str) -> str:
    """Returns the token that was added to the account and written to the source's file."""
    new_token = accounts.new_token()
    accounts.add_token(db, account_id, new_token)
    write_private(token_files.path_of(home, source), new_token)
    DefaultRepository(db).set(source, account_id)
    return new_token


def _notice(path: Path, candidates: list[str], *, was_missing: bool) -> str:
    chosen, *others = candidates
    cause = "was missing" if was_missing else "held a token that the database does not know"
    notice = f"{path} {cause}. It now has a new token for {chosen}, whose other tokens still work."
    if others:
        notice += f" The database does not say whether {', '.join(others)} was the default account instead."
    return f"{notice} `foliocast account use ID` chooses another account."
