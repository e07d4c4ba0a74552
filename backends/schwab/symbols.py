"""How Schwab spells a symbol: a share class after a slash, as in `BRK/B`, and an index after a dollar, as in `$SPX`."""

import re

from schemas.symbols import symbol_key

_INDEX_NAMES = "SPX XSP OEX XEO NDX XND RUT MRUT RUI RUA DJI DJX DJT DJU COMPX VIX VVIX VXN RVX SOX TNX TYX FVX IRX"
_INDICES = frozenset(_INDEX_NAMES.split())
"""Known without a mark. Any other bare name is a stock, because an index must not stand in for a delisted one."""

_COULD_END_IN_A_CLASS = re.compile("[A-Z]{2,5}[ABC]")


def spellings(symbol: str) -> list[str]:
    """What Schwab may call `symbol`, the likeliest first. There are at most two, and each has its `symbol_key`."""
    text = symbol.strip().upper()
    key = symbol_key(text)
    if key in _INDICES:
        return [f"${key}"]
    if text.startswith("^"):
        return [f"${key}"]
    if text.startswith("$"):
        return [f"${key}", _with_slash(text[1:])]  # people also put a dollar sign before a stock's ticker
    if _COULD_END_IN_A_CLASS.fullmatch(text):
        return [text, f"{text[:-1]}/{text[-1]}"]  # an option's root has no punctuation, as in `BRKB`
    return [_with_slash(text)]


def _with_slash(symbol: str) -> str:
    return re.sub("[. -]", "/", symbol)
