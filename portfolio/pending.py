"""Choosing some of a snapshot's pending trades, when there are too many for one answer.

The legs of one order stay together. One leg of a spread without the other would look like a naked option.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Sequence
from decimal import Decimal

from portfolio.results import PendingPage
from schemas.groups import account_of_row
from schemas.instruments import Instrument
from schemas.snapshot import PendingTrade
from schemas.symbols import symbol_key

Legs = list[PendingTrade]
_OrderKey = tuple[str, str]
"""The account and the id. In a group, two accounts can have orders of one id."""


def most_important(trades: Sequence[PendingTrade], most: int) -> list[PendingTrade]:
    """Up to `most` of the trades, in their given order: first the plans, which await an answer, then the largest."""
    kept: set[_OrderKey] = set()
    room = most
    for legs in sorted(by_order(trades), key=_importance, reverse=True):
        if len(legs) <= room:
            kept.add(_order_key(legs[0]))
            room -= len(legs)
    return [trade for trade in trades if _order_key(trade) in kept]


def page(trades: Sequence[PendingTrade], symbols: Collection[str], offset: int, size: int) -> PendingPage:
    """`size` trades in those symbols, and any further legs of the last. No symbols means all, and a size of 0 no limit.

    The order is by name, so that moving prices do not shuffle the pages.
    """
    wanted = {symbol_key(symbol) for symbol in symbols}
    rows: list[PendingTrade] = []
    for legs in sorted(by_order(trades), key=lambda legs: (legs[0].symbol, _order_key(legs[0]))):
        if not wanted or any(symbol_key(leg.symbol) in wanted for leg in legs):
            rows += legs
    end = offset + size if size else len(rows)
    while end < len(rows) and _order_key(rows[end]) == _order_key(rows[end - 1]):
        end += 1
    return PendingPage(rows[offset:end], next_offset=end if end < len(rows) else None)


def _order_key(trade: PendingTrade) -> _OrderKey:
    return account_of_row(trade) or "", trade.order_id or trade.trade_id


def by_order(trades: Sequence[PendingTrade]) -> list[Legs]:
    """The legs of each order, with the orders in the order of their first legs."""
    by_id: dict[_OrderKey, Legs] = defaultdict(list)
    for trade in trades:
        by_id[_order_key(trade)].append(trade)
    return list(by_id.values())


def _importance(legs: Legs) -> tuple[bool, Decimal | float]:
    is_plan = legs[0].stage in ("planned", "awaiting_approval")
    return is_plan, max(_dollars(leg) for leg in legs)


def _dollars(trade: PendingTrade) -> Decimal | float:
    """A trade of unknown size might be the largest."""
    if trade.amount is not None:
        return trade.amount
    if trade.quantity is None or trade.price is None:
        return math.inf
    return abs(trade.quantity * trade.price) * Instrument.of(trade).multiplier
