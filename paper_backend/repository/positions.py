"""The `positions` table."""

import sqlite3
from datetime import date
from decimal import Decimal
from functools import lru_cache
from typing import Any, NamedTuple

from paper_backend.repository.accounts import PriceKind
from paper_backend.repository.columns import instrument_from_columns, instrument_to_columns
from schemas.instruments import Instrument
from schemas.rules.holdings import Holding, merged
from schemas.symbols import symbol_key

_COLUMNS = "symbol, option_type, strike, expiration, quantity, cost"


class Expiry(NamedTuple):
    """One account's options on one underlying that expire on one day. They are settled together."""

    account_id: str
    symbol: str
    expiration: date


class PositionRepository:
    """Reads and writes what accounts hold. A holding of nothing has no row.

    Format 1 kept a row for each spelling of a symbol. Such rows are read as one holding, and become one row
    when it is next saved.
    """

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def holdings(self, account_id: str) -> list[Holding]:
        """By symbol, and then by expiration and strike."""
        rows = self._db.execute(f"SELECT rowid, {_COLUMNS} FROM positions WHERE account_id = ?", (account_id,))
        holdings = merged(_holding(row[1:]) for row in sorted(rows))
        return sorted(holdings.values(), key=_place_in_list)

    def holding(self, account_id: str, instrument: Instrument) -> Holding:
        """It keeps the spelling that it was opened with. Its quantity is 0 if the account holds none."""
        holdings = merged(self._lots(account_id, instrument).values())
        return holdings.get(instrument.key, Holding(instrument))

    def shorts(self, account_id: str) -> list[Instrument]:
        rows = self._db.execute(
            "SELECT symbol, option_type, strike, expiration FROM positions WHERE account_id = ? AND quantity LIKE '-%'",
            (account_id,),
        )
        return [instrument_from_columns(*columns) for columns in rows]

    def symbols(self, prices: PriceKind) -> list[str]:
        """The stocks and underlyings that any account with that kind of prices holds."""
        rows = self._db.execute(
            "SELECT DISTINCT symbol FROM positions JOIN accounts USING (account_id) WHERE prices = ?", (prices,)
        )
        return [symbol for [symbol] in rows]

    def expiries_by(self, day: date, prices: PriceKind) -> list[Expiry]:
        """Those on or before `day`, earliest first, in every account that has that kind of prices."""
        rows = self._db.execute(
            "SELECT DISTINCT account_id, symbol, expiration FROM positions INDEXED BY expiring_options"
            " JOIN accounts USING (account_id) WHERE expiration != '' AND expiration <= ? AND prices = ?"
            " ORDER BY expiration",
            (str(day), prices),
        )
        return [Expiry(account_id, symbol, date.fromisoformat(expiration)) for account_id, symbol, expiration in rows]

    def expiries_of(self, account_id: str, day: date) -> list[Expiry]:
        """One account's, on or before `day`, earliest first."""
        rows = self._db.execute(
            "SELECT DISTINCT symbol, expiration FROM positions INDEXED BY expiring_options"
            " WHERE expiration != '' AND expiration <= ? AND account_id = ? ORDER BY expiration",
            (str(day), account_id),
        )
        return [Expiry(account_id, symbol, date.fromisoformat(expiration)) for symbol, expiration in rows]

    def save(self, account_id: str, holding: Holding) -> None:
        for rowid in self._lots(account_id, holding.instrument):
            self._db.execute("DELETE FROM positions WHERE rowid = ?", (rowid,))
        if holding.quantity:
            self._db.execute(
                "INSERT INTO positions (account_id, symbol, option_type, strike, expiration, quantity, cost)"
                " VALUES (:account_id, :symbol, :option_type, :strike, :expiration, :quantity, :cost)",
                {**_key(account_id, holding.instrument), "quantity": str(holding.quantity), "cost": str(holding.cost)},
            )

    def delete_all(self, account_id: str) -> None:
        self._db.execute("DELETE FROM positions WHERE account_id = ?", (account_id,))

    def _lots(self, account_id: str, instrument: Instrument) -> dict[int, Holding]:
        """The rows of the instrument under any spelling, by rowid and oldest first."""
        key = symbol_key(instrument.symbol)
        # The pattern finds every symbol that has the key's characters in order, which leaves few rows to compare.
        rows = self._db.execute(
            f"SELECT rowid, {_COLUMNS} FROM positions WHERE account_id = :account_id AND symbol LIKE :pattern"
            " AND (option_type, strike, expiration) = (:option_type, :strike, :expiration)",
            {**_key(account_id, instrument), "pattern": f"%{'%'.join(key)}%"},
        )
        lots = {row[0]: _holding(row[1:]) for row in sorted(rows)}
        return {rowid: lot for rowid, lot in lots.items() if symbol_key(lot.instrument.symbol) == key}


def _key(account_id: str, instrument: Instrument) -> dict[str, str]:
    return {"account_id": account_id, **instrument_to_columns(instrument)}


@lru_cache(maxsize=8192)
def _holding(values: tuple[Any, ...]) -> Holding:
    """Cached by the row's whole text, since few rows change from one read to the next."""
    symbol, option_type, strike, expiration, quantity, cost = values
    instrument = instrument_from_columns(symbol, option_type, strike, expiration)
    return Holding(instrument, Decimal(quantity), Decimal(cost))


def _place_in_list(holding: Holding) -> tuple[str, date, Decimal | int, str]:
    symbol, option_type, strike, expiration = holding.instrument
    return symbol, expiration or date.min, strike or 0, option_type or ""
