"""`Database`: runs transactions, off the event loop's thread."""

import asyncio
import contextlib
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

from database.calls import Call, CallThreads, CallTimedOut
from runtime.threads import in_daemon_thread
from schemas.errors import DatabaseUnavailable

if TYPE_CHECKING:
    from sqlalchemy import Connection

    from database.engines import OpenDatabase

T = TypeVar("T")
Work = Callable[["Connection"], T]

THREADS = 8
"""How many transactions a process runs at once, and so how many connections it has."""
CALL_SECONDS = 60.0
CLOSE_SECONDS = 1.0


class Database:
    """One process's access to the database at a URL. It connects and migrates at first use, and again after a failure.

    `read` and `write` raise `DatabaseUnavailable`, at the latest after `CALL_SECONDS`. A value that the database
    refuses is a bug in the work, and is raised as SQLAlchemy's own error. A call that is cancelled or times out
    returns at once, but its transaction may still commit.
    """

    def __init__(self, url: str) -> None:
        self._url = url
        self._threads = CallThreads(THREADS)
        self._open: OpenDatabase | None = None
        self._opening = threading.Lock()

    async def read(self, work: Work[T]) -> T:
        """All that `work` reads belongs to one moment."""
        return await self._run(lambda database, call: database.read(work, call))

    async def write(self, work: Work[T]) -> T:
        """Commits unless `work` raises. On PostgreSQL others write meanwhile, so lock what must not change."""
        return await self._run(lambda database, call: database.write(work, call))

    async def identity(self) -> str:
        """Equal in the processes that share a database, however each spells its URL. It holds no secret."""
        return await self._run(lambda database, call: database.identity(call))

    async def close(self) -> None:
        closing = self._open
        self._open = None
        if closing is not None:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(CLOSE_SECONDS):
                    await asyncio.wrap_future(in_daemon_thread(closing.close, "database"))

    async def _run(self, transaction: Callable[["OpenDatabase", Call], T]) -> T:
        try:
            return await self._threads.run(lambda call: self._run_in_thread(transaction, call), CALL_SECONDS)
        except CallTimedOut:
            raise DatabaseUnavailable(f"The database did not answer within {CALL_SECONDS:g} s.") from None

    def _run_in_thread(self, transaction: Callable[["OpenDatabase", Call], T], call: Call) -> T:
        from database.engines import NotBegun

        try:
            return transaction(self._opened(call), call)
        except NotBegun:
            if call.interrupted:
                raise
        # The server may have been restarted, or its database made anew, since the last call. No work has run yet.
        return transaction(self._opened(call), call)

    def _opened(self, call: Call) -> "OpenDatabase":
        from database.engines import OpenDatabase

        with self._opening:
            database = self._open
            if database is None or database.closed:
                database = OpenDatabase(self._url, call)
                self._open = database
            return database
