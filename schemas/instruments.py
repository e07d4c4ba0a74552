"""What can be held and traded."""

import re
from datetime import date
from decimal import Decimal
from functools import lru_cache
from typing import Literal, NamedTuple, Protocol, Self, TypedDict

from schemas.symbols import symbol_key

Side = Literal["buy", "sell"]
OptionType = Literal["call", "put"]
SIDES: tuple[Side, ...] = ("buy", "sell")
OPTION_TYPES: tuple[OptionType, ...] = ("call", "put")

SHARES_PER_CONTRACT = 100
SYMBOL = re.compile(r"[$^]?[A-Z0-9]{1,21}([./-][A-Z0-9]{1,4})?")
"""A ticker such as SPY, with an index's prefix ($SPX, ^VIX) or a share class (BRK.B) if it has one."""


class NamesInstrument(Protocol):
    """Any row with a symbol, such as a position, an order or a trade. An option's row also has the option's fields."""

    @property
    def symbol(self) -> str: ...


class InstrumentFields(TypedDict):
    """An instrument as keyword arguments, for building a row that names it."""

    symbol: str
    option_type: OptionType | None
    strike: Decimal | None
    expiration: date | None


class Instrument(NamedTuple):
    """A stock, or with the other three fields an option on it."""

    symbol: str
    option_type: OptionType | None = None
    strike: Decimal | None = None
    expiration: date | None = None

    @classmethod
    def of(cls, row: NamesInstrument) -> Self:
        option_type = getattr(row, "option_type", None)
        if option_type is None:
            return cls(row.symbol)
        return cls(row.symbol, option_type, getattr(row, "strike", None), getattr(row, "expiration", None))

    @property
    def key(self) -> "Instrument":
        """Equal for the same instrument, however its symbol is spelled. Compare by it, and never show it."""
        symbol = symbol_key(self.symbol)
        if symbol == self.symbol:
            return self
        return Instrument(symbol, self.option_type, self.strike, self.expiration)

    @property
    def is_option(self) -> bool:
        return self.option_type is not None

    @property
    def multiplier(self) -> int:
        """The shares in one unit. Prices are per share."""
        return 1 if self.option_type is None else SHARES_PER_CONTRACT

    def fields(self) -> InstrumentFields:
        return InstrumentFields(
            symbol=self.symbol, option_type=self.option_type, strike=self.strike, expiration=self.expiration
        )

    def __str__(self) -> str:
        if self.strike is None:
            return self.symbol
        return f"{self.symbol} {self.expiration} {self.strike.normalize():f} {self.option_type}"


def key_of(row: NamesInstrument) -> Instrument:
    """`Instrument.of(row).key`, made quick for a loop over thousands of stocks."""
    if getattr(row, "option_type", None) is None:
        return _key_of_stock(row.symbol)
    return Instrument.of(row).key


@lru_cache(maxsize=16_384)
def _key_of_stock(symbol: str) -> Instrument:
    return Instrument(symbol).key


def signed(side: Side, quantity: Decimal) -> Decimal:
    """What a trade adds to the holding."""
    return quantity if side == "buy" else -quantity
