"""The `default_accounts` and `handed_out_accounts` tables."""

import sqlite3

from paper_backend.repository.accounts import PriceKind


class DefaultRepository:
    """Notes which account a gateway with no settings trades on, for each price source."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def by_source(self) -> dict[str, str]:
        return dict(self._db.execute("SELECT source, account_id FROM default_accounts"))

    def set(self, source: str, account_id: str) -> None:
        self._db.execute(
            "INSERT OR REPLACE INTO default_accounts (source, account_id) VALUES (?, ?)", (source, account_id)
        )

    def note_handed_out(self, account_id: str) -> None:
        """The account was opened for someone who got its token, so it is never taken for a lost default."""
        self._db.execute("INSERT INTO handed_out_accounts (account_id) VALUES (?)", (account_id,))

    def forget(self, account_id: str) -> None:
        self._db.execute("DELETE FROM default_accounts WHERE account_id = ?", (account_id,))
        self._db.execute("DELETE FROM handed_out_accounts WHERE account_id = ?", (account_id,))

    def unclaimed(self, prices: PriceKind) -> list[str]:
        """The accounts of which nothing is noted, oldest first."""
        rows = self._db.execute(
            "SELECT account_id FROM accounts WHERE prices = ?"
            " AND account_id NOT IN (SELECT account_id FROM default_accounts)"
            " AND account_id NOT IN (SELECT account_id FROM handed_out_accounts)"
            " ORDER BY rowid",
            (prices,),
        )
        return [account_id for [account_id] in rows]
