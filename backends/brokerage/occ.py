"""The Options Clearing Corporation's option symbols, such as `SPY260620C00540000`.

A symbol is a root, the expiration as `YYMMDD`, `C` or `P`, and the strike in thousandths of a dollar. Some brokers pad
the root with spaces to six characters.
"""

import re
from datetime import date
from decimal import Decimal
from typing import NamedTuple

from schemas.instruments import Instrument, OptionType
from schemas.symbols import symbol_key

_SYMBOL = re.compile(
    r"(?P<root>[A-Z0-9.$/]{1,6}) *"
    r"(?P<year>[0-9]{2})(?P<month>[0-9]{2})(?P<day>[0-9]{2})"
    r"(?P<type>[CP])"
    r"(?P<strike>[0-9]{8})"
)

INDEX_OF_ROOT = {"SPXW": "SPX", "NDXP": "NDX", "RUTW": "RUT", "VIXW": "VIX", "DJXW": "DJX"}
"""An index's weekly and daily options have a root of their own."""


class OccSymbol(NamedTuple):
    """What an option symbol says."""

    root: str
    underlying: str
    """The root without an adjusted contract's digit, or the index that the root stands for. It has no punctuation."""
    option_type: OptionType
    strike: Decimal
    expiration: date
    adjusted: bool
    """The contract does not deliver 100 shares. Its root is then the underlying and one digit."""

    @property
    def option(self) -> Instrument:
        return Instrument(self.underlying, self.option_type, self.strike, self.expiration)


def parse(symbol: str) -> OccSymbol | None:
    """None if `symbol` is not an option symbol."""
    parts = _SYMBOL.fullmatch(symbol)
    if parts is None:
        return None
    try:
        expiration = date(2000 + int(parts["year"]), int(parts["month"]), int(parts["day"]))
    except ValueError:
        return None
    root = parts["root"]
    adjusted = len(root) > 1 and root[-1].isdigit()
    standard_root = root[:-1] if adjusted else root
    return OccSymbol(
        root=root,
        underlying=INDEX_OF_ROOT.get(standard_root, standard_root),
        option_type="call" if parts["type"] == "C" else "put",
        strike=Decimal(parts["strike"]) / 1000,
        expiration=expiration,
        adjusted=adjusted,
    )


def roots_of(symbol: str) -> list[str]:
    """The roots that a standard option on `symbol` may have. Where two list the same contract, the first is meant."""
    key = symbol_key(symbol)
    return [key, *(root for root, index in INDEX_OF_ROOT.items() if index == key)]


def symbols_of(option: Instrument, *, padded: bool = False) -> list[str]:
    """The option's symbol under each of `roots_of` its underlying."""
    return [symbol_of(option._replace(symbol=root), padded=padded) for root in roots_of(option.symbol)]


def symbol_of(option: Instrument, *, padded: bool = False) -> str:
    assert option.option_type and option.strike and option.expiration
    root = re.sub("[^A-Z0-9]", "", symbol_key(option.symbol))
    if padded:
        root = root.ljust(6)
    letter = "C" if option.option_type == "call" else "P"
    return f"{root}{option.expiration:%y%m%d}{letter}{int(option.strike * 1000):08}"
