"""The `known_prices` table: the last price that an account saw of each thing that it holds or has ordered."""

import sqlite3
from datetime import date
from decimal import Decimal
from fractions import Fraction
from typing import NamedTuple

from paper_backend.repository.columns import (
    amount_from_column,
    amount_to_column,
    instrument_from_columns,
    instrument_to_columns,
    time_from_column,
    time_to_column,
)
from schemas.instruments import Instrument


class Suspicion(NamedTuple):
    """A jump in a stock's price that looks like a split, and that nobody has explained yet."""

    ratio: Fraction
    ex_date: date
    """As far as prices tell. The true one may be earlier, but no share was traded in between."""
    price: Decimal
    """The first that was seen after the jump."""
    noticed_at: float


class KnownPrice(NamedTuple):
    """While there is a `suspicion`, the price stays the one from before the jump."""

    since: float
    """Nothing that the account holds or has ordered of the instrument is older, so no earlier split concerns it."""
    price: Decimal | None
    quoted_at: float
    suspicion: Suspicion | None = None


class KnownPriceRepository:
    """Keeps a row for each account and instrument's key. An option's underlying has one too."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def of_account(self, account_id: str, *, only_suspects: bool = False) -> dict[Instrument, KnownPrice]:
        rows = self._db.execute(
            "SELECT symbol, option_type, strike, expiration, since, price, quoted_at,"
            " likely_ratio, likely_ex_date, price_after, noticed_at FROM known_prices"
            " WHERE account_id = ? AND (likely_ratio IS NOT NULL OR NOT ?)",
            (account_id, only_suspects),
        )
        known = {}
        for *columns, since, price, quoted_at, ratio, ex_date, price_after, noticed_at in rows:
            suspicion = None
            if ratio is not None:
                day = date.fromisoformat(ex_date)
                suspicion = Suspicion(Fraction(ratio), day, Decimal(price_after), _seconds(noticed_at))
            key = instrument_from_columns(*columns)
            known[key] = KnownPrice(_seconds(since), amount_from_column(price), _seconds(quoted_at), suspicion)
        return known

    def save(self, account_id: str, key: Instrument, known: KnownPrice) -> None:
        suspicion = known.suspicion
        self._db.execute(
            "INSERT OR REPLACE INTO known_prices VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (
                account_id,
                *instrument_to_columns(key),
                time_to_column(known.since),
                amount_to_column(known.price),
                time_to_column(known.quoted_at),
                str(suspicion.ratio) if suspicion else None,
                str(suspicion.ex_date) if suspicion else None,
                str(suspicion.price) if suspicion else None,
                time_to_column(suspicion.noticed_at) if suspicion else None,
            ),
        )

    def delete(self, account_id: str, key: Instrument) -> None:
        self._db.execute(
            "DELETE FROM known_prices WHERE (account_id, symbol, option_type, strike, expiration) = (?, ?, ?, ?, ?)",
            (account_id, *instrument_to_columns(key)),
        )

    def delete_all(self, account_id: str) -> None:
        self._db.execute("DELETE FROM known_prices WHERE account_id = ?", (account_id,))


def _seconds(column: int) -> float:
    return time_from_column(column).timestamp()
