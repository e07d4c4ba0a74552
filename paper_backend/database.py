"""Opening the paper database in its present format, and transactions."""

import contextlib
import os
import sqlite3
from collections.abc import Iterator
from pathlib import Path

from paper_backend import migration, tables
from paper_backend.tables import VERSION
from schemas.errors import Misconfigured

APPLICATION_ID = 0x464F4C49  # "FOLI"
RESTORE_ADVICE = "Run `foliocast down`, move the folder FOLIOCAST_HOME away, and run `foliocast restore` on a backup."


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
        raise Misconfigured(
            f"Cannot open the paper database {path} ({error}). Nothing in it was changed. "
            "Check FOLIOCAST_HOME, and that its disk has room."
        ) from None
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


def change_mark(db: sqlite3.Connection) -> tuple[int, int]:
    """It differs from an earlier mark of this connection if any process has written a row since."""
    [commits_of_others] = db.execute("PRAGMA data_version").fetchone()
    return commits_of_others, db.total_changes


def _prepare(db: sqlite3.Connection, path: Path, durable: bool) -> None:
    if _checked_version(db, path) < VERSION or not tables.has_past(db) or not tables.has_copies(db):
        _bring_up_to_date(db, path)
    # Two processes that switch to WAL together can deadlock. SQLite then fails one at once, and the other switches.
    with contextlib.suppress(sqlite3.OperationalError):
        db.execute("PRAGMA journal_mode = WAL")
    db.execute(f"PRAGMA synchronous = {'FULL' if durable else 'OFF'}")
    # On macOS a plain fsync leaves a commit in the drive's cache. Other systems ignore this.
    db.execute("PRAGMA fullfsync = ON")
    db.execute("PRAGMA foreign_keys = ON")


def _bring_up_to_date(db: sqlite3.Connection, path: Path) -> None:
    """One transaction, so a crash or a full disk leaves the file in the format that it had."""
    with transaction(db):
        # Another process may have done it while this one waited for the write lock.
        version = _checked_version(db, path)
        if version == 0:
            tables.create(
                db,
                tables.ACCOUNTS,
                tables.POSITIONS_BY_SYMBOL,
                tables.OUTBOX,
                tables.TOKENS,
                tables.TRADING,
                tables.SPLITS,
            )
            db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
        elif version == 1:
            migration.from_format_1(db)
        if not tables.has_past(db):
            migration.add_past(db)
        if not tables.has_copies(db):
            tables.create(db, tables.COPIES)
        db.execute(f"PRAGMA user_version = {VERSION}")


def _checked_version(db: sqlite3.Connection, path: Path) -> int:
    """The file's format, or 0 if it is new. A file that we must not touch is refused before anything is written."""
    version, application, table_count = db.execute(
        "SELECT user_version, application_id, (SELECT count(*) FROM sqlite_master)"
        " FROM pragma_user_version, pragma_application_id"
    ).fetchone()
    if version > VERSION:
        raise Misconfigured(
            f"The paper database {path} is from a newer foliocast (format {version}; this one reads {VERSION}). "
            "It was left untouched. Upgrade foliocast, or set another FOLIOCAST_HOME."
        )
    if table_count and application != APPLICATION_ID:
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
def savepoint(db: sqlite3.Connection) -> Iterator[None]:
    """All or nothing, inside a transaction or on its own. It is for a database that only one process writes."""
    db.execute("SAVEPOINT step")
    try:
        yield
    except BaseException:
        if db.in_transaction:  # a full disk may have ended it
            db.execute("ROLLBACK TO step")
            db.execute("RELEASE step")
        raise
    db.execute("RELEASE step")


@contextlib.contextmanager
def read_transaction(db: sqlite3.Connection) -> Iterator[None]:
    """The reads inside all see the same state, whatever other processes write."""
    db.execute("BEGIN")
    try:
        yield
    finally:
        db.execute("ROLLBACK")
