"""The paper database: its tables, its version, and transactions."""

import contextlib
import os
import sqlite3
from collections.abc import Iterator
from pathlib import Path

from schemas.errors import Misconfigured

VERSION = 1
APPLICATION_ID = 0x464F4C49  # "FOLI"
RESTORE_ADVICE = "Run `foliocast down`, move the folder FOLIOCAST_HOME away, and run `foliocast restore` on a backup."

# Amounts are decimal text, times are microseconds since the epoch, and a stock has '' in the option's columns.
_TABLES = """
CREATE TABLE accounts (
    account_id TEXT PRIMARY KEY,
    token_hash TEXT NOT NULL UNIQUE,
    prices TEXT NOT NULL,
    starting_balance TEXT NOT NULL,
    balance TEXT NOT NULL,
    opening_equity TEXT NOT NULL,
    opened_at INTEGER NOT NULL
);
CREATE TABLE positions (
    account_id TEXT NOT NULL REFERENCES accounts,
    symbol TEXT NOT NULL, option_type TEXT NOT NULL, strike TEXT NOT NULL, expiration TEXT NOT NULL,
    quantity TEXT NOT NULL,
    cost TEXT NOT NULL,
    PRIMARY KEY (account_id, symbol, option_type, strike, expiration)
);
CREATE INDEX expiring_options ON positions (expiration) WHERE expiration != '';
CREATE TABLE trades (
    account_id TEXT NOT NULL REFERENCES accounts,
    trade_id TEXT NOT NULL,
    symbol TEXT NOT NULL, option_type TEXT NOT NULL, strike TEXT NOT NULL, expiration TEXT NOT NULL,
    side TEXT NOT NULL,
    quantity TEXT NOT NULL,
    price TEXT NOT NULL,
    status TEXT NOT NULL,
    expires_at INTEGER NOT NULL,
    executed_at INTEGER,
    execution INTEGER UNIQUE,
    answer BLOB,
    PRIMARY KEY (account_id, trade_id)
);
CREATE INDEX pending_trades ON trades (account_id, expires_at) WHERE status = 'pending';
CREATE INDEX history ON trades (account_id, executed_at, execution) WHERE status = 'executed';
CREATE TABLE outbox (seq INTEGER PRIMARY KEY AUTOINCREMENT, written_at INTEGER NOT NULL, event BLOB NOT NULL);
CREATE TABLE outbox_cursors (destination TEXT PRIMARY KEY, seq INTEGER NOT NULL)
"""

# These are added to any file that lacks them. The first release ignores them, so they need no new `VERSION`.
_ADDITIONS = """
CREATE TABLE IF NOT EXISTS extra_tokens (
    token_hash TEXT PRIMARY KEY,
    account_id TEXT NOT NULL REFERENCES accounts
);
CREATE TABLE IF NOT EXISTS default_accounts (source TEXT PRIMARY KEY, account_id TEXT NOT NULL REFERENCES accounts);
CREATE TABLE IF NOT EXISTS handed_out_accounts (account_id TEXT PRIMARY KEY REFERENCES accounts);
CREATE INDEX IF NOT EXISTS executions ON trades (account_id, execution) WHERE status = 'executed'
"""


def connect(path: Path, *, durable: bool = True) -> sqlite3.Connection:
    """Open the database, or create it. Without `durable`, a power cut may lose the last commits."""
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        os.close(os.open(path, os.O_CREAT | os.O_RDWR, 0o600))
        db = sqlite3.connect(path, isolation_level=None, timeout=10)
        try:
            _prepare(db, path, durable)
        except BaseException:
            db.close()
            raise
    except (sqlite3.Error, OSError) as error:
        if is_damage(error):
            raise Misconfigured(damage_message(path, str(error))) from None
        raise Misconfigured(f"Cannot open the paper database {path} ({error}). Check FOLIOCAST_HOME.") from None
    return db


def is_damage(error: Exception) -> bool:
    """Whether the error lies in the file's bytes, and not in its disk, its permissions or a lock."""
    name: str = getattr(error, "sqlite_errorname", "")
    return name.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB"))


def damage_message(file: Path | str, cause: str) -> str:
    return f"The database {file} is damaged ({cause}). {RESTORE_ADVICE}"


def path_of(db: sqlite3.Connection) -> Path:
    """Where the connection's file was when it was opened, with symbolic links resolved."""
    [path] = db.execute("SELECT CAST(file AS BLOB) FROM pragma_database_list WHERE name = 'main'").fetchone()
    return Path(os.fsdecode(path))


def has_table(db: sqlite3.Connection, name: str) -> bool:
    return db.execute("SELECT 1 FROM sqlite_master WHERE type = 'table' AND name = ?", (name,)).fetchone() is not None


def _prepare(db: sqlite3.Connection, path: Path, durable: bool) -> None:
    if _checked_version(db, path) == 0:
        with transaction(db):
            # Another process may have created the tables while this one waited for the write lock.
            if _checked_version(db, path) == 0:
                _create_tables(db)
    # On a full disk the accounts can still be read without these, and a later connection adds them.
    with contextlib.suppress(sqlite3.OperationalError):
        for statement in _ADDITIONS.split(";"):
            db.execute(statement)
    # Two processes that switch to WAL together can deadlock. SQLite then fails one at once, and the other switches.
    with contextlib.suppress(sqlite3.OperationalError):
        db.execute("PRAGMA journal_mode = WAL")
    db.execute(f"PRAGMA synchronous = {'FULL' if durable else 'OFF'}")
    # On macOS a plain fsync leaves a commit in the drive's cache. Other systems ignore this.
    db.execute("PRAGMA fullfsync = ON")
    db.execute("PRAGMA foreign_keys = ON")


def _create_tables(db: sqlite3.Connection) -> None:
    for statement in _TABLES.split(";"):
        db.execute(statement)
    db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
    db.execute(f"PRAGMA user_version = {VERSION}")


def _checked_version(db: sqlite3.Connection, path: Path) -> int:
    """The file's format, or 0 if it is new. A file that we must not touch is refused before anything is written."""
    version, application, tables = db.execute(
        "SELECT user_version, application_id, (SELECT count(*) FROM sqlite_master)"
        " FROM pragma_user_version, pragma_application_id"
    ).fetchone()
    if version > VERSION:
        raise Misconfigured(
            f"The paper database {path} is from a newer foliocast (format {version}; this one reads {VERSION}). "
            "It was left untouched. Upgrade foliocast, or set another FOLIOCAST_HOME."
        )
    if tables and application != APPLICATION_ID:
        raise Misconfigured(
            f"{path} is another program's database. Move it, or set another FOLIOCAST_HOME. "
            "If it has overwritten your accounts, `foliocast restore` brings them back from a backup."
        )
    return int(version)


@contextlib.contextmanager
def transaction(db: sqlite3.Connection) -> Iterator[None]:
    """Takes the write lock first, so that what is read inside cannot change before the commit."""
    db.execute("BEGIN IMMEDIATE")
    try:
        yield
        db.execute("COMMIT")
    finally:
        if db.in_transaction:
            db.execute("ROLLBACK")


@contextlib.contextmanager
def read_transaction(db: sqlite3.Connection) -> Iterator[None]:
    """The reads inside all see the same state, whatever other processes write."""
    db.execute("BEGIN")
    try:
        yield
    finally:
        db.execute("ROLLBACK")
