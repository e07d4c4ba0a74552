"""Choosing some of a snapshot's positions, when there are too many for one answer."""

import heapq
import math
from collections.abc import Collection, Sequence
from decimal import Decimal
from typing import TypeVar

from msgspec.structs import replace

from portfolio.results import PositionsPage
from schemas.groups import AnySnapshot, CombinedPosition
from schemas.instruments import Instrument
from schemas.rules.holdings import cents
from schemas.snapshot import OptionPosition, Position, StockPosition
from schemas.symbols import symbol_key

SnapshotT = TypeVar("SnapshotT", bound=AnySnapshot)
Valued = TypeVar("Valued", bound=Position | CombinedPosition)


def largest(positions: Sequence[Valued], most: int) -> list[Valued]:
    """By absolute market value. A position of unknown value might be the largest."""

    def size(position: Valued) -> Decimal | float:
        return math.inf if position.market_value is None else abs(position.market_value)

    return heapq.nlargest(most, positions, key=size)


def with_largest_positions(snapshot: SnapshotT, most: int) -> SnapshotT:
    """The snapshot without its smaller positions. The summary still covers them all."""
    kept = {id(position) for position in largest(snapshot.positions, most)}  # two rows may be equal
    return replace(
        snapshot,
        stock_positions=[position for position in snapshot.stock_positions if id(position) in kept],
        option_positions=[position for position in snapshot.option_positions if id(position) in kept],
    )


def page(snapshot: AnySnapshot, symbols: Collection[str], offset: int, size: int) -> PositionsPage:
    """Up to `size` positions in those symbols. No symbols means all, and a size of 0 no limit.

    The order is by name, stocks first, so that moving prices do not shuffle the pages.
    """
    wanted = {symbol_key(symbol) for symbol in symbols}
    rows = [row for row in snapshot.positions if not wanted or symbol_key(row.symbol) in wanted]
    rows.sort(key=lambda row: (isinstance(row, OptionPosition), Instrument.of(row)))
    held = {symbol_key(row.symbol) for row in rows}
    end = offset + size if size else len(rows)
    return PositionsPage(
        stock_positions=[row for row in rows[offset:end] if isinstance(row, StockPosition)],
        option_positions=[row for row in rows[offset:end] if isinstance(row, OptionPosition)],
        next_offset=end if end < len(rows) else None,
        not_held=[symbol for symbol in symbols if symbol_key(symbol) not in held],
    )


def weight_pct(position: Position | CombinedPosition, equity: Decimal | None) -> Decimal | None:
    """The market value as a percentage of equity. A share of no equity, or of a debt, has no meaning."""
    if position.market_value is None or equity is None or equity <= 0:
        return None
    return cents(100 * position.market_value / equity)
