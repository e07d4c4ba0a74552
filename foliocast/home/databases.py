"""The SQLite databases in `FOLIOCAST_HOME`: opening, copying and checking them as whole files."""

import contextlib
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from database import formats
from foliocast.home.files import disk_is_full, has_room
from foliocast.settings.database_url import EMBEDDED_FILE
from paper_backend import accounts, database, tables
from schemas.errors import CommandFailed, Misconfigured


class DatabaseKind(NamedTuple):
    """How to recognise one of our databases."""

    application_id: int
    version: int
    """The newest format that this foliocast reads."""
    advice: str
    """What to do if it is damaged."""

    def damage_message(self, path: Path, cause: str) -> str:
        return f"The database {path} is damaged ({cause}). {self.advice}"


PAPER = DatabaseKind(database.APPLICATION_ID, tables.VERSION, database.RESTORE_ADVICE)
HISTORY = DatabaseKind(formats.APPLICATION_ID, formats.VERSION, formats.DAMAGE_ADVICE)
DATABASES = {EMBEDDED_FILE: HISTORY, "paper.db": PAPER}
"""By file name. `down`, `backup` and `restore` cover each database that is listed here.

A backup copies them in this order, so that its history holds no trade that its ledger lacks.
"""

_SQLITE_HEADER = b"SQLite format 3\x00"


@contextlib.contextmanager
def paper_database(path: Path) -> Iterator[sqlite3.Connection]:
    """The paper database, which is created if need be. Its failures become messages for the user."""
    with _errors("use", path, PAPER), contextlib.closing(database.connect(path)) as db:
        yield db


def working_orders_on_real_prices(path: Path, now: float) -> int:
    """It neither creates nor migrates the paper database. One that cannot be read has no order that could fill."""
    try:
        with _connect(path) as db:
            return accounts.count_working_orders(db, "real", now).total()
    except sqlite3.Error:
        return 0


def write_ahead_log(path: Path) -> Path:
    """Where SQLite keeps the commits that it has not yet moved into the file itself."""
    target = path.resolve()
    return target.with_name(f"{target.name}-wal")


def fold_in_log(path: Path, kind: DatabaseKind) -> None:
    """Make the file whole by itself. A process that was killed leaves its latest commits in the log."""
    if not path.exists() or not write_ahead_log(path).exists():
        return
    with _errors("move the latest changes into", path, kind), _connect(path) as db:
        db.execute("PRAGMA checkpoint_fullfsync = ON")
        is_blocked, _, _ = db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
    if is_blocked:
        raise CommandFailed(f"Another program is using {path}, so a copy may lack changes. Use `foliocast backup`.")


def copy(path: Path, target: Path, kind: DatabaseKind) -> None:
    """Write the database as it is at one instant, with its log, whatever other processes are writing."""
    with _errors("copy", path, kind), _connect(path) as db, contextlib.closing(sqlite3.connect(target)) as duplicate:
        db.backup(duplicate)


def fault_of(path: Path, kind: DatabaseKind) -> str | None:
    """Why the file cannot serve as a database of that kind, as the end of a sentence. None if it can."""
    try:
        with _connect(path) as db:
            [application_id] = db.execute("PRAGMA application_id").fetchone()
            [verdict] = db.execute("PRAGMA integrity_check(1)").fetchone()
            [version] = db.execute("PRAGMA user_version").fetchone()
    except sqlite3.Error as error:
        return f"is damaged ({error})"
    if application_id != kind.application_id:
        return "is not foliocast's database"
    if verdict != "ok":
        return "is damaged"
    if version > kind.version:
        return f"is from a newer foliocast (format {version}; this one reads {kind.version})"
    return None


def damage_in(path: Path, kind: DatabaseKind) -> str | None:
    """What to tell the user if the database in use is damaged or foreign. It reads the whole file.

    A file that is missing or empty is not damaged, and nor is one that cannot be read for another reason.
    """
    try:
        with _connect(path) as db:
            [verdict] = db.execute("PRAGMA integrity_check(1)").fetchone()
            [application_id] = db.execute("PRAGMA application_id").fetchone()
            [table_count] = db.execute("SELECT count(*) FROM sqlite_master").fetchone()
    except sqlite3.Error as error:
        return kind.damage_message(path, str(error)) if database.is_damage(error) else None
    if verdict != "ok":
        return kind.damage_message(path, "it fails SQLite's integrity check")
    if table_count and application_id != kind.application_id:
        return kind.damage_message(path, "it holds another program's data")
    return None


def application_id_of(path: Path) -> int | None:
    """0 for a file that was created and has no tables yet. None if it cannot be read, or has tables and no id."""
    try:
        with _connect(path) as db:
            application_id, table_count = db.execute(
                "SELECT application_id, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id"
            ).fetchone()
    except sqlite3.Error:
        return None
    return None if table_count and not application_id else int(application_id)


def is_sqlite_file(path: Path) -> bool:
    if not path.is_file():
        return False
    with contextlib.suppress(OSError), path.open("rb") as file:
        return file.read(len(_SQLITE_HEADER)) == _SQLITE_HEADER
    return False


def _connect(path: Path) -> contextlib.closing[sqlite3.Connection]:
    """Unlike `database.connect`, this neither creates the file nor adds a table to it."""
    return contextlib.closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=rw", uri=True, timeout=10))


@contextlib.contextmanager
def _errors(action: str, path: Path, kind: DatabaseKind) -> Iterator[None]:
    try:
        yield
    except (sqlite3.Error, Misconfigured) as error:
        if database.is_damage(error):
            raise CommandFailed(kind.damage_message(path, str(error))) from None
        # SQLite reports a full disk in several ways, and most do not name it.
        if not has_room(path.parent):
            raise disk_is_full(path) from None
        if isinstance(error, Misconfigured):
            raise
        raise CommandFailed(f"Cannot {action} the database {path} ({error}).") from None
