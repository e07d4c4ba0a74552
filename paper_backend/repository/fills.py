"""The `fills` table."""

import sqlite3
from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import Any, Literal, NamedTuple

from paper_backend.repository.columns import (
    amount_from_column,
    amount_to_column,
    instrument_from_columns,
    instrument_to_columns,
    time_from_column,
    time_to_column,
)
from schemas.instruments import Instrument
from schemas.rules.holdings import Ticket
from schemas.times import UtcTime

HistoryOrder = Literal["execution", "time"]
"""What makes a fill the newer of two. They disagree after a clock was set back."""

_COLUMNS = (
    "order_id, trade_id, symbol, option_type, strike, expiration, side, quantity, price, realized_pl, executed_at"
)
_NO_LIMIT = -1


class FillRow(NamedTuple):
    """One leg of an order, executed."""

    ticket: Ticket
    order_id: str
    realized_pl: Decimal | None
    """None if it opened or added to a position."""
    executed_at: UtcTime


class FillRepository:
    """Reads and writes the history of trades."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def newest(self, account_id: str, limit: int | None, order: HistoryOrder) -> list[FillRow]:
        newest_first = "number DESC" if order == "execution" else "executed_at DESC, number DESC"
        rows = self._db.execute(
            f"SELECT {_COLUMNS} FROM fills WHERE account_id = ? ORDER BY {newest_first} LIMIT ?",
            (account_id, _NO_LIMIT if limit is None else limit),
        )
        return [_fill_row(values) for values in rows]

    def since(self, account_id: str, moment: float) -> list[FillRow]:
        """Oldest first."""
        rows = self._db.execute(
            f"SELECT {_COLUMNS} FROM fills WHERE account_id = ? AND executed_at >= ? ORDER BY executed_at, number",
            (account_id, time_to_column(moment)),
        )
        return [_fill_row(values) for values in rows]

    def after(self, account_id: str, number: int) -> Iterator[tuple[int, FillRow]]:
        """Those with a higher number, in its order, each with its own. They are read as they are needed."""
        rows = self._db.execute(
            f"SELECT number, {_COLUMNS} FROM fills WHERE account_id = ? AND number > ? ORDER BY number",
            (account_id, number),
        )
        for row in rows:
            yield row[0], _fill_row(row[1:])

    def last_of_each(self, account_id: str) -> list[FillRow]:
        """The last fill of each instrument, in each spelling. Oldest first."""
        rows = self._db.execute(
            f"SELECT {_COLUMNS} FROM fills WHERE number IN (SELECT max(number) FROM fills WHERE account_id = ?"
            " GROUP BY symbol, option_type, strike, expiration) ORDER BY number",
            (account_id,),
        )
        return [_fill_row(values) for values in rows]

    def newest_in(self, account_id: str, instrument: Instrument) -> Iterator[tuple[int, FillRow]]:
        """The fills in one instrument, under any spelling, each with its number. They are read as they are needed."""
        rows = self._db.execute(
            f"SELECT number, {_COLUMNS} FROM fills WHERE account_id = ?"
            " AND (option_type, strike, expiration) = (?, ?, ?) ORDER BY number DESC",
            (account_id, *instrument_to_columns(instrument)[1:]),
        )
        for number, *values in rows:
            fill = _fill_row(values)
            if fill.ticket.instrument.key == instrument.key:
                yield number, fill

    def add(self, account_id: str, fill: FillRow, number: int | None = None) -> None:
        """With a `number`, it takes the place of that fill."""
        ticket = fill.ticket
        self._db.execute(
            f"REPLACE INTO fills (number, account_id, {_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (
                number,
                account_id,
                fill.order_id,
                ticket.trade_id,
                *instrument_to_columns(ticket.instrument),
                ticket.side,
                str(ticket.quantity),
                str(ticket.price),
                amount_to_column(fill.realized_pl),
                time_to_column(fill.executed_at.timestamp()),
            ),
        )

    def delete_all(self, account_id: str) -> None:
        self._db.execute("DELETE FROM fills WHERE account_id = ?", (account_id,))


def _fill_row(values: Sequence[Any]) -> FillRow:
    order_id, trade_id, symbol, option_type, strike, expiration, side, quantity, price, realized_pl, executed = values
    instrument = instrument_from_columns(symbol, option_type, strike, expiration)
    return FillRow(
        ticket=Ticket(trade_id, instrument, side, Decimal(quantity), Decimal(price)),
        order_id=order_id,
        realized_pl=amount_from_column(realized_pl),
        executed_at=time_from_column(executed),
    )
