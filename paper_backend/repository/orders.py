"""The `orders` and `legs` tables."""

import math
import sqlite3
from collections.abc import Sequence
from decimal import Decimal
from itertools import groupby
from typing import Literal, NamedTuple

from paper_backend.repository.accounts import PriceKind
from paper_backend.repository.columns import (
    amount_from_column,
    amount_to_column,
    instrument_from_columns,
    instrument_to_columns,
    time_from_column,
    time_to_column,
)
from schemas.rules.order_terms import LegTerms, OrderTerms
from schemas.times import UtcTime

OrderStatus = Literal["planned", "working", "executed", "cancelled", "expired", "rejected"]

_STATE = "status, expires_at, rested, triggered, check_at, reason, answer"
_OF_KIND = "(SELECT prices FROM accounts WHERE accounts.account_id = orders.account_id) = ?"


class OrderRow(NamedTuple):
    """An order, and how far it has come."""

    account_id: str
    terms: OrderTerms
    status: OrderStatus
    """It may still be "planned" or "working" for a moment after `expires_at`, until the order is marked as expired."""
    expires_at: UtcTime | None
    """When the plan lapses, or once it is working, the order. None for an order that never does."""
    rested: bool = False
    """Whether it is working or ever was."""
    triggered: bool = False
    """Whether its stop has been reached."""
    check_at: UtcTime | None = None
    """While it is working: the clock alone changes nothing about it before then. It is never after `expires_at`."""
    reason: str | None = None
    """Why it ended, if the account ended it."""
    answer: bytes | None = None
    """The JSON that tells of its fill or its cancel, which every later request for it gets."""

    @property
    def ends_at(self) -> float:
        """`expires_at` in seconds, or infinity."""
        return math.inf if self.expires_at is None else self.expires_at.timestamp()


class OrderRepository:
    """Reads and writes orders, from their plan to their end."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def find(self, account_id: str, order_id: str) -> OrderRow | None:
        found = self._select("account_id = ? AND order_id = ?", (account_id, order_id))
        return found[0] if found else None

    def open(self, account_id: str, now: float) -> list[OrderRow]:
        """Plans and working orders, oldest first. They end by the clock, whether or not anything has marked them."""
        return self._select(
            "account_id = ? AND status IN ('planned', 'working') AND (expires_at IS NULL OR expires_at > ?)",
            (account_id, time_to_column(now)),
            index="open_orders",
        )

    def overdue(self, account_id: str, now: float) -> list[OrderRow]:
        """Plans and working orders whose time is up, and that are not yet marked as expired."""
        return self._select(
            "account_id = ? AND status IN ('planned', 'working') AND expires_at <= ?",
            (account_id, time_to_column(now)),
            index="open_orders",
        )

    def has_open(self, account_id: str) -> bool:
        """One whose time is up counts, until it is marked as expired."""
        query = "SELECT 1 FROM orders INDEXED BY open_orders WHERE account_id = ? AND status IN ('planned', 'working')"
        return self._db.execute(query, (account_id,)).fetchone() is not None

    def has_any(self, account_id: str) -> bool:
        return self._db.execute("SELECT 1 FROM orders WHERE account_id = ?", (account_id,)).fetchone() is not None

    def overdue_plans(self, now: float) -> list[OrderRow]:
        """Of every account."""
        return self._select("status = 'planned' AND expires_at <= ?", (time_to_column(now),), index="plans")

    def working(self, prices: PriceKind) -> list[OrderRow]:
        """Of every account that has that kind of prices, oldest first."""
        return self._select(f"status = 'working' AND {_OF_KIND}", (prices,), index="working_orders")

    def first_due(self, prices: PriceKind, now: float) -> OrderRow | None:
        """Of those working orders, the one with the earliest `check_at`, if that has come."""
        found = self._select(
            f"number = (SELECT number FROM orders WHERE status = 'working' AND check_at <= ? AND {_OF_KIND}"
            " ORDER BY check_at, number LIMIT 1)",
            (time_to_column(now), prices),
        )
        return found[0] if found else None

    def add(self, order: OrderRow) -> None:
        terms = order.terms
        number = self._db.execute(
            f"INSERT INTO orders ({_STATE}, account_id, order_id, side, quantity, price, order_type, limit_price,"
            " stop_price, time_in_force, amount) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (
                *_state(order),
                order.account_id,
                terms.order_id,
                terms.side,
                str(terms.quantity),
                str(terms.price),
                terms.order_type,
                amount_to_column(terms.limit_price),
                amount_to_column(terms.stop_price),
                terms.time_in_force,
                amount_to_column(terms.amount),
            ),
        ).lastrowid
        for place, leg in enumerate(terms.legs):
            self._db.execute(
                "INSERT INTO legs (order_number, place, trade_id, symbol, option_type, strike, expiration, side,"
                " quantity, opens, price) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                (
                    number,
                    place,
                    leg.trade_id,
                    *instrument_to_columns(leg.instrument),
                    leg.side,
                    str(leg.quantity),
                    int(leg.opens),
                    amount_to_column(leg.price),
                ),
            )

    def update(self, order: OrderRow) -> None:
        """Save all but its terms, which never change. The prices at which it filled are in `fills`."""
        self._db.execute(
            f"UPDATE orders SET ({_STATE}) = (?, ?, ?, ?, ?, ?, ?) WHERE account_id = ? AND order_id = ?",
            (*_state(order), order.account_id, order.terms.order_id),
        )

    def shorten_plans(self, seconds: float) -> None:
        """Every account's plans expire that much sooner."""
        microseconds = round(seconds * 1_000_000)
        self._db.execute("UPDATE orders SET expires_at = expires_at - ? WHERE status = 'planned'", (microseconds,))

    def cut_short_plans_beyond(self, latest: float, *, to: float) -> None:
        """Every account's plans that would expire after `latest` expire at `to`."""
        self._db.execute(
            "UPDATE orders SET expires_at = ? WHERE status = 'planned' AND expires_at > ?",
            (time_to_column(to), time_to_column(latest)),
        )

    def check_all_by(self, latest: float) -> None:
        """No working order of any account waits longer than that for its next check."""
        self._db.execute(
            "UPDATE orders SET check_at = :latest WHERE status = 'working' AND check_at > :latest",
            {"latest": time_to_column(latest)},
        )

    def delete(self, account_id: str, order_id: str) -> None:
        self._db.execute("DELETE FROM orders WHERE account_id = ? AND order_id = ?", (account_id, order_id))

    def delete_all(self, account_id: str) -> None:
        self._db.execute("DELETE FROM orders WHERE account_id = ?", (account_id,))

    def _select(self, condition: str, parameters: Sequence[object], index: str | None = None) -> list[OrderRow]:
        """`index` keeps SQLite from choosing one that also holds the orders that have ended."""
        indexed_by = f"INDEXED BY {index}" if index else ""
        cursor = self._db.cursor()
        cursor.row_factory = sqlite3.Row
        cursor.execute(
            "SELECT orders.*, trade_id, symbol, option_type, strike, expiration, opens,"
            " legs.side AS leg_side, legs.quantity AS leg_quantity, legs.price AS leg_price"
            f" FROM orders {indexed_by} JOIN legs ON order_number = number"
            f" WHERE {condition} ORDER BY number, place",
            parameters,
        )
        return [_order_row(list(rows)) for _, rows in groupby(cursor, key=lambda row: row["number"])]


