"""Events that are written in a change's own transaction, and kept until NATS would have dropped them too."""

import sqlite3

from paper_backend.database import micros
from schemas import wire
from schemas.events import Event

SOURCE = "foliocast/paper"
KEEP_SECONDS = 7 * 86_400


def add(db: sqlite3.Connection, event: Event) -> None:
    written_at = micros(event.time.timestamp())
    db.execute("INSERT INTO outbox (written_at, event) VALUES (?, ?)", (written_at, wire.encode(event)))


def unsent(db: sqlite3.Connection, destination: str, limit: int = 200) -> list[tuple[int, Event]]:
    """Each destination has a cursor of its own, because several stacks can share one database."""
    sent = "coalesce((SELECT seq FROM outbox_cursors WHERE destination = ?), 0)"
    rows = db.execute(f"SELECT seq, event FROM outbox WHERE seq > {sent} ORDER BY seq LIMIT ?", (destination, limit))
    return [(seq, wire.decode(event, Event)) for seq, event in rows.fetchall()]


def mark_sent(db: sqlite3.Connection, destination: str, seq: int) -> None:
    db.execute("INSERT OR REPLACE INTO outbox_cursors VALUES (?, ?)", (destination, seq))


def prune(db: sqlite3.Connection, now: float) -> None:
    db.execute("DELETE FROM outbox WHERE written_at < ?", (micros(now - KEEP_SECONDS),))
