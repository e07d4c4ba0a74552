"""The profit that each fill took, at average cost."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import NamedTuple

from schemas.activity import Fill, Movement
from schemas.instruments import Instrument, key_of, signed
from schemas.rules.history.books import NOT_HELD, Books, Held
from schemas.rules.history.explaining import COIN_FEE_SHARE
from schemas.rules.holdings import cents
from schemas.symbols import symbol_key

_HIGHEST_FEE = 50


class Realized(NamedTuple):
    """What one fill realized."""

    trade_id: str
    reduces: bool
    """Whether it reduced a position, or may have."""
    amount: Decimal | None = None
    """None if it reduced none, or if what that position had cost is not known."""


def realized_by(
    fills: Sequence[Fill], movements: Sequence[Movement], earlier: Books | None, later: Books
) -> list[Realized]:
    """For the fills between two records. Without the earlier one, the quantities are worked back from the later."""
    by_instrument: dict[Instrument, list[Fill]] = defaultdict(list)
    for fill in fills:
        by_instrument[key_of(fill.trade)].append(fill)
    adjusted = {symbol_key(name) for each in movements if each.kind != "fee" for name in each.symbols}

    results = []
    for key, its_fills in by_instrument.items():
        start = _start(key, its_fills, earlier, later, is_adjusted=key.symbol in adjusted)
        for fill, worked_out in zip(its_fills, _follow(start, its_fills, key.multiplier), strict=True):
            if fill.realized_pl is None:
                results.append(worked_out)
            else:
                results.append(Realized(fill.trade.trade_id, True, fill.realized_pl))
    return results


def _start(key: Instrument, fills: Sequence[Fill], earlier: Books | None, later: Books, *, is_adjusted: bool) -> Held:
    """What was held before the fills."""
    unknown = Held(None, None, None)
    end = later.held.get(key, NOT_HELD).quantity
    if end is None:
        return unknown
    worked_back = end - sum(signed(fill.trade.side, fill.trade.quantity) for fill in fills)
    tolerance = COIN_FEE_SHARE * sum(fill.trade.quantity for fill in fills if fill.trade.side == "buy")
    if earlier is None:
        is_fractional = worked_back % 1 != 0
        if worked_back == 0 or (is_fractional and abs(worked_back) <= tolerance):
            return NOT_HELD
        return unknown if is_adjusted else Held(worked_back, None, None)
    start = earlier.held.get(key, NOT_HELD)
    if start.quantity is not None and abs(start.quantity - worked_back) <= tolerance:
        return start
    # Something else has changed the quantity too, such as a split, and whether before the fills or after is not known.
    if all(fill.trade.side == "buy" for fill in fills) and min(start.quantity or 0, worked_back) >= 0:
        return NOT_HELD  # either way they only added
    return unknown


def _follow(start: Held, fills: Sequence[Fill], multiplier: int) -> Iterator[Realized]:
    quantity = start.quantity
    cost = start.cost
    for fill in fills:
        trade = fill.trade
        if quantity is None:
            yield Realized(trade.trade_id, True)
            continue
        change = signed(trade.side, trade.quantity)
        unit_price = trade.price * multiplier
        if not _is_priced_in_dollars(fill, trade.quantity * unit_price):
            cost = None
        if quantity * change >= 0:
            cost = None if cost is None else cost + change * unit_price
            yield Realized(trade.trade_id, False)
        else:
            closed = min(-change, quantity, key=abs)
            closed_cost = None if cost is None else cost * closed / quantity
            profit = None if closed_cost is None else cents(closed * unit_price - closed_cost)
            yield Realized(trade.trade_id, True, profit)
            if closed == quantity:
                cost = (quantity + change) * unit_price
            elif cost is not None and closed_cost is not None:
                cost -= closed_cost
        quantity += change


def _is_priced_in_dollars(fill: Fill, amount: Decimal) -> bool:
    """A bond's price is a percentage, and that of one coin may be in another."""
    if fill.cash is None or amount == 0:
        return True
    return fill.cash != 0 and abs(abs(fill.cash) - amount) <= abs(fill.cash) / 2 + _HIGHEST_FEE
