"""The `cash_movements` table."""

import sqlite3
from collections.abc import Iterator
from decimal import Decimal
from typing import Literal, NamedTuple, get_args

from paper_backend.repository.columns import time_from_column, time_to_column
from paper_backend.tables import LAST_FILL
from schemas.times import UtcTime

MovementKind = Literal["deposit", "withdrawal", "dividend", "interest", "fee"]
MOVEMENT_KINDS: tuple[MovementKind, ...] = get_args(MovementKind)
TRANSFER_KINDS = ("deposit", "withdrawal")
"""These are neither profit nor loss."""


class MovementRow(NamedTuple):
    """Cash that came or went, and its place among the account's fills."""

    number: int
    after_fill: int
    kind: MovementKind
    amount: Decimal
    moved_at: UtcTime


class CashMovementRepository:
    """Notes the cash that came or went without a trade. An amount that left is negative."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def add(self, account_id: str, kind: MovementKind, amount: Decimal, now: float) -> None:
        self._db.execute(
            "INSERT INTO cash_movements (account_id, kind, amount, moved_at, after_fill)"
            f" VALUES (:account_id, :kind, :amount, :moved_at, {LAST_FILL})",
            {"account_id": account_id, "kind": kind, "amount": str(amount), "moved_at": time_to_column(now)},
        )

    def after(self, account_id: str, number: int) -> Iterator[MovementRow]:
        """Those with a higher number, in its order. They are read as they are needed."""
        rows = self._db.execute(
            "SELECT number, after_fill, kind, amount, moved_at FROM cash_movements"
            " WHERE account_id = ? AND number > ? ORDER BY number",
            (account_id, number),
        )
        for its_number, after_fill, kind, amount, moved_at in rows:
            yield MovementRow(its_number, after_fill, kind, Decimal(amount), time_from_column(moved_at))

    def net_deposits(self, account_id: str) -> Decimal:
        rows = self._db.execute("SELECT kind, amount FROM cash_movements WHERE account_id = ?", (account_id,))
        return sum((Decimal(amount) for kind, amount in rows if kind in TRANSFER_KINDS), Decimal(0))

    def income_since(self, account_id: str, moment: float) -> Decimal:
        rows = self._db.execute(
            "SELECT kind, amount FROM cash_movements WHERE account_id = ? AND moved_at >= ?",
            (account_id, time_to_column(moment)),
        )
        return sum((Decimal(amount) for kind, amount in rows if kind not in TRANSFER_KINDS), Decimal(0))

    def delete_all(self, account_id: str) -> None:
        self._db.execute("DELETE FROM cash_movements WHERE account_id = ?", (account_id,))
