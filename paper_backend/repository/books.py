"""The `ledger` and `books` tables."""

import secrets
import sqlite3
from collections.abc import Iterable
from decimal import Decimal

from paper_backend.repository.columns import holdings_from_column, holdings_to_column
from schemas.rules.holdings import Holding


class BooksRepository:
    """Keeps what each account opened with, and the ids by which a client knows that the past it was told still holds.

    `ledger_id` names the database, wherever it is moved. An account's `books_id` lasts while its past is only added to.
    """

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def create_ledger_id(self) -> None:
        """Call it once for a database."""
        self._db.execute("INSERT INTO ledger (ledger_id) VALUES (?)", (_new_id(),))

    def ledger_id(self) -> str:
        [ledger_id] = self._db.execute("SELECT ledger_id FROM ledger").fetchone()
        return str(ledger_id)

    def books_id(self, account_id: str) -> str | None:
        row = self._db.execute("SELECT books_id FROM books WHERE account_id = ?", (account_id,)).fetchone()
        return None if row is None else row[0]

    def opening(self, account_id: str) -> tuple[Decimal, list[Holding]]:
        """The cash and the holdings."""
        query = "SELECT opening_cash, opening_holdings FROM books WHERE account_id = ?"
        cash, holdings = self._db.execute(query, (account_id,)).fetchone()
        return Decimal(cash), holdings_from_column(holdings)

    def open(self, account_id: str, cash: Decimal, holdings: Iterable[Holding] = ()) -> None:
        """Begin the account's past anew."""
        self._db.execute(
            "REPLACE INTO books (account_id, books_id, opening_cash, opening_holdings) VALUES (?, ?, ?, ?)",
            (account_id, _new_id(), str(cash), holdings_to_column(holdings)),
        )

    def note_rewritten(self, account_id: str) -> None:
        self._db.execute("UPDATE books SET books_id = ? WHERE account_id = ?", (_new_id(), account_id))


def _new_id() -> str:
    return secrets.token_hex(16)
