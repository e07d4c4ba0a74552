"""What differs between two snapshots of one account."""

from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Context, Decimal, localcontext
from typing import Generic, TypeVar

from foliocast_client._positions import Position, by_instrument, is_short
from foliocast_client.structs import PendingTrade, Snapshot, Trade

RECENT_TRADES = 20
"""How many of the newest trades a snapshot holds."""
EXACT = Context(prec=100)
"""The caller's own context may be set to round."""

Row = TypeVar("Row")


@dataclass(frozen=True)
class Change(Generic[Row]):
    """One position or order, as each of the two snapshots has it."""

    before: Row
    after: Row


@dataclass(frozen=True, kw_only=True)
class Changes:
    """What happened to an account between two snapshots. It is false if nothing did, however prices moved."""

    cash_change: Decimal
    positions_opened: tuple[Position, ...]
    positions_closed: tuple[Position, ...]
    """As the earlier snapshot had them."""
    positions_changed: tuple[Change[Position], ...]
    """Those whose quantity differs, also from long to short."""
    trades: tuple[Trade, ...]
    """The new ones, oldest first."""
    trades_may_be_missing: bool
    """A snapshot holds only its newest 20 trades. If all 20 are new, there may have been more."""
    orders_added: tuple[PendingTrade, ...]
    """Plans and working orders, with a row for each leg."""
    orders_ended: tuple[PendingTrade, ...]
    """Filled, cancelled or lapsed, as the earlier snapshot had them."""
    orders_changed: tuple[Change[PendingTrade], ...]
    """Such as a plan that now works, or an order that was filled in part."""

    def __bool__(self) -> bool:
        return any(vars(self).values())


def compare(before: Snapshot, after: Snapshot) -> Changes:
    """An instrument's lots count as one position. Raises `ValueError` if the two are of different accounts."""
    if before.account.account_id != after.account.account_id:
        raise ValueError(f"{before.account.account_id!r} and {after.account.account_id!r} are different accounts.")
    with localcontext(EXACT):
        cash_change = after.account.balance - before.account.balance
        pairs = list(_paired_positions(before, after))
    trades = _new_trades(before, after)
    old_orders = {order.trade_id: order for order in before.pending_trades}
    new_orders = {order.trade_id: order for order in after.pending_trades}
    kept_orders = [Change(old_orders[key], order) for key, order in new_orders.items() if key in old_orders]
    return Changes(
        cash_change=cash_change,
        positions_opened=tuple(new for old, new in pairs if new and not old),
        positions_closed=tuple(old for old, new in pairs if old and not new),
        positions_changed=tuple(Change(old, new) for old, new in pairs if old and new and old.quantity != new.quantity),
        trades=tuple(reversed(trades)),
        trades_may_be_missing=len(trades) >= RECENT_TRADES,
        orders_added=tuple(order for key, order in new_orders.items() if key not in old_orders),
        orders_ended=tuple(order for key, order in old_orders.items() if key not in new_orders),
        orders_changed=tuple(change for change in kept_orders if change.before != change.after),
    )


def _paired_positions(before: Snapshot, after: Snapshot) -> Iterator[tuple[Position | None, Position | None]]:
    """Each position as it was and as it is. None where it is not held."""
    old_positions = by_instrument(before)
    new_positions = by_instrument(after)
    for instrument in old_positions | new_positions:
        old = old_positions.get(instrument, [])
        new = new_positions.get(instrument, [])
        if len(old) == len(new) == 1:  # also if it went from long to short
            yield old[0], new[0]
            continue
        old_sides = {is_short(position): position for position in old}
        new_sides = {is_short(position): position for position in new}
        for side in old_sides | new_sides:
            yield old_sides.get(side), new_sides.get(side)


def _new_trades(before: Snapshot, after: Snapshot) -> list[Trade]:
    """Newest first."""
    known = {trade.trade_id for trade in before.recent_trades}
    trades = list(after.recent_trades)
    # When a trade is taken back, an old one that the earlier snapshot had no room for comes into view at the end.
    if len(before.recent_trades) >= RECENT_TRADES and any(trade.trade_id in known for trade in trades):
        oldest_known = before.recent_trades[-1].executed_at
        while trades[-1].trade_id not in known and trades[-1].executed_at <= oldest_known:
            trades.pop()
    return [trade for trade in trades if trade.trade_id not in known]
