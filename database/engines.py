"""Transactions that mean the same on SQLite and on PostgreSQL, and fail in the same way."""

import contextlib
import sqlite3
from collections.abc import Callable, Iterator
from typing import TypeVar

from sqlalchemy import Connection, Engine
from sqlalchemy.exc import DataError, DBAPIError, IntegrityError

from database import migrations
from database.calls import Call
from database.driver import Driver
from database.formats import VERSION, Unusable
from database.sqlite_driver import SqliteDriver
from database.urls import sqlite_path
from schemas.errors import DatabaseUnavailable, printable

T = TypeVar("T")

_VALUE_TOO_LARGE = "54000"  # PostgreSQL's code, as for a key that no index can hold


class NotBegun(DatabaseUnavailable):
    """A transaction failed before its work began, in a way that opening the database anew may mend."""


class OpenDatabase:
    """A database whose tables are those of this version. Its methods block, and raise `DatabaseUnavailable`."""

    def __init__(self, url: str, call: Call) -> None:
        self.closed = False
        """It closes by itself when it can be of no more use."""
        self._driver = _driver_of(url)
        with contextlib.ExitStack() as undo, self._guarded():
            undo.callback(self._driver.close)
            self._engine: Engine = self._driver.open()
            undo.callback(self._engine.dispose)
            self._migrate(call)
            undo.pop_all()

    def read(self, work: Callable[[Connection], T], call: Call) -> T:
        return self._transact(work, call, writes=False)

    def write(self, work: Callable[[Connection], T], call: Call) -> T:
        result = self._transact(work, call, writes=True)
        self._check_not_lost()  # or a commit to a deleted file would pass for one that is kept
        return result

    def identity(self, call: Call) -> str:
        return self.read(migrations.database_id, call) + self._driver.copy_id

    def close(self) -> None:
        # In this order, so that nobody opens a new file before the old one's log is out of the way.
        self._driver.close()
        self.closed = True
        self._engine.dispose()

    def _transact(self, work: Callable[[Connection], T], call: Call, *, writes: bool) -> T:
        self._check_not_lost()
        with self._guarded(), self._connected(call) as connection:
            self._begin(connection, writes=writes)
            result = work(connection)
            # A read commits too, because psycopg forgets its prepared statements at each rollback.
            connection.commit()
            return result

    def _begin(self, connection: Connection, *, writes: bool) -> None:
        """Each transaction checks the format, because another process may have been upgraded since this one began."""
        has_begun = False
        try:
            self._driver.begin(connection, writes=writes)
            has_begun = True
            if migrations.check_not_newer(connection) == VERSION:
                return
            cause = "it was replaced by one of an older format"
        except DBAPIError as error:
            if not has_begun and not error.connection_invalidated:
                raise  # it has waited in vain for a lock, or the disk is full
            cause = self._driver.explain(error.orig or error)
        self.close()
        raise NotBegun(self._message(cause))

    def _migrate(self, call: Call) -> None:
        with self._connected(call) as connection:
            if migrations.is_current(connection):
                return
            connection.rollback()
            self._driver.begin(connection, writes=True)
            migrations.migrate(connection)
            connection.commit()

    @contextlib.contextmanager
    def _connected(self, call: Call) -> Iterator[Connection]:
        with (
            self._engine.connect() as connection,
            self._driver.interrupter(connection) as interrupt,
            call.interruptible(interrupt),
        ):
            try:
                yield connection
            except BaseException:
                with contextlib.suppress(DBAPIError):
                    connection.rollback()  # here, where a wait for a frozen server can still be interrupted
                raise

    def _check_not_lost(self) -> None:
        if self._driver.is_lost():
            self.close()
            cause = "it was deleted, moved or replaced while in use. The next try opens what is there now, or a new one"
            raise DatabaseUnavailable(self._message(cause))

    @contextlib.contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except DBAPIError as error:
            if _is_bug(error):
                raise
            raise DatabaseUnavailable(self._message(self._driver.explain(error.orig or error))) from None
        except sqlite3.Error as error:
            raise DatabaseUnavailable(self._message(self._driver.explain(error))) from None
        except OSError as error:
            raise DatabaseUnavailable(self._message(error.strerror or str(error))) from None
        except Unusable as error:
            raise DatabaseUnavailable(self._message(str(error))) from None

    def _message(self, cause: str) -> str:
        return printable(f"Cannot use the database {self._driver.name}: {cause.rstrip('.')}.", 1000)


def _driver_of(url: str) -> Driver:
    path = sqlite_path(url)
    if path is not None:
        return SqliteDriver(path)
    try:
        from database.postgres_driver import PostgresDriver
    except ImportError:
        raise DatabaseUnavailable("PostgreSQL needs foliocast with its extra: install foliocast[postgres].") from None
    return PostgresDriver(url)


def _is_bug(error: DBAPIError) -> bool:
    """Whether the values were refused. Taken for an outage, they would be tried for ever and hold up all others."""
    return isinstance(error, IntegrityError | DataError) or getattr(error.orig, "sqlstate", "") == _VALUE_TOO_LARGE
