"""The `accounts`, `extra_tokens` and `retired_ids` tables."""

import sqlite3
from collections.abc import Sequence
from decimal import Decimal
from typing import Any, Literal, NamedTuple

from paper_backend.repository.columns import time_from_column, time_to_column
from schemas.times import UtcTime

PriceKind = Literal["simulated", "real"]
"""An account keeps the kind that it was opened with, so that its costs and its values are of one market."""

LATEST_MARKET = 2
"""The version of the simulated market that an account gets when it is opened or reset. It keeps that version."""

_COLUMNS = "account_id, prices, starting_balance, balance, opening_equity, opened_at, market"


class AccountRow(NamedTuple):
    """A paper account's cash, and what it opened with."""

    account_id: str
    prices: PriceKind
    starting_balance: Decimal
    balance: Decimal
    opening_equity: Decimal
    """What `day_pl` counts from on the day that the account was opened or reset."""
    opened_at: UtcTime
    market: int = LATEST_MARKET


class ListedAccount(NamedTuple):
    """An account, and how many positions it has."""

    account: AccountRow
    position_count: int


class AccountRepository:
    """Reads and writes accounts."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def find(self, account_id: str) -> AccountRow | None:
        values = self._db.execute(f"SELECT {_COLUMNS} FROM accounts WHERE account_id = ?", (account_id,)).fetchone()
        return None if values is None else _account_row(values)

    def first(self) -> AccountRow | None:
        """The one that was opened first."""
        values = self._db.execute(f"SELECT {_COLUMNS} FROM accounts ORDER BY rowid LIMIT 1").fetchone()
        return None if values is None else _account_row(values)

    def find_cash(self, account_id: str) -> tuple[Decimal, PriceKind] | None:
        """The balance and the kind of prices, which are all that a fill needs."""
        values = self._db.execute("SELECT balance, prices FROM accounts WHERE account_id = ?", (account_id,)).fetchone()
        return None if values is None else (Decimal(values[0]), values[1])

    def find_by_token_hash(self, token_hash: str) -> AccountRow | None:
        values = self._db.execute(
            f"SELECT {_COLUMNS} FROM accounts WHERE token_hash = :hash"
            " OR account_id = (SELECT account_id FROM extra_tokens WHERE token_hash = :hash)",
            {"hash": token_hash},
        ).fetchone()
        return None if values is None else _account_row(values)

    def count_ever_opened(self) -> int:
        """Deleted accounts count too."""
        query = "SELECT (SELECT count(*) FROM accounts) + (SELECT count(*) FROM retired_ids)"
        [count] = self._db.execute(query).fetchone()
        return int(count)

    def list_all(self) -> list[ListedAccount]:
        """In the order in which they were opened."""
        rows = self._db.execute(
            f"SELECT {_COLUMNS}, (SELECT count(*) FROM positions WHERE positions.account_id = accounts.account_id)"
            " FROM accounts ORDER BY rowid"
        )
        return [ListedAccount(_account_row(values), position_count) for *values, position_count in rows]

    def add(self, account: AccountRow, token_hash: str) -> None:
        self._db.execute(
            "INSERT INTO accounts"
            " (account_id, token_hash, prices, starting_balance, balance, opening_equity, opened_at, market) VALUES"
            " (:account_id, :token_hash, :prices, :starting_balance, :balance, :opening_equity, :opened_at, :market)",
            {
                "account_id": account.account_id,
                "token_hash": token_hash,
                "prices": account.prices,
                "starting_balance": str(account.starting_balance),
                "balance": str(account.balance),
                "opening_equity": str(account.opening_equity),
                "opened_at": time_to_column(account.opened_at.timestamp()),
                "market": account.market,
            },
        )

    def delete(self, account_id: str) -> None:
        """With its tokens. Its id is retired, because NATS may still hold a snapshot and events under it."""
        self._db.execute("DELETE FROM extra_tokens WHERE account_id = ?", (account_id,))
        self._db.execute("DELETE FROM accounts WHERE account_id = ?", (account_id,))
        self._db.execute("INSERT OR IGNORE INTO retired_ids (id) VALUES (?)", (account_id,))

    def add_token_hash(self, account_id: str, token_hash: str) -> None:
        self._db.execute("INSERT INTO extra_tokens (token_hash, account_id) VALUES (?, ?)", (token_hash, account_id))

    def replace_token_hashes(self, account_id: str, token_hash: str) -> None:
        self._db.execute("DELETE FROM extra_tokens WHERE account_id = ?", (account_id,))
        self._db.execute("UPDATE accounts SET token_hash = ? WHERE account_id = ?", (token_hash, account_id))

    def set_balance(self, account_id: str, balance: Decimal) -> None:
        self._db.execute("UPDATE accounts SET balance = ? WHERE account_id = ?", (str(balance), account_id))

    def update(self, account: AccountRow) -> None:
        self._db.execute(
            "UPDATE accounts SET starting_balance = ?, balance = ?, opening_equity = ?, opened_at = ?, market = ?"
            " WHERE account_id = ?",
            (
                str(account.starting_balance),
                str(account.balance),
                str(account.opening_equity),
                time_to_column(account.opened_at.timestamp()),
                account.market,
                account.account_id,
            ),
        )


def _account_row(values: Sequence[Any]) -> AccountRow:
    account_id, prices, starting_balance, balance, opening_equity, opened_at, market = values
    return AccountRow(
        account_id=account_id,
        prices=prices,
        starting_balance=Decimal(starting_balance),
        balance=Decimal(balance),
        opening_equity=Decimal(opening_equity),
        opened_at=time_from_column(opened_at),
        market=market,
    )
