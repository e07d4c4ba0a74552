"""Connecting to SQLite or PostgreSQL, and what makes a transaction mean the same on both."""

import contextlib
import os
import sqlite3
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from sqlalchemy import URL, Connection, Engine, create_engine, event, make_url
from sqlalchemy.exc import DBAPIError
from sqlalchemy.exc import TimeoutError as NoFreeConnection

from database import migrations
from schemas.errors import DatabaseUnavailable, printable

if TYPE_CHECKING:
    import psycopg

T = TypeVar("T")

CONNECT_SECONDS = 5
LOCK_SECONDS = 30
"""How long a transaction waits for another's lock."""
IDLE_TRANSACTION_SECONDS = 20
"""PostgreSQL ends the transaction of a process that has frozen for this long, which frees its locks."""


class OpenDatabase:
    """A database whose tables are those of this version. Its methods block, and raise `DatabaseUnavailable`."""

    def __init__(self, url: str) -> None:
        parsed = make_url(url)
        self._is_sqlite = parsed.get_backend_name() == "sqlite"
        self._name = parsed.database if self._is_sqlite else parsed.set(query={}).render_as_string()
        with self._guarded():
            self._engine = _sqlite_engine(parsed) if self._is_sqlite else _postgres_engine(parsed)
        try:
            self._migrate()
        except BaseException:
            self.close()
            raise

    def read(self, work: Callable[[Connection], T]) -> T:
        with self._guarded(), self._engine.connect() as connection:
            if self._is_sqlite:
                connection.exec_driver_sql("BEGIN")
            else:
                connection.execution_options(isolation_level="REPEATABLE READ", postgresql_readonly=True)
            migrations.check_not_newer(connection)
            return work(connection)

    def write(self, work: Callable[[Connection], T]) -> T:
        with self._writing() as connection:
            migrations.check_not_newer(connection)  # another process may have been upgraded since this one began
            return work(connection)

    def close(self) -> None:
        self._engine.dispose()

    def _migrate(self) -> None:
        with self._guarded(), self._engine.connect() as connection:
            if migrations.is_current(connection):
                return
            if self._is_sqlite:
                connection.exec_driver_sql("PRAGMA journal_mode = WAL")  # so that a writer holds up no reader
        with self._writing() as connection:
            migrations.migrate(connection)

    @contextlib.contextmanager
    def _writing(self) -> Iterator[Connection]:
        with self._guarded(), self._engine.begin() as connection:
            if self._is_sqlite:
                # A transaction that began as a reader fails at once if it then meets another writer.
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection

    @contextlib.contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except DBAPIError as error:
            raise self._unavailable(str(error.orig).strip().partition("\n")[0]) from None
        except NoFreeConnection:
            raise self._unavailable("it does not answer") from None
        except OSError as error:
            raise self._unavailable(error.strerror or str(error)) from None
        except migrations.NewerFormat as error:
            raise self._unavailable(str(error)) from None

    def _unavailable(self, cause: str) -> DatabaseUnavailable:
        return DatabaseUnavailable(printable(f"Cannot use the database {self._name}: {cause.rstrip('.')}.", 600))


def _sqlite_engine(url: URL) -> Engine:
    path = Path(url.database or "")
    if not path.exists():
        # SQLite would let everyone read it. One that exists is not opened, since closing it would drop our locks.
        os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))
    # Without an isolation level the driver begins no transaction of its own, which it would do only before a write.
    engine = create_engine(url, connect_args={"timeout": LOCK_SECONDS, "isolation_level": None})

    @event.listens_for(engine, "connect")
    def on_connect(connection: sqlite3.Connection, record: object) -> None:
        connection.execute("PRAGMA foreign_keys = ON")

    return engine


def _postgres_engine(url: URL) -> Engine:
    defaults = {"connect_timeout": str(CONNECT_SECONDS), "application_name": "foliocast", "keepalives_idle": "30"}
    url = url.set(drivername="postgresql+psycopg", query={**defaults, **url.query})
    engine = create_engine(url, pool_pre_ping=True, pool_timeout=CONNECT_SECONDS)

    @event.listens_for(engine, "connect")
    def on_connect(connection: "psycopg.Connection", record: object) -> None:
        connection.execute(f"SET lock_timeout = '{LOCK_SECONDS}s'")
        connection.execute(f"SET idle_in_transaction_session_timeout = '{IDLE_TRANSACTION_SECONDS}s'")
        connection.commit()

    return engine
