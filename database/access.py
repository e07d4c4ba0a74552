"""`Database`: runs transactions, off the event loop's thread."""

import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

import anyio.to_thread

if TYPE_CHECKING:
    from sqlalchemy import Connection

    from database.engines import OpenDatabase

T = TypeVar("T")
Work = Callable[["Connection"], T]


class Database:
    """One process's access to the database at a URL. It connects and migrates at first use, and again after a failure.

    `read` and `write` raise `DatabaseUnavailable`. They have no deadline of their own. A call that is cancelled
    returns at once, but its transaction may still commit.
    """

    def __init__(self, url: str) -> None:
        self._url = url
        self._open: OpenDatabase | None = None
        self._opening = threading.Lock()

    async def read(self, work: Work[T]) -> T:
        """All that `work` reads belongs to one moment."""
        return await anyio.to_thread.run_sync(lambda: self._opened().read(work), abandon_on_cancel=True)

    async def write(self, work: Work[T]) -> T:
        """Commits unless `work` raises. On PostgreSQL others write meanwhile, so lock what must not change."""
        return await anyio.to_thread.run_sync(lambda: self._opened().write(work), abandon_on_cancel=True)

    async def close(self) -> None:
        if self._open is not None:
            with anyio.move_on_after(1):
                await anyio.to_thread.run_sync(self._open.close, abandon_on_cancel=True)

    def _opened(self) -> "OpenDatabase":
        from database.engines import OpenDatabase

        with self._opening:
            if self._open is None:
                self._open = OpenDatabase(self._url)
            return self._open
