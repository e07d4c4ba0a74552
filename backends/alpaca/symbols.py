"""From any spelling of a symbol to Alpaca's own."""

import re
from typing import Literal, NamedTuple

from backends.brokerage import occ
from schemas.symbols import symbol_key

Kind = Literal["stock", "coin", "index"]

_INDICES = ("SPX", "XSP", "NDX", "RUT", "VIX", "DJX", "OEX", "XEO")
"""Those that have options. Any other index is known only by its `$` or `^`."""
_PAIR = re.compile("([A-Z]{2,})[./-](USD|USDT|USDC|BTC)|([A-Z]{3,})(USD|USDT|USDC|BTC)")
"""Without a separator a pair has at least six letters, and a stock at most five."""
_ROOT_WITH_SHARE_CLASS = re.compile("([A-Z]{1,4})([ABC])")


class Listing(NamedTuple):
    """A symbol as Alpaca's data host spells it. Each kind has a route of its own."""

    kind: Kind
    symbol: str


def listing(symbol: str) -> Listing | None:
    """None if Alpaca can have no such symbol, which would fail a request for all the others too."""
    key = symbol_key(symbol)
    if not re.fullmatch("[A-Z0-9]+", key):
        return None
    index = occ.INDEX_OF_ROOT.get(key, key)
    if index in _INDICES or symbol.startswith(("$", "^")):
        return Listing("index", index)
    text = symbol.strip().upper()
    pair = _PAIR.fullmatch(text)
    if pair:
        return Listing("coin", "/".join(part for part in pair.groups() if part))
    return Listing("stock", re.sub("[/ -]", ".", text))


def with_share_class(unknown: Listing) -> Listing | None:
    """What a stock that Alpaca does not know may stand for: `BRKB` is the root of the options on `BRK.B`."""
    root = _ROOT_WITH_SHARE_CLASS.fullmatch(unknown.symbol)
    if unknown.kind != "stock" or root is None:
        return None
    return Listing("stock", f"{root[1]}.{root[2]}")
