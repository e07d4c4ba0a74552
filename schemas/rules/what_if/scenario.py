"""A change of the market."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property

from schemas.symbols import symbol_key

ZERO = Decimal(0)


@dataclass(frozen=True, kw_only=True)
class Scenario:
    """By default, nothing changes."""

    price_change_pct: Decimal = ZERO
    """Of every underlying that `moves` does not name. -10 is a fall by a tenth."""
    moves: Mapping[str, Decimal] = field(default_factory=dict)
    """The percentage of single underlyings, in any spelling."""
    vol_change_points: Decimal = ZERO
    """5 takes a volatility of 20% to 25%."""
    days: Decimal = ZERO

    def move_of(self, symbol: str) -> Decimal | None:
        """What `moves` says of the symbol."""
        return self._moves_by_key.get(symbol_key(symbol))

    def change_pct_of(self, symbol: str) -> Decimal:
        move = self.move_of(symbol)
        return self.price_change_pct if move is None else move

    def changes_options_on(self, symbol: str) -> bool:
        return bool(self.change_pct_of(symbol) or self.vol_change_points or self.days)

    @property
    def changes_anything(self) -> bool:
        return bool(self.price_change_pct or any(self.moves.values()) or self.vol_change_points or self.days)

    @cached_property
    def _moves_by_key(self) -> dict[str, Decimal]:
        return {symbol_key(symbol): change_pct for symbol, change_pct in self.moves.items()}


def moved(amount: Decimal, change_pct: Decimal) -> Decimal:
    return amount + amount * change_pct / 100
