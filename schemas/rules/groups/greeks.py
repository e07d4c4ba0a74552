"""Each underlying's greeks over several accounts."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from typing import NamedTuple

from schemas.rules.assembly import total
from schemas.snapshot import Greeks, StockPosition
from schemas.symbols import UNKNOWN_SYMBOL, symbol_key

_ZERO = Decimal(0)
_UNKNOWN = Greeks(delta=None, gamma=None, theta=None, vega=None)


class Exposure(NamedTuple):
    """One account's. It has greeks only for the underlyings of its options, and they include its shares of those."""

    greeks: Mapping[str, Greeks]
    stocks: Sequence[StockPosition]


def add_greeks(exposures: Sequence[Exposure], *, is_whole: bool) -> dict[str, Greeks]:
    """Shares in one account count towards the options in another."""
    spellings: dict[str, str] = {}
    for exposure in exposures:
        for symbol in exposure.greeks:
            spellings.setdefault(symbol_key(symbol), symbol)
    if not is_whole or not spellings or any(has_unread_row(exposure.stocks) for exposure in exposures):
        return dict.fromkeys(spellings.values(), _UNKNOWN)

    terms: dict[str, list[Greeks]] = defaultdict(list)
    for exposure in exposures:
        own = {symbol_key(symbol): greeks for symbol, greeks in exposure.greeks.items()}
        for key, greeks in own.items():
            terms[key].append(greeks)
        for stock in exposure.stocks:
            key = symbol_key(stock.symbol)
            if key in spellings and key not in own:
                terms[key].append(Greeks(delta=stock.quantity, gamma=_ZERO, theta=_ZERO, vega=_ZERO))
    return {symbol: _sum_of(terms[key]) for key, symbol in spellings.items()}


def has_unread_row(stocks: Iterable[StockPosition]) -> bool:
    """Such a row may hold anything, so no instrument's total is known."""
    return any(stock.symbol == UNKNOWN_SYMBOL and stock.quantity is None for stock in stocks)


def _sum_of(terms: Sequence[Greeks]) -> Greeks:
    return Greeks(
        delta=total(term.delta for term in terms),
        gamma=total(term.gamma for term in terms),
        theta=total(term.theta for term in terms),
        vega=total(term.vega for term in terms),
    )
