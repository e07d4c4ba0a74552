"""The tables, the index and the queries that playing adds to its throwaway paper database.

What is kept here and not in memory is undone with a refused line, and lets a long recording take no more memory than a
short one.
"""

import sqlite3
from datetime import date

from paper_backend.repository.columns import instrument_from_columns, time_to_column
from paper_backend.repository.positions import Expiry
from schemas.instruments import Instrument

_ADDITIONS = (
    "CREATE TABLE applied_events (subject TEXT, event_id TEXT, content INTEGER, PRIMARY KEY (subject, event_id))"
    " WITHOUT ROWID",
    "CREATE TABLE filled_orders (account_id TEXT, order_id TEXT, PRIMARY KEY (account_id, order_id)) WITHOUT ROWID",
    "CREATE INDEX expiries_by_account ON positions (account_id, expiration, symbol) WHERE expiration != ''",
)


def prepare(db: sqlite3.Connection) -> None:
    for statement in _ADDITIONS:
        db.execute(statement)


def note_event(db: sqlite3.Connection, account_id: str, event_id: str, content_hash: int) -> int | None:
    """Returns the hash of the account's earlier event with that id, if it has had one."""
    key = account_id, event_id
    if db.execute("INSERT OR IGNORE INTO applied_events VALUES (?, ?, ?)", (*key, content_hash)).rowcount:
        return None
    [earlier] = db.execute("SELECT content FROM applied_events WHERE subject = ? AND event_id = ?", key).fetchone()
    return int(earlier)


def note_filled_order(db: sqlite3.Connection, account_id: str, order_id: str) -> None:
    """A line has told of a leg or a part of that order."""
    db.execute("INSERT OR IGNORE INTO filled_orders VALUES (?, ?)", (account_id, order_id))


def is_filled_order(db: sqlite3.Connection, account_id: str, order_id: str) -> bool:
    query = "SELECT 1 FROM filled_orders WHERE account_id = ? AND order_id = ?"
    return db.execute(query, (account_id, order_id)).fetchone() is not None


def working_legs(db: sqlite3.Connection, account_id: str) -> list[tuple[str, Instrument]]:
    """Each with its order's id, oldest first. This takes far less time than reading the whole orders."""
    rows = db.execute(
        "SELECT order_id, symbol, option_type, strike, expiration"
        " FROM orders INDEXED BY open_orders JOIN legs ON order_number = number"
        " WHERE account_id = ? AND status IN ('planned', 'working') AND rested ORDER BY number",
        (account_id,),
    )
    return [(order_id, instrument_from_columns(*columns)) for order_id, *columns in rows]


def held_expiries(db: sqlite3.Connection, account_id: str, first: date, last: date, limit: int = -1) -> list[Expiry]:
    """From `first` to `last` inclusive, earliest first."""
    rows = db.execute(
        "SELECT DISTINCT expiration, symbol FROM positions INDEXED BY expiries_by_account"
        " WHERE account_id = ? AND expiration != '' AND expiration BETWEEN ? AND ? ORDER BY expiration, symbol LIMIT ?",
        (account_id, str(first), str(last), limit),
    )
    return [Expiry(account_id, symbol, date.fromisoformat(expiration)) for expiration, symbol in rows]


def redate_cash_movements(db: sqlite3.Connection, account_id: str, now: float) -> None:
    db.execute("UPDATE cash_movements SET moved_at = ? WHERE account_id = ?", (time_to_column(now), account_id))