def _state(order: OrderRow) -> tuple[object, ...]:
    """The values of the `_STATE` columns."""
    return (
        order.status,
        None if order.expires_at is None else time_to_column(order.expires_at.timestamp()),
        int(order.rested),
        int(order.triggered),
        None if order.check_at is None else time_to_column(order.check_at.timestamp()),
        order.reason,
        order.answer,
    )


def _order_row(rows: list[sqlite3.Row]) -> OrderRow:
    """Each row is one leg, joined to the order."""
    order = rows[0]
    terms = OrderTerms(
        order_id=order["order_id"],
        side=order["side"],
        quantity=Decimal(order["quantity"]),
        price=Decimal(order["price"]),
        legs=tuple(_leg(row) for row in rows),
        order_type=order["order_type"],
        limit_price=amount_from_column(order["limit_price"]),
        stop_price=amount_from_column(order["stop_price"]),
        time_in_force=order["time_in_force"],
        amount=amount_from_column(order["amount"]),
    )
    return OrderRow(
        account_id=order["account_id"],
        terms=terms,
        status=order["status"],
        expires_at=None if order["expires_at"] is None else time_from_column(order["expires_at"]),
        rested=bool(order["rested"]),
        triggered=bool(order["triggered"]),
        check_at=None if order["check_at"] is None else time_from_column(order["check_at"]),
        reason=order["reason"],
        answer=order["answer"],
    )


def _leg(row: sqlite3.Row) -> LegTerms:
    return LegTerms(
        trade_id=row["trade_id"],
        instrument=instrument_from_columns(row["symbol"], row["option_type"], row["strike"], row["expiration"]),
        side=row["leg_side"],
        quantity=Decimal(row["leg_quantity"]),
        opens=bool(row["opens"]),
        price=amount_from_column(row["leg_price"]),
    )
