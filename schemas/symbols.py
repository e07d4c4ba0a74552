"""When two spellings are one symbol, and which symbols are those of bonds.

Brokers, data vendors and people punctuate the same ticker differently, and an option's root has no punctuation at all.
A symbol is always shown as its backend spells it, and always compared by its key.
"""

import re
from functools import lru_cache

UNKNOWN_SYMBOL = "UNKNOWN"
"""The symbol of a position that has none. Its value still counts."""

_INDEX_MARKS = re.compile(r"^\$(.*?)(?:\.X)?$|^\^(.*)$")
_SEPARATORS = re.compile(r"(?<=.)[./\- ]")
"""Not at the start: `/ES` is a future, and `ES` a stock."""
_ISIN_OR_CUSIP = re.compile("[A-Z]{2}[A-Z0-9]{9}[0-9]|[0-9]{3}[A-Z0-9]{5}[0-9]")


@lru_cache(maxsize=16_384)
def symbol_key(symbol: str) -> str:
    """Equal for `BRK.B`, `BRK/B`, `BRK-B` and `BRKB`; for `SPX`, `$SPX` and `^SPX`; and for `ETH/USD` and `ETHUSD`."""
    text = symbol.strip().upper()
    index = _INDEX_MARKS.fullmatch(text)
    if index:
        text = index[1] or index[2] or text
    return _SEPARATORS.sub("", text) or text


def is_bond(symbol: str) -> bool:
    """A bond has no ticker. Its price is a percentage of its face value, and its accrued interest is paid on top."""
    return _ISIN_OR_CUSIP.fullmatch(symbol) is not None
