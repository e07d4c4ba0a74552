"""The `trades` table."""

import sqlite3
from collections.abc import Sequence
from decimal import Decimal
from typing import Any, Literal, NamedTuple

from paper_backend.repository.columns import (
    instrument_from_columns,
    instrument_to_columns,
    time_from_column,
    time_to_column,
)
from schemas.rules.holdings import Ticket
from schemas.times import UtcTime

FinalStatus = Literal["executed", "cancelled", "expired"]
HistoryOrder = Literal["execution", "time"]
"""What makes a trade the newer of two. They disagree after a clock was set back."""

_COLUMNS = (
    "trade_id, symbol, option_type, strike, expiration, side, quantity, price, status, expires_at, executed_at, answer"
)
_EXECUTED = f"SELECT {_COLUMNS} FROM trades WHERE account_id = ? AND status = 'executed'"
_NO_LIMIT = -1


class TradeRow(NamedTuple):
    """A trade's terms, and how far it has got."""

    ticket: Ticket
    status: Literal["pending"] | FinalStatus
    """It may still be "pending" for a moment after `expires_at`, until the plan is marked as expired."""
    expires_at: UtcTime
    executed_at: UtcTime | None
    answer: bytes | None
    """The JSON that answered its confirm or its cancel, which a repeat of that request gets again."""


class OverduePlan(NamedTuple):
    """A plan whose time is up, and which is not yet marked as expired."""

    account_id: str
    trade_id: str
    expires_at: UtcTime


class TradeRepository:
    """Reads and writes trades, from their plan to their end."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def find(self, account_id: str, trade_id: str) -> TradeRow | None:
        query = f"SELECT {_COLUMNS} FROM trades WHERE account_id = ? AND trade_id = ?"
        values = self._db.execute(query, (account_id, trade_id)).fetchone()
        return None if values is None else _trade_row(values)

    def pending(self, account_id: str, now: float) -> list[TradeRow]:
        """Soonest to expire first. A plan lapses by the clock, whether or not anything has marked it yet."""
        rows = self._db.execute(
            f"SELECT {_COLUMNS} FROM trades WHERE account_id = ? AND status = 'pending' AND expires_at > ?"
            " ORDER BY expires_at",
            (account_id, time_to_column(now)),
        )
        return [_trade_row(values) for values in rows]

    def executed(self, account_id: str, limit: int | None, order: HistoryOrder) -> list[TradeRow]:
        """Newest first."""
        newest_first = "execution DESC" if order == "execution" else "executed_at DESC, execution DESC"
        query = f"{_EXECUTED} ORDER BY {newest_first} LIMIT ?"
        rows = self._db.execute(query, (account_id, _NO_LIMIT if limit is None else limit))
        return [_trade_row(values) for values in rows]

    def executed_since(self, account_id: str, since: float) -> list[TradeRow]:
        rows = self._db.execute(f"{_EXECUTED} AND executed_at >= ?", (account_id, time_to_column(since)))
        return [_trade_row(values) for values in rows]

    def executed_after(self, account_id: str, trade_id: str) -> list[TradeRow]:
        """The trades that were executed after that one, whatever the clock said."""
        rows = self._db.execute(
            f"{_EXECUTED} AND execution > (SELECT execution FROM trades WHERE account_id = ? AND trade_id = ?)",
            (account_id, account_id, trade_id),
        )
        return [_trade_row(values) for values in rows]

    def overdue(self, now: float) -> list[OverduePlan]:
        """The overdue plans of every account."""
        rows = self._db.execute(
            "SELECT account_id, trade_id, expires_at FROM trades WHERE status = 'pending' AND expires_at <= ?",
            (time_to_column(now),),
        )
        return [
            OverduePlan(account_id, trade_id, time_from_column(expires_at)) for account_id, trade_id, expires_at in rows
        ]

    def shorten_plans(self, seconds: float) -> None:
        """Every account's pending plans expire that much sooner."""
        microseconds = round(seconds * 1_000_000)
        self._db.execute("UPDATE trades SET expires_at = expires_at - ? WHERE status = 'pending'", (microseconds,))

    def cut_short_plans_beyond(self, latest: float, *, to: float) -> None:
        """Every account's pending plans that would expire after `latest` expire at `to`."""
        self._db.execute(
            "UPDATE trades SET expires_at = ? WHERE status = 'pending' AND expires_at > ?",
            (time_to_column(to), time_to_column(latest)),
        )

    def save_pending(self, account_id: str, ticket: Ticket, expires_at: float) -> None:
        """This replaces any trade of the same id, because a recording may execute a plan on other terms."""
        self._db.execute(
            "INSERT OR REPLACE INTO trades"
            " (account_id, trade_id, symbol, option_type, strike, expiration,"
            " side, quantity, price, status, expires_at)"
            " VALUES (:account_id, :trade_id, :symbol, :option_type, :strike, :expiration,"
            " :side, :quantity, :price, 'pending', :expires_at)",
            {
                "account_id": account_id,
                "trade_id": ticket.trade_id,
                **instrument_to_columns(ticket.instrument),
                "side": ticket.side,
                "quantity": str(ticket.quantity),
                "price": str(ticket.price),
                "expires_at": time_to_column(expires_at),
            },
        )

    def set_executed_at(self, account_id: str, trade_id: str, now: float) -> None:
        """This also numbers the execution, so that trades keep their order whatever the clock does."""
        self._db.execute(
            "UPDATE trades SET executed_at = ?, execution = (SELECT coalesce(max(execution), 0) + 1 FROM trades)"
            " WHERE account_id = ? AND trade_id = ?",
            (time_to_column(now), account_id, trade_id),
        )

    def set_status(self, account_id: str, trade_id: str, status: FinalStatus, answer: bytes | None) -> None:
        self._db.execute(
            "UPDATE trades SET status = ?, answer = ? WHERE account_id = ? AND trade_id = ?",
            (status, answer, account_id, trade_id),
        )

    def delete_all(self, account_id: str) -> None:
        self._db.execute("DELETE FROM trades WHERE account_id = ?", (account_id,))


def _trade_row(values: Sequence[Any]) -> TradeRow:
    trade_id, symbol, option_type, strike, expiration, side, quantity, price, status, expires, executed, answer = values
    instrument = instrument_from_columns(symbol, option_type, strike, expiration)
    return TradeRow(
        ticket=Ticket(trade_id, instrument, side, Decimal(quantity), Decimal(price)),
        status=status,
        expires_at=time_from_column(expires),
        executed_at=None if executed is None else time_from_column(executed),
        answer=answer,
    )
