"""Option symbols: a root, `YYMMDD`, `C` or `P`, and the strike in thousandths. Schwab pads the root to six."""

import re
from datetime import date
from decimal import Decimal
from typing import NamedTuple

from schemas.instruments import Instrument, OptionType

_SYMBOL = re.compile(r"([A-Z0-9.$/]{1,6}) *([0-9]{2})([0-9]{2})([0-9]{2})([CP])([0-9]{8})")


class Parsed(NamedTuple):
    option: Instrument
    adjusted: bool
    """A root that ends in a digit marks a contract that does not deliver 100 shares."""


def parse(symbol: str) -> Parsed | None:
    if not (parts := _SYMBOL.fullmatch(symbol)):
        return None
    try:
        expiration = date(2000 + int(parts[2]), int(parts[3]), int(parts[4]))
    except ValueError:
        return None
    root, adjusted = parts[1], len(parts[1]) > 1 and parts[1][-1].isdigit()
    option_type: OptionType = "call" if parts[5] == "C" else "put"
    return Parsed(
        Instrument(root[:-1] if adjusted else root, option_type, Decimal(parts[6]) / 1000, expiration), adjusted
    )


def write(option: Instrument, *, padded: bool = False) -> str:
    assert option.option_type and option.strike and option.expiration
    root = re.sub("[^A-Z0-9]", "", option.symbol).ljust(6 if padded else 0)
    return f"{root}{option.expiration:%y%m%d}{option.option_type[0].upper()}{int(option.strike * 1000):08}"
