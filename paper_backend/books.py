"""An account's rows as values, and the arithmetic of holding and trading."""

import sqlite3
from dataclasses import dataclass
from datetime import date
from decimal import ROUND_HALF_UP, Decimal
from typing import Self

from paper_backend.database import micros
from schemas.events import EventData
from schemas.instruments import Instrument, Side, signed

CENT, PRICE_STEP = Decimal("0.01"), Decimal("0.0001")


class Refused(Exception):
    """The broker says no. The message gives the reason."""

    def __init__(self, message: str, status: int = 400) -> None:
        super().__init__(message)
        self.status = status


def cents(amount: Decimal) -> Decimal:
    return amount.quantize(CENT, ROUND_HALF_UP)


def worth(instrument: Instrument, quantity: Decimal, price: Decimal) -> Decimal:
    return cents(quantity * price * instrument.multiplier)


def columns(instrument: Instrument) -> tuple[str, str, str, str]:
    symbol, option_type, strike, expiration = instrument
    return symbol, option_type or "", f"{strike.normalize():f}" if strike else "", str(expiration or "")


def instrument_of(row: sqlite3.Row) -> Instrument:
    if not row["option_type"]:
        return Instrument(row["symbol"])
    return Instrument(row["symbol"], row["option_type"], Decimal(row["strike"]), date.fromisoformat(row["expiration"]))


@dataclass(frozen=True)
class Holding:
    instrument: Instrument
    quantity: Decimal = Decimal(0)
    cost: Decimal = Decimal(0)
    """What was paid for all that is held, at average cost."""

    @classmethod
    def of(cls, row: sqlite3.Row) -> Self:
        return cls(instrument_of(row), Decimal(row["quantity"]), Decimal(row["cost"]))

    @property
    def avg_price(self) -> Decimal | None:
        if not self.quantity:
            return None
        price = (self.cost / self.quantity / self.instrument.multiplier).quantize(PRICE_STEP, ROUND_HALF_UP)
        return cents(price) if price == cents(price) else price

    def after(self, ticket: "Ticket") -> "Holding":
        quantity = self.quantity + ticket.change
        if self.quantity * ticket.change >= 0:
            cost = self.cost - ticket.cash_flow
        elif self.quantity * quantity >= 0:  # what remains keeps its average
            cost = cents(self.cost * quantity / self.quantity)
        else:  # a recording can open short, and then buy more than it owes
            cost = worth(self.instrument, quantity, ticket.price)
        return Holding(self.instrument, quantity, cost)


@dataclass(frozen=True)
class Ticket:
    """The terms of one trade."""

    trade_id: str
    instrument: Instrument
    side: Side
    quantity: Decimal
    price: Decimal

    @classmethod
    def of(cls, row: sqlite3.Row) -> Self:
        return cls(row["trade_id"], instrument_of(row), row["side"], Decimal(row["quantity"]), Decimal(row["price"]))

    @property
    def total(self) -> Decimal:
        return worth(self.instrument, self.quantity, self.price)

    @property
    def change(self) -> Decimal:
        return signed(self.side, self.quantity)

    @property
    def cash_flow(self) -> Decimal:
        return -signed(self.side, self.total)

    @property
    def reserves(self) -> Decimal:
        """The buying power that it holds while it is pending."""
        return self.total if self.side == "buy" else Decimal("0.00")

    def event_data(self) -> EventData:
        return EventData(
            trade_id=self.trade_id, side=self.side, quantity=self.quantity, price=self.price, **self.instrument.fields()
        )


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
        return self.balance() - sum(Ticket.of(row).reserves for row in self.pending(now))

    def holdings(self) -> list[Holding]:
        query = "SELECT * FROM positions WHERE account_id = ? ORDER BY symbol, expiration, strike + 0, option_type"
        return [Holding.of(row) for row in self._rows(query)]

    def holding(self, instrument: Instrument) -> Holding:
        query = "SELECT * FROM positions WHERE (account_id, symbol, option_type, strike, expiration) = (?, ?, ?, ?, ?)"
        rows = self._rows(query, *columns(instrument))
        return Holding.of(rows[0]) if rows else Holding(instrument)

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
