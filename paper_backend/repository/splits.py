"""The `splits` table."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import date
from decimal import Decimal
from fractions import Fraction
from typing import Literal, NamedTuple

from paper_backend.repository.columns import (
    holdings_from_column,
    holdings_to_column,
    seconds_from_column,
    time_from_column,
    time_to_column,
)
from paper_backend.tables import LAST_FILL, LAST_MOVEMENT
from schemas.rules.holdings import Holding
from schemas.rules.splits import Close
from schemas.symbols import symbol_key
from schemas.times import UtcTime

SplitOrigin = Literal["feed", "hand", "hand_then_feed"]
"""Who told of a split. The last is for one that was entered by hand, and that the feed has reported since."""


class SplitRow(NamedTuple):
    """A split that an account's books have been adjusted for."""

    symbol: str
    """Its key."""
    ex_date: date
    ratio: Fraction
    origin: SplitOrigin
    shares_added: Decimal
    seen_before: Close | None
    """The last price that the account knew of an old share."""
    applied_at: float


class SplitChange(NamedTuple):
    """What a split did to the holdings, and its place among the account's fills and cash movements."""

    number: int
    after_fill: int
    after_movement: int
    added: list[Holding]
    """The quantity and the cost that it added to each holding. Both may be negative."""
    applied_at: UtcTime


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
                applied_at=seconds_from_column(applied_at),
            )
            splits[symbol].append(split)
        return dict(splits)

    def of_symbol(self, account_id: str, symbol: str) -> list[SplitRow]:
        """Under any spelling, earliest first."""
        return self.by_symbol(account_id).get(symbol_key(symbol), [])

    def count(self, account_id: str) -> int:
        [count] = self._db.execute("SELECT count(*) FROM splits WHERE account_id = ?", (account_id,)).fetchone()
        return int(count)

    def changes_after(self, account_id: str, number: int) -> Iterator[SplitChange]:
        """Of the splits that changed a holding, those with a higher number, in its order."""
        rows = self._db.execute(
            "SELECT number, after_fill, after_movement, holdings_added, applied_at FROM splits"
            " WHERE account_id = ? AND number > ? AND holdings_added != '[]' ORDER BY number",
            (account_id, number),
        )
        for its_number, after_fill, after_movement, added, applied_at in rows:
            at = time_from_column(applied_at)
            yield SplitChange(its_number, after_fill, after_movement, holdings_from_column(added), at)

    def add(self, account_id: str, split: SplitRow, holdings_added: Iterable[Holding] = ()) -> None:
        seen = split.seen_before
        self._db.execute(
            "INSERT INTO splits (account_id, symbol, ex_date, ratio, origin, shares_added, seen_on, seen_price,"
            " applied_at, holdings_added, after_fill, after_movement)"
            " VALUES (:account_id, :symbol, :ex_date, :ratio, :origin, :shares_added, :seen_on, :seen_price,"
            f" :applied_at, :holdings_added, {LAST_FILL}, {LAST_MOVEMENT})",
            {
                "account_id": account_id,
                "symbol": split.symbol,
                "ex_date": str(split.ex_date),
                "ratio": str(split.ratio),
                "origin": split.origin,
                "shares_added": str(split.shares_added),
                "seen_on": str(seen.day) if seen else None,
                "seen_price": str(seen.price) if seen else None,
                "applied_at": time_to_column(split.applied_at),
                "holdings_added": holdings_to_column(holdings_added),
            },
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
