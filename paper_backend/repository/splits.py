"""The `splits` table."""

import sqlite3
from collections import defaultdict
from datetime import date
from decimal import Decimal
from fractions import Fraction
from typing import Literal, NamedTuple

from paper_backend.repository.columns import time_from_column, time_to_column
from schemas.rules.splits import Close
from schemas.symbols import symbol_key

Origin = Literal["feed", "hand", "hand_then_feed"]
"""Who told of a split. The last is for one that was entered by hand, and that the feed has reported since."""


class SplitRow(NamedTuple):
    """A split that an account's books have been adjusted for."""

    symbol: str
    """Its key."""
    ex_date: date
    ratio: Fraction
    origin: Origin
    shares_added: Decimal
    seen_before: Close | None
    """The last price that the account knew of an old share."""
    applied_at: float


class SplitRepository:
    """Notes each split, so that none is applied twice."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def by_symbol(self, account_id: str) -> dict[str, list[SplitRow]]:
        """By the symbol's key, earliest first."""
        rows = self._db.execute(
            "SELECT symbol, ex_date, ratio, origin, shares_added, seen_on, seen_price, applied_at FROM splits"
            " WHERE account_id = ? ORDER BY ex_date, number",
            (account_id,),
        )
        splits = defaultdict(list)
        for symbol, ex_date, ratio, origin, shares_added, seen_on, seen_price, applied_at in rows:
            split = SplitRow(
                symbol=symbol,
                ex_date=date.fromisoformat(ex_date),
                ratio=Fraction(ratio),
                origin=origin,
                shares_added=Decimal(shares_added),
                seen_before=Close(date.fromisoformat(seen_on), Decimal(seen_price)) if seen_on else None,
                applied_at=time_from_column(applied_at).timestamp(),
            )
            splits[symbol].append(split)
        return dict(splits)

    def of_symbol(self, account_id: str, symbol: str) -> list[SplitRow]:
        """Under any spelling, earliest first."""
        return self.by_symbol(account_id).get(symbol_key(symbol), [])

    def count(self, account_id: str) -> int:
        [count] = self._db.execute("SELECT count(*) FROM splits WHERE account_id = ?", (account_id,)).fetchone()
        return int(count)

    def add(self, account_id: str, split: SplitRow) -> None:
        seen = split.seen_before
        self._db.execute(
            "INSERT INTO splits (account_id, symbol, ex_date, ratio, origin, shares_added, seen_on, seen_price,"
            " applied_at) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (
                account_id,
                split.symbol,
                str(split.ex_date),
                str(split.ratio),
                split.origin,
                str(split.shares_added),
                str(seen.day) if seen else None,
                str(seen.price) if seen else None,
                time_to_column(split.applied_at),
            ),
        )

    def note_reported(self, account_id: str, split: SplitRow) -> None:
        """The feed has now reported a split that was entered by hand."""
        self._db.execute(
            "UPDATE splits SET origin = 'hand_then_feed'"
            " WHERE account_id = ? AND symbol = ? AND ex_date = ? AND origin = 'hand'",
            (account_id, split.symbol, str(split.ex_date)),
        )

    def delete_all(self, account_id: str) -> None:
        self._db.execute("DELETE FROM splits WHERE account_id = ?", (account_id,))
