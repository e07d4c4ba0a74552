"""The `copies` table: what an account that was opened from a positions export keeps of it.

The structs here are stored as JSON, so their field names are part of the database's format.
"""

import sqlite3
from collections.abc import Mapping, Sequence
from decimal import Decimal
from functools import lru_cache
from typing import NamedTuple

import msgspec

from schemas.instruments import Instrument


class Lot(msgspec.Struct, frozen=True):
    """One row of the export that a paper account can hold. What the file does not say is None."""

    line: int
    instrument: Instrument
    quantity: Decimal
    price: Decimal | None
    value: Decimal | None
    cost: Decimal | None
    first_value: Decimal | None = None
    """What it was worth when it was first copied, if the file has no value."""


class Original(msgspec.Struct, frozen=True):
    """What was copied. A reset opens it again."""

    cash: Decimal
    lots: list[Lot]
    underlying_prices: dict[str, Decimal] = {}
    """By the symbol's key: the file's price of each option's stock, even from a row that is not held."""


class VolatilityFactor(msgspec.Struct, frozen=True, order=True):
    """What the market's implied volatility is multiplied by, at one expiry (in seconds) and strike (in ticks)."""

    expiry: int
    strike: float
    factor: float


class Anchor(msgspec.Struct, frozen=True, omit_defaults=True):
    """How one symbol's simulated prices differ for one account."""

    scale: float
    """Its price in ticks, for each cent of the market's price."""
    tick: Decimal
    half_spread: int
    """In ticks."""
    fixed_price: int | None = None
    """In ticks, for a fund whose price never moves."""
    volatility: tuple[VolatilityFactor, ...] = ()


Anchors = Mapping[str, Anchor]
"""By the symbol's key."""


class OpeningPrice(msgspec.Struct, frozen=True):
    """The price at which a holding started, and what all of it was then worth."""

    key: Instrument
    price: Decimal
    value: Decimal


class Copy(NamedTuple):
    """A row of the table. On real prices it has no anchors."""

    original: Original
    anchors: Anchors
    opening_prices: Sequence[OpeningPrice]


class CopyRepository:
    """Reads and writes copies. A row never changes while its account keeps its `books_id`."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def add(self, account_id: str, copy: Copy) -> None:
        self._db.execute(
            "INSERT INTO copies (account_id, original, anchors, opening_prices) VALUES (?, ?, ?, ?)",
            (account_id, *map(msgspec.json.encode, copy)),
        )

    def delete(self, account_id: str) -> None:
        self._db.execute("DELETE FROM copies WHERE account_id = ?", (account_id,))

    def original(self, account_id: str) -> Original | None:
        """None if the account is no copy."""
        row = self._db.execute("SELECT original FROM copies WHERE account_id = ?", (account_id,)).fetchone()
        return None if row is None else msgspec.json.decode(row[0], type=Original)

    def books_id(self, account_id: str) -> str | None:
        """None if the account is no copy."""
        query = "SELECT books_id FROM copies JOIN books USING (account_id) WHERE account_id = ?"
        row = self._db.execute(query, (account_id,)).fetchone()
        return None if row is None else row[0]

    def anchors(self, account_id: str) -> Anchors:
        row = self._db.execute("SELECT anchors FROM copies WHERE account_id = ?", (account_id,)).fetchone()
        return {} if row is None else msgspec.json.decode(row[0], type=dict[str, Anchor])

    def opening_prices(self, account_id: str) -> Mapping[Instrument, OpeningPrice]:
        """By the instrument's key."""
        row = self._db.execute("SELECT opening_prices FROM copies WHERE account_id = ?", (account_id,)).fetchone()
        return {} if row is None else _opening_prices(row[0])


@lru_cache(maxsize=16)
def _opening_prices(stored: bytes) -> Mapping[Instrument, OpeningPrice]:
    """Cached because every read on a copy's first day needs them."""
    return {each.key: each for each in msgspec.json.decode(stored, type=list[OpeningPrice])}
