"""The `positions` table."""

import sqlite3
from collections.abc import Sequence
from datetime import date
from decimal import Decimal
from typing import Any, NamedTuple

from paper_backend.repository.accounts import PriceKind
from paper_backend.repository.columns import instrument_from_columns, instrument_to_columns
from schemas.instruments import Instrument
from schemas.rules.holdings import Holding

_COLUMNS = "symbol, option_type, strike, expiration, quantity, cost"
_MATCHES_KEY = (
    "(account_id, symbol, option_type, strike, expiration) = (:account_id, :symbol, :option_type, :strike, :expiration)"
)


class HeldOption(NamedTuple):
    """An option, and an account that holds it."""

    account_id: str
    option: Instrument


class PositionRepository:
    """Reads and writes what accounts hold. A holding of nothing has no row."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def holdings(self, account_id: str) -> list[Holding]:
        # A strike is text, so `+ 0` is needed to sort it as a number.
        rows = self._db.execute(
            f"SELECT {_COLUMNS} FROM positions WHERE account_id = ?"
            " ORDER BY symbol, expiration, strike + 0, option_type",
            (account_id,),
        )
        return [_holding(values) for values in rows]

    def holding(self, account_id: str, instrument: Instrument) -> Holding:
        """Its quantity is 0 if the account holds none."""
        key = _key(account_id, instrument)
        values = self._db.execute(f"SELECT {_COLUMNS} FROM positions WHERE {_MATCHES_KEY}", key).fetchone()
        return Holding(instrument) if values is None else _holding(values)

    def options_expiring_by(self, day: date, prices: PriceKind) -> list[HeldOption]:
        """The options that expire on or before `day`, in every account that has that kind of prices."""
        rows = self._db.execute(
            "SELECT account_id, symbol, option_type, strike, expiration FROM positions JOIN accounts USING (account_id)"
            " WHERE expiration != '' AND expiration <= ? AND prices = ?",
            (str(day), prices),
        )
        return [HeldOption(account_id, instrument_from_columns(*option)) for account_id, *option in rows]

    def save(self, account_id: str, holding: Holding) -> None:
        key = _key(account_id, holding.instrument)
        self._db.execute(f"DELETE FROM positions WHERE {_MATCHES_KEY}", key)
        if holding.quantity:
            self._db.execute(
                "INSERT INTO positions (account_id, symbol, option_type, strike, expiration, quantity, cost)"
                " VALUES (:account_id, :symbol, :option_type, :strike, :expiration, :quantity, :cost)",
                {**key, "quantity": str(holding.quantity), "cost": str(holding.cost)},
            )

    def delete_all(self, account_id: str) -> None:
        self._db.execute("DELETE FROM positions WHERE account_id = ?", (account_id,))


def _key(account_id: str, instrument: Instrument) -> dict[str, str]:
    return {"account_id": account_id, **instrument_to_columns(instrument)}


def _holding(values: Sequence[Any]) -> Holding:
    symbol, option_type, strike, expiration, quantity, cost = values
    instrument = instrument_from_columns(symbol, option_type, strike, expiration)
    return Holding(instrument, Decimal(quantity), Decimal(cost))
