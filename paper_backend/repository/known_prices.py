"""The `known_prices` table: the last price that an account saw of each thing that it holds or has ordered."""

import sqlite3
from collections.abc import Collection, Sequence
from datetime import date
from decimal import Decimal
from fractions import Fraction
from typing import Any, NamedTuple

from paper_backend.repository.columns import (
    amount_from_column,
    amount_to_column,
    instrument_from_columns,
    instrument_to_columns,
    seconds_from_column,
    time_to_column,
)
from schemas.instruments import Instrument

_KEY = "symbol, option_type, strike, expiration"
_VALUES = "since, price, quoted_at, likely_ratio, likely_ex_date, price_after, noticed_at"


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

    def find(self, account_id: str, keys: Collection[Instrument]) -> dict[Instrument, KnownPrice]:
        """Those of the keys that have a row."""
        wanted = {instrument_to_columns(key): key for key in keys}
        rows = self._db.execute(f"SELECT {_KEY}, {_VALUES} FROM known_prices WHERE account_id = ?", (account_id,))
        return {wanted[row[:4]]: _known_price(row[4:]) for row in rows if row[:4] in wanted}

    def suspects(self, account_id: str) -> dict[Instrument, KnownPrice]:
        rows = self._db.execute(
            f"SELECT {_KEY}, {_VALUES} FROM known_prices WHERE account_id = ? AND likely_ratio IS NOT NULL",
            (account_id,),
        )
        return {instrument_from_columns(*row[:4]): _known_price(row[4:]) for row in rows}

    def instruments(self, account_id: str) -> set[Instrument]:
        rows = self._db.execute(f"SELECT {_KEY} FROM known_prices WHERE account_id = ?", (account_id,))
        return {instrument_from_columns(*row) for row in rows}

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


def _known_price(values: Sequence[Any]) -> KnownPrice:
    since, price, quoted_at, ratio, ex_date, price_after, noticed_at = values
    suspicion = None
    if ratio is not None:
        suspicion = Suspicion(
            Fraction(ratio), date.fromisoformat(ex_date), Decimal(price_after), seconds_from_column(noticed_at)
        )
    return KnownPrice(seconds_from_column(since), amount_from_column(price), seconds_from_column(quoted_at), suspicion)
