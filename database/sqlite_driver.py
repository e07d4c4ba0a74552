"""A SQLite file that several processes share."""

import contextlib
import os
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from sqlalchemy import Connection, Engine, QueuePool, create_engine

from database import driver
from database.formats import APPLICATION_ID, DAMAGE_ADVICE, VERSION, NewerFormat, Unusable

LOG_BYTES = 8 * 2**20
"""What the write-ahead log is cut back to after a large transaction."""


class SqliteDriver:
    """Implements `Driver`."""

    def __init__(self, path: Path) -> None:
        self.name = str(path)
        self.copy_id = ""
        self._path = Path(os.path.realpath(path))  # SQLite keeps its other files beside a link's target
        self._log = Path(f"{self._path}-wal")
        self._log_index = Path(f"{self._path}-shm")
        # It is open for as long as the driver is, so SQLite deletes none of the three files meanwhile.
        self._keeper: sqlite3.Connection | None = None
        self._opened: dict[Path, os.stat_result] = {}
        self._closing = threading.Lock()

    def open(self) -> Engine:
        self._create_if_missing()
        self._check_is_ours()
        self._keeper = self._connect()
        _switch_to_wal(self._keeper)
        self._opened = {path: path.stat() for path in (self._path, self._log, self._log_index)}
        self.copy_id = f"{self._opened[self._path].st_ino:x}"
        return create_engine("sqlite://", creator=self._connect, poolclass=QueuePool, hide_parameters=True)

    def begin(self, connection: Connection, *, writes: bool) -> None:
        # A transaction that began as a reader fails at once if it then meets another writer.
        connection.exec_driver_sql("BEGIN IMMEDIATE" if writes else "BEGIN")

    @contextlib.contextmanager
    def interrupter(self, connection: Connection) -> Iterator[Callable[[], None]]:
        raw = connection.connection.driver_connection
        assert isinstance(raw, sqlite3.Connection)
        yield raw.interrupt

    def is_lost(self) -> bool:
        """SQLite goes on writing to a file that has been deleted."""
        return not all(self._is_in_place(path) for path in self._opened)

    def explain(self, error: BaseException) -> str:
        code: str = getattr(error, "sqlite_errorname", "")
        if code.startswith("SQLITE_NOTADB"):
            return f"it is no SQLite database. Check FOLIOCAST_DATABASE_URL. If it was foliocast's: {DAMAGE_ADVICE}"
        if code.startswith("SQLITE_CORRUPT"):
            return f"it is damaged. {DAMAGE_ADVICE}"
        if code.startswith(("SQLITE_FULL", "SQLITE_IOERR")):
            return f"{error}. Check that its disk has room"
        if code.startswith(("SQLITE_READONLY", "SQLITE_CANTOPEN")):
            return f"{error}. Check that this user may write the file and its folder, and that its disk has room"
        return str(error)

    def close(self) -> None:
        with self._closing:
            if self._keeper is None:
                return
            if self.is_lost():
                self._retire_log(self._keeper)
            self._keeper.close()
            self._keeper = None

    def _create_if_missing(self) -> None:
        """SQLite would let everyone read it. One that exists is not opened, since closing it would drop our locks."""
        try:
            os.close(os.open(self._path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
        except FileExistsError:
            if not self._path.is_file():
                raise Unusable("it is not an ordinary file. Check FOLIOCAST_DATABASE_URL") from None
        except FileNotFoundError:
            raise Unusable(f"the folder {self._path.parent} does not exist. Create it first") from None

    def _check_is_ours(self) -> None:
        # Closing a connection that may write would move a log into the file. One that may not would leave a new log.
        mode = "ro" if self._log.exists() else "rw"
        with contextlib.closing(self._open_file(mode)) as connection:
            version, application, table_count = connection.execute(
                "SELECT user_version, application_id, (SELECT count(*) FROM sqlite_master)"
                " FROM pragma_user_version, pragma_application_id"
            ).fetchone()
        if application != APPLICATION_ID and (table_count or application):
            raise Unusable(
                "it holds other data than foliocast's history, and was left untouched. "
                "Give FOLIOCAST_DATABASE_URL a file of its own"
            )
        if version > VERSION:
            raise NewerFormat(version)

    def _open_file(self, mode: str) -> sqlite3.Connection:
        return sqlite3.connect(
            f"{self._path.as_uri()}?mode={mode}",
            uri=True,
            timeout=driver.LOCK_SECONDS,
            isolation_level=None,  # or the module would begin transactions of its own, and only before a write
            check_same_thread=False,
        )

    def _connect(self) -> sqlite3.Connection:
        connection = self._open_file("rw")
        try:
            connection.execute("PRAGMA foreign_keys = ON")
            # A commit outlasts a power cut. On macOS a plain fsync would leave it in the drive's cache.
            connection.execute("PRAGMA synchronous = FULL")
            connection.execute("PRAGMA fullfsync = ON")
            connection.execute(f"PRAGMA journal_size_limit = {LOG_BYTES}")
        except BaseException:
            connection.close()
            raise
        return connection

    def _is_in_place(self, path: Path) -> bool:
        try:
            return os.path.samestat(path.stat(), self._opened[path])
        except OSError:
            return False

    def _retire_log(self, keeper: sqlite3.Connection) -> None:
        """The log belongs to the old file, which may only have been moved. A new file must not meet it."""
        with contextlib.suppress(sqlite3.Error):
            keeper.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        for path in self._log, self._log_index:
            if self._is_in_place(path):
                with contextlib.suppress(OSError):
                    path.unlink()


def _switch_to_wal(connection: sqlite3.Connection) -> None:
    """So that a writer holds up no reader. Of two processes that switch together, SQLite fails one without a wait."""
    deadline = time.monotonic() + driver.LOCK_SECONDS
    while True:
        try:
            [mode] = connection.execute("PRAGMA journal_mode = WAL").fetchone()
            break
        except sqlite3.OperationalError as error:
            if not error.sqlite_errorname.startswith("SQLITE_BUSY") or time.monotonic() > deadline:
                raise
        time.sleep(0.01)
    if mode != "wal":
        raise Unusable("its file system cannot share it between processes. Put it on a local disk")
    connection.execute("SELECT count(*) FROM sqlite_master").fetchall()  # the first read opens the log
