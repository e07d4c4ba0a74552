"""An account's rows as values, and the arithmetic of holding and trading."""

import sqlite3
from datetime import date
from decimal import Decimal

from paper_backend.database import micros
from schemas.instruments import Instrument
from schemas.rules.holdings import Holding, Ticket


class Refused(Exception):
    """The broker says no. The message gives the reason."""

    def __init__(self, message: str, status: int = 400) -> None:
        super().__init__(message)
        self.status = status


def columns(instrument: Instrument) -> tuple[str, str, str, str]:
    symbol, option_type, strike, expiration = instrument
    return symbol, option_type or "", f"{strike.normalize():f}" if strike else "", str(expiration or "")


def instrument_of(row: sqlite3.Row) -> Instrument:
    if not row["option_type"]:
        return Instrument(row["symbol"])
    return Instrument(row["symbol"], row["option_type"], Decimal(row["strike"]), date.fromisoformat(row["expiration"]))


def holding_of(row: sqlite3.Row) -> Holding:
    return Holding(instrument_of(row), Decimal(row["quantity"]), Decimal(row["cost"]))


def ticket_of(row: sqlite3.Row) -> Ticket:
    return Ticket(row["trade_id"], instrument_of(row), row["side"], Decimal(row["quantity"]), Decimal(row["price"]))


class Books:
    """Reads one account."""

    def __init__(self, db: sqlite3.Connection, account_id: str) -> None:
        self.db, self.account_id = db, account_id

    def account(self) -> sqlite3.Row:
        row: sqlite3.Row = self._rows("SELECT * FROM accounts WHERE account_id = ?")[0]
        return row

    def balance(self) -> Decimal:
        return Decimal(self.account()["balance"])

    def buying_power(self, now: float) -> Decimal:
        return self.balance() - sum(ticket_of(row).reserves for row in self.pending(now))

    def holdings(self) -> list[Holding]:
        query = "SELECT * FROM positions WHERE account_id = ? ORDER BY symbol, expiration, strike + 0, option_type"
        return [holding_of(row) for row in self._rows(query)]

    def holding(self, instrument: Instrument) -> Holding:
        query = "SELECT * FROM positions WHERE (account_id, symbol, option_type, strike, expiration) = (?, ?, ?, ?, ?)"
        rows = self._rows(query, *columns(instrument))
        return holding_of(rows[0]) if rows else Holding(instrument)

    def trade(self, trade_id: str) -> sqlite3.Row | None:
        return next(iter(self._rows("SELECT * FROM trades WHERE account_id = ? AND trade_id = ?", trade_id)), None)

    def pending(self, now: float) -> list[sqlite3.Row]:
        """A plan lapses by the clock, whether or not anything has marked it yet."""
        query = "SELECT * FROM trades WHERE account_id = ? AND status = 'pending' AND expires_at > ?"
        return self._rows(f"{query} ORDER BY expires_at", micros(now))

    def executed(self, *, since: float = 0, limit: int = -1) -> list[sqlite3.Row]:
        """Newest first."""
        query = "SELECT * FROM trades WHERE account_id = ? AND status = 'executed' AND executed_at >= ?"
        return self._rows(f"{query} ORDER BY executed_at DESC, execution DESC LIMIT ?", micros(since), limit)

    def _rows(self, query: str, *values: object) -> list[sqlite3.Row]:
        return self.db.execute(query, (self.account_id, *values)).fetchall()
