"""Notes on earlier lines, in a temporary file, so that a long recording takes no more memory than a short one."""

import sqlite3
from typing import Generic, TypeVar

import msgspec

T = TypeVar("T")


class Notes(Generic[T]):
    """One note for each account and key. SQLite deletes the file when this is closed, or the process ends."""

    def __init__(self, kind: type[T]) -> None:
        self._decode = msgspec.msgpack.Decoder(kind).decode
        self._db = sqlite3.connect("")
        self._db.execute("PRAGMA journal_mode = OFF")
        self._db.execute("CREATE TABLE notes (subject, key, note, PRIMARY KEY (subject, key)) WITHOUT ROWID")

    def add_if_first(self, subject: str, key: str, note: T) -> T | None:
        """If there is an earlier note, it stays and is returned."""
        encoded = msgspec.msgpack.encode(note)
        if self._db.execute("INSERT OR IGNORE INTO notes VALUES (?, ?, ?)", (subject, key, encoded)).rowcount:
            return None
        [earlier] = self._db.execute("SELECT note FROM notes WHERE subject = ? AND key = ?", (subject, key)).fetchone()
        return self._decode(earlier)

    def replace(self, subject: str, key: str, note: T) -> None:
        self._db.execute("REPLACE INTO notes VALUES (?, ?, ?)", (subject, key, msgspec.msgpack.encode(note)))

    def close(self) -> None:
        self._db.close()
