"""What happened to a played account's prices and clock, kept so that its past can be valued.

The ledger has the rest. So playing a line adds a row or two, however many positions there are, and a fill that is
corrected later is valued as corrected. The rows are in the throwaway database, and so are undone with a refused line.
"""

import sqlite3
from collections.abc import Iterator
from decimal import Decimal
from typing import Literal, NamedTuple

from foliocast.recordings.contents import PriceChange
from paper_backend.repository.columns import (
    amount_from_column,
    amount_to_column,
    instrument_from_columns,
    instrument_to_columns,
    seconds_from_column,
    time_to_column,
)
from paper_backend.tables import LAST_FILL, LAST_MOVEMENT
from schemas.instruments import Instrument
from schemas.symbols import symbol_key

StepKind = Literal["opening", "clock", "trade", "quote"]

# `quoted_stock` is the symbol's key, on a `price.changed` line of a stock.
_SCHEMA = (
    "CREATE TABLE steps (number INTEGER PRIMARY KEY, account_id TEXT, after_fill INTEGER, after_movement INTEGER,"
    " at INTEGER, kind TEXT, symbol TEXT, option_type TEXT, strike TEXT, expiration TEXT, price TEXT, iv TEXT,"
    " quoted_stock TEXT)",
    "CREATE INDEX steps_by_number ON steps (account_id, number)",
    "CREATE INDEX quotes ON steps (account_id, quoted_stock, at, number) WHERE quoted_stock IS NOT NULL",
)
_ADD_CLOCK = (
    "INSERT INTO steps (account_id, after_fill, after_movement, at, kind)"
    f" VALUES (:account_id, {LAST_FILL}, {LAST_MOVEMENT}, :at, 'clock')"
)
_ADD_PRICE = (
    f"INSERT INTO steps VALUES (NULL, :account_id, {LAST_FILL}, {LAST_MOVEMENT}, :at, :kind,"
    " :symbol, :option_type, :strike, :expiration, :price, :iv, :quoted_stock)"
)
# A trade's step moves the clock to its fill's time, so it is placed just before that fill.
_ADD_TRADES = (
    f"INSERT INTO steps SELECT NULL, account_id, number - 1, {LAST_MOVEMENT}, executed_at, 'trade',"
    " symbol, option_type, strike, expiration, price, NULL, NULL"
    " FROM fills WHERE account_id = :account_id AND number > :after ORDER BY number"
)
_QUOTES = "SELECT price FROM steps WHERE account_id = ? AND quoted_stock = ?"


class Step(NamedTuple):
    """The clock moves on to `at`, if it is not past it. Then any kind but `clock` gives an instrument a price."""

    number: int
    after_fill: int
    after_movement: int
    at: float
    kind: StepKind
    change: PriceChange | None


def prepare(db: sqlite3.Connection) -> None:
    for statement in _SCHEMA:
        db.execute(statement)


class Journal:
    """One account's steps. Call the methods that write inside a transaction."""

    def __init__(self, db: sqlite3.Connection, account_id: str) -> None:
        self._db = db
        self._account_id = account_id

    def note_clock(self, now: float) -> None:
        self._db.execute(_ADD_CLOCK, {"account_id": self._account_id, "at": time_to_column(now)})

    def note_price(
        self, kind: StepKind, instrument: Instrument, price: Decimal, now: float, iv: Decimal | None = None
    ) -> None:
        symbol, option_type, strike, expiration = instrument_to_columns(instrument)
        values = {
            "account_id": self._account_id,
            "at": time_to_column(now),
            "kind": kind,
            "symbol": symbol,
            "option_type": option_type,
            "strike": strike,
            "expiration": expiration,
            "price": str(price),
            "iv": amount_to_column(iv),
            "quoted_stock": symbol_key(symbol) if kind == "quote" and not option_type else None,
        }
        self._db.execute(_ADD_PRICE, values)

    def last_fill(self) -> int:
        [number] = self._db.execute(f"SELECT {LAST_FILL}", {"account_id": self._account_id}).fetchone()
        return int(number)

    def note_trades_after(self, fill_number: int) -> None:
        """Each of the account's later fills has moved the clock to its time, and set its instrument's price."""
        self._db.execute(_ADD_TRADES, {"account_id": self._account_id, "after": fill_number})

    def redate(self, now: float) -> None:
        self._db.execute("UPDATE steps SET at = ? WHERE account_id = ?", (time_to_column(now), self._account_id))

    def steps_after(self, number: int) -> Iterator[Step]:
        """They are read as they are needed."""
        rows = self._db.execute(
            "SELECT number, after_fill, after_movement, at, kind, symbol, option_type, strike, expiration, price, iv"
            " FROM steps WHERE account_id = ? AND number > ? ORDER BY number",
            (self._account_id, number),
        )
        for its_number, after_fill, after_movement, at, kind, *columns, price, iv in rows:
            change = None
            if kind != "clock":
                fields = instrument_from_columns(*columns).fields()
                change = PriceChange(price=Decimal(price), iv=amount_from_column(iv), **fields)
            yield Step(its_number, after_fill, after_movement, seconds_from_column(at), kind, change)

    def last_quote(self, symbol: str, before: float) -> Decimal | None:
        query = f"{_QUOTES} AND at < ? ORDER BY at DESC, number DESC LIMIT 1"
        return self._quote(query, symbol, before)

    def first_quote(self, symbol: str, since: float, before: float) -> Decimal | None:
        query = f"{_QUOTES} AND at >= ? AND at < ? ORDER BY at, number LIMIT 1"
        return self._quote(query, symbol, since, before)

    def _quote(self, query: str, symbol: str, *times: float) -> Decimal | None:
        row = self._db.execute(query, (self._account_id, symbol_key(symbol), *map(time_to_column, times))).fetchone()
        return None if row is None else Decimal(row[0])
