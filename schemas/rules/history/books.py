"""The part of a record that only an entry may change: its cash and its quantities."""

import hashlib
from collections.abc import Mapping
from decimal import Decimal
from typing import NamedTuple, Self

from schemas.instruments import Instrument, key_of
from schemas.rules.assembly import total
from schemas.snapshot import Position, Snapshot

_VALUE_TOLERANCE = Decimal("0.01")


class Held(NamedTuple):
    """All the rows of one instrument, added up. None is unknown."""

    quantity: Decimal | None
    cost: Decimal | None
    value: Decimal | None


NOT_HELD = Held(Decimal(0), Decimal(0), Decimal(0))


class Books(NamedTuple):
    """An account's cash, and what it holds by each instrument's key."""

    cash: Decimal
    held: Mapping[Instrument, Held]

    @classmethod
    def of(cls, snapshot: Snapshot) -> Self:
        held: dict[Instrument, Held] = {}
        for position in snapshot.positions:
            key = key_of(position)
            row = Held(_quantity(position, snapshot), _cost(position, key.multiplier), position.market_value)
            if key in held:
                row = Held(*map(total, zip(held[key], row, strict=True)))
            held[key] = row
        return cls(snapshot.account.balance, held)


def holdings_digest(snapshot: Snapshot, newest_trade_id: str | None) -> str:
    """Equal for two records that differ only in their prices and their pending trades."""
    quantities = sorted(f"{key_of(row)} {_plain(_quantity(row, snapshot))}" for row in snapshot.positions)
    return _digest([_plain(snapshot.account.balance), newest_trade_id, quantities])


def orders_digest(snapshot: Snapshot) -> str:
    return _digest(sorted(f"{trade.trade_id} {trade.stage}" for trade in snapshot.pending_trades))


def _quantity(position: Position, snapshot: Snapshot) -> Decimal | None:
    """A file's row that has only a value is counted in dollars, since a change in it may as well be a purchase."""
    if position.quantity is None and snapshot.is_from_a_file:
        return position.market_value
    return position.quantity


def _cost(position: Position, multiplier: int) -> Decimal | None:
    """None also for what is not worth its quantity times its price, as a bond is not."""
    if position.quantity is None or position.avg_price is None:
        return None
    shares = position.quantity * multiplier
    if position.market_value is not None and position.current_price is not None:
        difference = abs(position.market_value - shares * position.current_price)
        if difference > 1 + _VALUE_TOLERANCE * abs(position.market_value):
            return None
    return shares * position.avg_price


def _plain(amount: Decimal | None) -> str:
    return "?" if amount is None else f"{amount.normalize():f}"


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:12]
