"""The `positions` table."""

import sqlite3
from collections.abc import Callable
from datetime import date
from decimal import Decimal
from functools import lru_cache
from typing import Any, NamedTuple

from paper_backend.repository.accounts import PriceKind
from paper_backend.repository.columns import instrument_from_columns, instrument_to_columns
from paper_backend.tables import BARE_SYMBOL
from schemas.instruments import Instrument
from schemas.rules.holdings import Holding, merged
from schemas.symbols import symbol_key

_COLUMNS = "symbol, option_type, strike, expiration, quantity, cost"
_PUNCTUATION = str.maketrans("", "", "./- $^")
_LOTS = (
    f"SELECT rowid, {_COLUMNS} FROM positions INDEXED BY positions_by_symbol"
    f" WHERE account_id = ? AND {BARE_SYMBOL} IN (?, ?) AND option_type = ? AND strike = ? AND expiration = ?"
)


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
        """Sorted by `place_in_list`."""
        rows = self._db.execute(f"SELECT rowid, {_COLUMNS} FROM positions WHERE account_id = ?", (account_id,))
        holdings = merged(_holding(row[1:]) for row in sorted(rows))
        return sorted(holdings.values(), key=lambda holding: place_in_list(holding.instrument))

    def holding(self, account_id: str, instrument: Instrument) -> Holding:
        """It keeps the spelling that it was opened with. Its quantity is 0 if the account holds none."""
        return _as_one(self._lots(account_id, instrument), instrument)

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

    def save(self, account_id: str, holding: Holding) -> None:
        self.change(account_id, holding.instrument, lambda _: holding)

    def change(
        self, account_id: str, instrument: Instrument, changed: Callable[[Holding], Holding]
    ) -> tuple[Holding, Holding]:
        """Save what `changed` makes of the holding. Returns the holding before and after."""
        lots = self._lots(account_id, instrument)
        before = _as_one(lots, instrument)
        after = changed(before)
        amounts = str(after.quantity), str(after.exact_cost)
        if len(lots) == 1 and after.quantity and after.instrument == before.instrument:
            [rowid] = lots
            self._db.execute("UPDATE positions SET quantity = ?, cost = ? WHERE rowid = ?", (*amounts, rowid))
            return before, after
        for rowid in lots:
            self._db.execute("DELETE FROM positions WHERE rowid = ?", (rowid,))
        if after.quantity:
            self._db.execute(
                f"INSERT INTO positions (account_id, {_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?)",
                (account_id, *instrument_to_columns(after.instrument), *amounts),
            )
        return before, after

    def delete_all(self, account_id: str) -> None:
        self._db.execute("DELETE FROM positions WHERE account_id = ?", (account_id,))

    def _lots(self, account_id: str, instrument: Instrument) -> dict[int, Holding]:
        """The rows of the instrument under any spelling, by rowid and oldest first."""
        key = symbol_key(instrument.symbol)
        bare = key.translate(_PUNCTUATION)
        _, *option = instrument_to_columns(instrument)
        # An index may be spelled `$SPX.X`.
        rows = self._db.execute(_LOTS, (account_id, bare, f"{bare}X", *option)).fetchall()
        return {row[0]: _holding(row[1:]) for row in sorted(rows) if symbol_key(row[1]) == key}


def _as_one(lots: dict[int, Holding], instrument: Instrument) -> Holding:
    return merged(lots.values())[instrument.key] if lots else Holding(instrument)


@lru_cache(maxsize=8192)
def _holding(values: tuple[Any, ...]) -> Holding:
    """Cached by the row's whole text, since few rows change from one read to the next."""
    symbol, option_type, strike, expiration, quantity, cost = values
    instrument = instrument_from_columns(symbol, option_type, strike, expiration)
    return Holding.at_exact_cost(instrument, Decimal(quantity), Decimal(cost))


def place_in_list(instrument: Instrument) -> tuple[str, date, Decimal | int, str]:
    """By symbol, and then by expiration and strike. A stock comes before its options."""
    symbol, option_type, strike, expiration = instrument
    return symbol, expiration or date.min, strike or 0, option_type or ""
