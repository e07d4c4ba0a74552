"""What an account's owner has decided about its orders: limits, approval and halts."""

from decimal import Decimal
from typing import Literal, NamedTuple

from msgspec.structs import asdict, replace

from schemas.symbols import symbol_key
from schemas.times import UtcTime
from schemas.wire import CheckedStruct


class OrderRules(CheckedStruct, frozen=True, kw_only=True, omit_defaults=True):
    """Each field is None if that rule is not set. docs/safe-trading.md says what each means."""

    max_order: Decimal | None = None
    max_daily: Decimal | None = None
    max_position_pct: Decimal | None = None
    symbols: tuple[str, ...] | None = None
    approve_over: Decimal | None = None

    @property
    def any_set(self) -> bool:
        return self != NO_RULES

    def updated_by(self, newer: "OrderRules") -> "OrderRules":
        """A rule that `newer` does not set stays as it is."""
        return replace(self, **{name: value for name, value in asdict(newer).items() if value is not None})

    def unset_in(self, other: "OrderRules") -> "OrderRules":
        """Only those that `other` does not set."""
        return replace(self, **{name: None for name, value in asdict(other).items() if value is not None})

    def without(self, withdrawn: "OrderRules") -> "OrderRules":
        """A rule that has another value than was withdrawn stays: someone else has set it."""
        return replace(
            self, **{name: None for name, value in asdict(withdrawn).items() if value == getattr(self, name)}
        )

    def tightened_by(self, other: "OrderRules") -> "OrderRules":
        """The rules that allow only what both do."""
        symbols = other.symbols if self.symbols is None else self.symbols
        if symbols is not None and other.symbols is not None:
            others = set(map(symbol_key, other.symbols))
            symbols = tuple(symbol for symbol in symbols if symbol_key(symbol) in others)
        return OrderRules(
            max_order=_lower(self.max_order, other.max_order),
            max_daily=_lower(self.max_daily, other.max_daily),
            max_position_pct=_lower(self.max_position_pct, other.max_position_pct),
            symbols=symbols,
            approve_over=_lower(self.approve_over, other.approve_over),
        )


NO_RULES = OrderRules()

HaltLevel = Literal["all", "reducing"]
"""`reducing` still lets through the orders that reduce a position."""


class Halt(NamedTuple):
    """A person's stop on new orders."""

    level: HaltLevel
    since: UtcTime


class Restrictions(NamedTuple):
    """All that binds one account's orders at one moment."""

    rules: OrderRules = NO_RULES
    halt: Halt | None = None

    @property
    def any_set(self) -> bool:
        return self.rules.any_set or self.halt is not None


def _lower(one: Decimal | None, other: Decimal | None) -> Decimal | None:
    return min((limit for limit in (one, other) if limit is not None), default=None)
