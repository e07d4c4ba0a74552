"""What differs between two snapshots of one account."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from decimal import Decimal
from typing import Generic, TypeVar

from foliocast_client.structs import OptionPosition, PendingTrade, Snapshot, StockPosition, Trade

RECENT_TRADES = 20
"""How many of the newest trades a snapshot holds."""

Position = StockPosition | OptionPosition
Row = TypeVar("Row")

_INDEX_MARKS = re.compile(r"^\$(.*?)(?:\.X)?$|^\^(.*)$")
_SEPARATORS = re.compile(r"(?<=.)[./\- ]")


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
    """Raises `ValueError` if the two are of different accounts."""
    if before.account.account_id != after.account.account_id:
        raise ValueError(f"{before.account.account_id!r} and {after.account.account_id!r} are different accounts.")
    pairs = list(_differing_positions(before, after))
    trades = _new_trades(before, after)
    old_orders = {order.trade_id: order for order in before.pending_trades}
    new_orders = {order.trade_id: order for order in after.pending_trades}
    kept_orders = [Change(old_orders[key], order) for key, order in new_orders.items() if key in old_orders]
    return Changes(
        cash_change=after.account.balance - before.account.balance,
        positions_opened=tuple(new for old, new in pairs if new and not old),
        positions_closed=tuple(old for old, new in pairs if old and not new),
        positions_changed=tuple(Change(old, new) for old, new in pairs if old and new),
        trades=tuple(reversed(trades)),
        trades_may_be_missing=len(trades) >= RECENT_TRADES,
        orders_added=tuple(order for key, order in new_orders.items() if key not in old_orders),
        orders_ended=tuple(order for key, order in old_orders.items() if key not in new_orders),
        orders_changed=tuple(change for change in kept_orders if change.before != change.after),
    )


def _differing_positions(before: Snapshot, after: Snapshot) -> Iterator[tuple[Position | None, Position | None]]:
    """A broker can list one instrument in several rows, so rows of equal quantity are paired off first."""
    old_rows = _by_instrument(before)
    new_rows = _by_instrument(after)
    for instrument in old_rows | new_rows:
        unpaired = old_rows[instrument]
        differing = []
        for row in new_rows[instrument]:
            same = next((old for old in unpaired if old.quantity == row.quantity), None)
            if same is None:
                differing.append(row)
            else:
                unpaired.remove(same)
        for row in differing:
            yield (unpaired.pop(0) if unpaired else None), row
        for row in unpaired:
            yield row, None


def _by_instrument(snapshot: Snapshot) -> defaultdict[Hashable, list[Position]]:
    rows: defaultdict[Hashable, list[Position]] = defaultdict(list)
    for stock in snapshot.stock_positions:
        rows[symbol_key(stock.symbol)].append(stock)
    for option in snapshot.option_positions:
        rows[symbol_key(option.symbol), option.option_type, option.strike, option.expiration].append(option)
    return rows


def _new_trades(before: Snapshot, after: Snapshot) -> list[Trade]:
    """Newest first."""
    known = {trade.trade_id for trade in before.recent_trades}
    trades = list(after.recent_trades)
    # When a trade is taken back, an old one that the earlier snapshot had no room for comes into view at the end.
    if len(before.recent_trades) >= RECENT_TRADES and any(trade.trade_id in known for trade in trades):
        while trades[-1].trade_id not in known:
            trades.pop()
    return [trade for trade in trades if trade.trade_id not in known]


def symbol_key(symbol: str) -> str:
    """Equal for the spellings that foliocast takes for one symbol, such as `BRK.B` and `BRK-B`."""
    text = symbol.strip().upper()
    index = _INDEX_MARKS.fullmatch(text)
    if index:
        text = index[1] or index[2] or text
    return _SEPARATORS.sub("", text) or text
