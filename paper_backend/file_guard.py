"""Noticing that the database's file is no longer the one that was opened.

SQLite goes on writing to a file that has been deleted, so every trade would be acknowledged and then lost.
"""

import contextlib
import os
import sqlite3
import struct
from pathlib import Path
from typing import NamedTuple

from paper_backend import database
from paper_backend.errors import RequestRefused

_WAL_INDEX_HEADER = struct.Struct("=32x 8s 56x I 28x I")
"""The salt, nBackfill and nBackfillAttempted of the `-shm` file: see "WAL-mode File Format" in SQLite's manual."""


class _Checkpoints(NamedTuple):
    """How far any process has copied the write-ahead log into the database's file."""

    log_id: bytes
    frames_copied: int
    frames_begun: int


class _LastWrite(NamedTuple):
    """When the database's file was last written, and which checkpoint had been completed by then."""

    modified_ns: int
    checkpoints: _Checkpoints


class FileGuard:
    """Refuses every request once the file has been deleted, replaced or overwritten.

    Close it only after the connection: closing a file drops all of this process's locks on it, SQLite's included.
    """

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self._path = database.path_of(db)
        # Begin with an empty log. One that a crash left looks as if a checkpoint were under way.
        with contextlib.suppress(sqlite3.Error):
            db.execute("PRAGMA journal_mode = WAL")
            db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        self._opened = {path: path.stat() for path in (self._path, Path(f"{self._path}-wal"))}
        self._wal_index = os.open(f"{self._path}-shm", os.O_RDONLY)
        self._last_write = self._read_last_write()
        self._loss: str | None = None

    def close(self) -> None:
        os.close(self._wal_index)

    def check(self) -> None:
        if self._loss is None:
            self._look_for_loss()
        if self._loss is not None:
            raise RequestRefused(
                f"The paper database's file {self._loss} while the backend ran, so this request was refused. "
                "Stop the backend (`foliocast down`). Then put the right file in place, "
                "or run `foliocast restore` on a backup, and start again.",
                409,
            )

    def _look_for_loss(self) -> None:
        self._loss = self._missing_file()
        if self._loss is not None:
            # The log belongs to the old file. If it were left, the next start would apply it to the new one.
            with contextlib.suppress(sqlite3.Error):
                self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        elif self._was_overwritten():
            self._loss = f"{self._path.name} was overwritten"
        if self._loss is not None:
            # This stops the loops that lapse plans and settle options, too.
            self._db.execute("PRAGMA query_only = ON")

    def _missing_file(self) -> str | None:
        """What became of the file or its log, unless each is still at its path."""
        for path, opened in self._opened.items():
            try:
                if not os.path.samestat(path.stat(), opened):
                    return f"{path.name} was replaced"
            except OSError:
                return f"{path.name} was deleted or moved"
        return None

    def _was_overwritten(self) -> bool:
        """Whether something such as `cp` wrote into the file. SQLite itself does so only during a checkpoint."""
        before = self._last_write
        after = self._read_last_write()
        self._last_write = after
        if before is None or after is None:
            return False
        return after.checkpoints == before.checkpoints and after.modified_ns != before.modified_ns

    def _read_last_write(self) -> _LastWrite | None:
        """None while a checkpoint is under way."""
        checkpoints = self._read_checkpoints()
        try:
            modified_ns = self._path.stat().st_mtime_ns
        except OSError:
            return None
        if checkpoints.frames_copied != checkpoints.frames_begun or checkpoints != self._read_checkpoints():
            return None
        return _LastWrite(modified_ns, checkpoints)

    def _read_checkpoints(self) -> _Checkpoints:
        header = os.pread(self._wal_index, _WAL_INDEX_HEADER.size, 0)
        return _Checkpoints(*_WAL_INDEX_HEADER.unpack(header))
