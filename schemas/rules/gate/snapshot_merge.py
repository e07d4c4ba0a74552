"""Putting what only the gate knows into a snapshot: its plans, and the ids by which agents know their orders."""

from collections.abc import Sequence
from datetime import timedelta
from typing import TypeVar

from msgspec.structs import replace

from schemas.gated_orders import FOREVER, IN_DOUBT_FOR, GatedOrder
from schemas.held_orders import HeldOrder, HeldOrders
from schemas.instruments import key_of
from schemas.rules.assembly import with_warning
from schemas.rules.freshness import first_expiry
from schemas.rules.gate.terms import pending_rows
from schemas.rules.verifying import LISTS_LAG
from schemas.snapshot import RECENT_TRADES, Notice, PendingTrade, Snapshot, Trade
from schemas.times import UtcTime

Row = TypeVar("Row", PendingTrade, Trade)

LISTED_WITHIN = timedelta(seconds=10)
"""An order that a broker's lists still lack after this long may have been cancelled there."""
LOOK_AGAIN_AFTER = timedelta(seconds=1)
PLANS_UNKNOWN = Notice(
    "plans_unknown", "Plans at a broker and orders that wait for approval may be missing from `pending_trades`."
)


def held_order(order: GatedOrder) -> HeldOrder | None:
    """None if the backend's own lists say all that there is to say."""
    held = HeldOrder(
        trade_id=order.trade_id,
        order=order.order,
        backend_id=order.backend_id,
        other_ids=order.other_ids,
        rows=tuple(pending_rows(order, "awaiting_approval" if order.state == "awaiting_approval" else "planned")),
        until=order.lapses_at,
    )
    if order.state in ("awaiting_approval", "approved") or (order.state == "planned" and order.at_broker):
        return held
    if order.has_ended and order.sent_at is None:
        if order.approval is None or order.locked_until is None:
            return None
        return replace(held, rows=(), until=order.locked_until)  # its platform may still list the plan
    if order.state == "sending" and order.at_broker:
        assert order.sent_at is not None
        until = UtcTime.of(order.sent_at + IN_DOUBT_FOR)
        return replace(held, is_placed=True, in_doubt_from=order.busy_until or order.changed_at, until=until)
    if order.backend_id in (None, order.trade_id) or (order.has_ended and not order.filled_quantity):
        return None
    taken_at = order.changed_at if order.at_broker else None
    return replace(held, is_placed=True, until=FOREVER, taken_at=taken_at, is_filled=order.has_ended)


def with_held_orders(snapshot: Snapshot, held: HeldOrders | None) -> Snapshot:
    """`held` was read after the snapshot's calls. It is None if it could not be read."""
    if held is None:
        return with_warning(snapshot, PLANS_UNKNOWN)
    built_at = snapshot.freshness.built_at
    current = [order for order in held.orders if order.until > built_at]
    if not current:
        return snapshot
    by_id = {name: order for order in current for name in (order.backend_id, *order.other_ids) if name}

    def owner(row: Row) -> HeldOrder | None:
        return by_id.get(row.trade_id) or by_id.get(row.order_id or "")

    pending = []
    listed = set()
    for row in snapshot.pending_trades:
        order = owner(row)
        if order is None:
            pending.append(row)
        elif order.is_placed or row.stage == "working":
            pending.append(_renamed(row, order))
            listed.add(order.trade_id)
    trades = []
    filled = set()
    for trade in snapshot.recent_trades:
        order = owner(trade)
        if order is not None:
            filled.add(order.trade_id)
            if order.backend_id != order.trade_id:
                trade = replace(trade, order_id=order.trade_id)
        trades.append(trade)
    for order in current:
        if not order.is_placed and order.trade_id not in listed and order.trade_id not in filled:
            pending += order.rows

    snapshot = replace(snapshot, pending_trades=pending, recent_trades=trades)
    snapshot = _fresh_until(snapshot, first_expiry(built_at, pending))
    if any(_is_late(order, snapshot, listed, filled) for order in current):
        snapshot = _fresh_until(snapshot, UtcTime.of(built_at + LOOK_AGAIN_AFTER))
        if LISTS_LAG not in snapshot.summary.warnings:
            snapshot = with_warning(snapshot, LISTS_LAG)
    return _with_doubts(snapshot, current)


def _fresh_until(snapshot: Snapshot, at_most: UtcTime | None) -> Snapshot:
    if at_most is None or at_most >= snapshot.freshness.fresh_until:
        return snapshot
    return replace(snapshot, freshness=replace(snapshot.freshness, fresh_until=at_most))


def _is_late(order: HeldOrder, snapshot: Snapshot, listed: set[str], filled: set[str]) -> bool:
    """Whether the broker's lists lack what the broker has told the gate."""
    if order.taken_at is None or snapshot.freshness.built_at - order.taken_at > LISTED_WITHIN:
        return False
    if order.trade_id in filled or (order.trade_id in listed and not order.is_filled):
        return False
    trades = snapshot.recent_trades
    may_be_pushed_out = len(trades) >= RECENT_TRADES and trades[-1].executed_at > order.taken_at - LISTED_WITHIN
    return not may_be_pushed_out


def _with_doubts(snapshot: Snapshot, orders: Sequence[HeldOrder]) -> Snapshot:
    built_at = snapshot.freshness.built_at
    in_doubt = [order.trade_id for order in orders if order.in_doubt_from and order.in_doubt_from <= built_at]
    if not in_doubt:
        return snapshot
    message = (
        f"The outcome of {', '.join(in_doubt)} is unknown. Do not plan it again. "
        "Repeat its confirm, which places it if it never arrived, or else cancel it."
    )
    return with_warning(snapshot, Notice("outcome_unknown", message))


def _renamed(row: PendingTrade, order: HeldOrder) -> PendingTrade:
    own = next((each for each in order.rows if key_of(each) == key_of(row)), None)
    if own is None:
        return replace(row, order_id=order.trade_id)
    return replace(row, trade_id=own.trade_id, order_id=own.order_id)
