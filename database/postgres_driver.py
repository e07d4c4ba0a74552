"""A PostgreSQL database. The URL is read by libpq, so it means what it does to `psql`."""

import contextlib
import os
import socket
from collections.abc import Callable, Iterator
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict
from sqlalchemy import Connection, Engine, create_engine

from database import driver
from schemas.errors import DatabaseUnavailable

CONNECT_SECONDS = 5
IDLE_TRANSACTION_SECONDS = 20
"""PostgreSQL ends the transaction of a process that has frozen for this long, which frees its locks."""


class PostgresDriver:
    """Implements `Driver`."""

    copy_id = ""

    def __init__(self, url: str) -> None:
        try:
            given = conninfo_to_dict(url)
        except (psycopg.Error, ValueError):  # libpq's own message may quote the password
            raise DatabaseUnavailable(
                "PostgreSQL's client cannot read FOLIOCAST_DATABASE_URL. Check the names of its options, and write "
                "each sign in its password as %XX, in UTF-8."
            ) from None
        defaults = {"connect_timeout": CONNECT_SECONDS, "application_name": "foliocast", "keepalives_idle": 30}
        self._parameters: dict[str, Any] = {**defaults, **given, "client_encoding": "UTF8"}
        address = ":".join(str(given[part]) for part in ("host", "port") if part in given)
        self.name = f"postgresql://{address}/{given.get('dbname', '')}"

    def open(self) -> Engine:
        return create_engine("postgresql+psycopg://", creator=self._connect, hide_parameters=True)

    def begin(self, connection: Connection, *, writes: bool) -> None:
        # Named in full, because a server or a role can have other defaults.
        kind = "READ COMMITTED" if writes else "REPEATABLE READ, READ ONLY"
        connection.exec_driver_sql(
            f"SET TRANSACTION ISOLATION LEVEL {kind}; SET LOCAL lock_timeout = '{driver.LOCK_SECONDS}s'; "
            f"SET LOCAL idle_in_transaction_session_timeout = '{IDLE_TRANSACTION_SECONDS}s'"
        )

    @contextlib.contextmanager
    def interrupter(self, connection: Connection) -> Iterator[Callable[[], None]]:
        """A frozen server would not answer a request to cancel, so the connection is cut."""
        raw = connection.connection.driver_connection
        assert isinstance(raw, psycopg.Connection)
        # A duplicate, because the number of a descriptor that libpq has closed may belong to another by now.
        with socket.socket(fileno=os.dup(raw.fileno())) as duplicate:

            def cut() -> None:
                with contextlib.suppress(OSError):
                    duplicate.shutdown(socket.SHUT_RDWR)

            yield cut

    def is_lost(self) -> bool:
        return False  # the server ends the connections to a database that is dropped

    def explain(self, error: BaseException) -> str:
        cause = str(error).strip().partition("\n")[0]
        if isinstance(error, psycopg.errors.InsufficientPrivilege):
            return f"{cause}. Make the URL's user the owner of the database"
        return cause

    def close(self) -> None:
        """It holds nothing but what the engine does."""

    def _connect(self) -> psycopg.Connection:
        try:
            return psycopg.connect(**self._parameters)
        except UnicodeError:  # from looking up a name that no host can have
            raise psycopg.OperationalError("that is no host's name") from None
