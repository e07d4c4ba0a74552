"""What a what-if comes to."""

from datetime import date
from decimal import Decimal

import msgspec

from schemas.instruments import OptionType, Side
from schemas.snapshot import Greeks, Notice
from schemas.times import NewYorkTime


class Totals(msgspec.Struct, frozen=True, kw_only=True):
    """The figures of the same names in a snapshot. `balance` is cash."""

    equity: Decimal | None
    balance: Decimal | None
    greeks: dict[str, Greeks]


class Effect(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What becomes of one position. Prices are per share, and what is not known is null."""

    symbol: str
    option_type: OptionType | None = None
    strike: Decimal | None = None
    expiration: date | None = None
    quantity: Decimal | None
    """After the trades."""
    price_before: Decimal | None
    price_after: Decimal | None
    pl: Decimal | None
    """With what its trades lose to the spread between bid and ask."""
    account: str | None = None
    """Only in a group's what-if."""


class AssumedFill(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One trade, or one leg of it, as it was taken to be made."""

    symbol: str
    option_type: OptionType | None = None
    strike: Decimal | None = None
    expiration: date | None = None
    side: Side
    quantity: Decimal
    price: Decimal
    account: str | None = None
    """Only in a group's what-if."""


class WhatIf(msgspec.Struct, frozen=True, kw_only=True):
    """An account or a group under one scenario."""

    as_of: NewYorkTime
    """The account's clock, from which the scenario's days count."""
    before: Totals
    after: Totals
    pl: Decimal | None
    positions: list[Effect]
    """Every position that gains or loses, the largest effect first, and then those that cannot be repriced."""
    trades: list[AssumedFill]
    not_held: list[str]
    """The symbols in `moves` that match no position and no trade."""
    warnings: list[Notice]
    pl_by_account: dict[str, Decimal | None] = {}
    """Only for a group."""
