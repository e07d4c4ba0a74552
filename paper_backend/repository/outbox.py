"""The `outbox` and `outbox_cursors` tables."""

import hashlib
import sqlite3
from typing import NamedTuple

from paper_backend.repository.columns import time_to_column
from schemas import wire
from schemas.events import Event

EVENT_SOURCE = "foliocast/paper"
KEEP_SECONDS = 7 * 86_400
"""An event is kept until NATS would have dropped it too."""


def destination_of(nats_address: str, namespace: str) -> str:
    """The name of the cursor for one NATS address, which is given without credentials, and one namespace."""
    return hashlib.sha256(f"{nats_address} {namespace}".encode()).hexdigest()[:16]


class OutboxRow(NamedTuple):
    """An event, and its place in the outbox."""

    seq: int
    event: Event


class OutboxRepository:
    """Events that are written in a change's own transaction, and published afterwards.

    Each destination has a cursor of its own, because several stacks can share one database.
    """

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def add(self, event: Event) -> None:
        written_at = time_to_column(event.time.timestamp())
        self._db.execute("INSERT INTO outbox (written_at, event) VALUES (?, ?)", (written_at, wire.encode(event)))

    def unsent(self, destination: str, limit: int = 200, *, after: int = 0) -> list[OutboxRow]:
        """The oldest events that come after the destination's cursor, and after the event numbered `after`."""
        rows = self._db.execute(
            "SELECT seq, event FROM outbox"
            " WHERE seq > max(?, coalesce((SELECT seq FROM outbox_cursors WHERE destination = ?), 0))"
            " ORDER BY seq LIMIT ?",
            (after, destination, limit),
        )
        return [OutboxRow(seq, wire.decode(event, Event)) for seq, event in rows]

    def last_seq(self) -> int:
        """0 if the outbox is empty."""
        [seq] = self._db.execute("SELECT coalesce(max(seq), 0) FROM outbox").fetchone()
        return int(seq)

    def mark_sent(self, destination: str, seq: int) -> None:
        """The destination has every event up to and including `seq`."""
        self._db.execute("INSERT OR REPLACE INTO outbox_cursors (destination, seq) VALUES (?, ?)", (destination, seq))

    def prune(self, now: float) -> None:
        self._db.execute("DELETE FROM outbox WHERE written_at < ?", (time_to_column(now - KEEP_SECONDS),))
