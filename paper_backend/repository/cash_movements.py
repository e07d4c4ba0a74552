"""The `cash_movements` table."""

import sqlite3
from decimal import Decimal
from typing import Literal, get_args

from paper_backend.repository.columns import time_to_column

MovementKind = Literal["deposit", "withdrawal", "dividend", "interest", "fee"]
MOVEMENT_KINDS: tuple[MovementKind, ...] = get_args(MovementKind)
TRANSFER_KINDS = ("deposit", "withdrawal")
"""These are neither profit nor loss."""


class CashMovementRepository:
    """Notes the cash that came or went without a trade. An amount that left is negative."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def add(self, account_id: str, kind: MovementKind, amount: Decimal, now: float) -> None:
        self._db.execute(
            "INSERT INTO cash_movements (account_id, kind, amount, moved_at) VALUES (?, ?, ?, ?)",
            (account_id, kind, str(amount), time_to_column(now)),
        )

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
