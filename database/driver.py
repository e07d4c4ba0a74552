"""What differs between SQLite and PostgreSQL, apart from their SQL."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Protocol

from sqlalchemy import Connection, Engine

LOCK_SECONDS = 30
"""How long a transaction waits for another's lock."""


class Driver(Protocol):
    """Its methods may raise `Unusable`, `OSError`, and the errors of SQLAlchemy and of `sqlite3`."""

    name: str
    """For messages. It holds no password."""
    copy_id: str
    """Tells a database from its copies, where that can be done."""

    def open(self) -> Engine: ...

    def begin(self, connection: Connection, *, writes: bool) -> None: ...

    def interrupter(self, connection: Connection) -> AbstractContextManager[Callable[[], None]]:
        """A function with which another thread can make the connection's statement fail."""

    def is_lost(self) -> bool:
        """Whether the database that was opened is no longer the one at the URL."""

    def explain(self, error: BaseException) -> str:
        """The cause of one of the driver's own errors, and what to do if that is known."""

    def close(self) -> None: ...
