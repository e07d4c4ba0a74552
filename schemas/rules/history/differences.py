"""How two snapshots of one account differ."""

import heapq
from collections import defaultdict
from collections.abc import Container, Iterable, Sequence

from msgspec.structs import replace

from schemas.history import Mover, QuantityChange
from schemas.instruments import Instrument, key_of
from schemas.rules.history.books import NOT_HELD, Books, Held
from schemas.rules.holdings import CENT
from schemas.snapshot import PendingTrade, Snapshot, Trade

MOVERS = 5


def quantities(before: Snapshot, after: Snapshot) -> list[QuantityChange]:
    """By name, stocks first."""
    changes = [
        QuantityChange(**instrument.fields(), quantity_before=old.quantity, quantity_after=new.quantity)
        for instrument, old, new in _held_in_either(before, after)
        if old.quantity != new.quantity
    ]
    return sorted(changes, key=lambda change: (change.option_type is not None, Instrument.of(change)))


def movers(before: Snapshot, after: Snapshot) -> list[Mover]:
    """The largest changes in value, either way. A position that lacks a value at either time is left out."""
    found = [
        Mover(**instrument.fields(), value_change=new.value - old.value)
        for instrument, old, new in _held_in_either(before, after)
        if old.value is not None and new.value is not None and old.value != new.value
    ]
    return heapq.nlargest(MOVERS, found, key=lambda mover: abs(mover.value_change))


def filled_orders(pending: Iterable[PendingTrade], later_fills: Iterable[Trade]) -> set[str]:
    """The ids of those that the fills which name their order have used up. A broker's fill has an id of its own."""
    by_order = defaultdict(list)
    for fill in later_fills:
        by_order[fill.order_id, key_of(fill), fill.side].append(fill)
    filled = set()
    for order in pending:
        ids = {order.trade_id, order.order_id or order.trade_id}
        fills = [fill for order_id in ids for fill in by_order[order_id, key_of(order), order.side]]
        if fills and _is_used_up(order, fills):
            filled.add(order.trade_id)
    return filled


def _is_used_up(order: PendingTrade, fills: Sequence[Trade]) -> bool:
    if order.quantity is not None:
        return sum(fill.quantity for fill in fills) >= order.quantity
    return order.amount is not None and sum(fill.quantity * fill.price for fill in fills) >= order.amount - 2 * CENT


def orders(
    before: Sequence[PendingTrade], after: Sequence[PendingTrade], executed: Container[str]
) -> tuple[list[PendingTrade], list[PendingTrade]]:
    """Those that are new or have reached another stage, and those that are gone.

    One that is gone has the status `executed` if its id is in `executed`. Otherwise it is `ended`, and may have
    filled in part, or by fills that its broker has not listed yet.
    """
    known = {(order.trade_id, order.stage) for order in before}
    still_pending = {order.trade_id for order in after}
    added = [order for order in after if (order.trade_id, order.stage) not in known]
    ended = [
        replace(order, status="executed" if order.trade_id in executed else "ended")
        for order in before
        if order.trade_id not in still_pending
    ]
    return added, ended


def _held_in_either(before: Snapshot, after: Snapshot) -> list[tuple[Instrument, Held, Held]]:
    """Each instrument in its latest spelling, with what was held of it before and after."""
    earlier = Books.of(before).held
    later = Books.of(after).held
    spellings = {key_of(position): Instrument.of(position) for position in (*before.positions, *after.positions)}
    return [(each, earlier.get(key, NOT_HELD), later.get(key, NOT_HELD)) for key, each in spellings.items()]
