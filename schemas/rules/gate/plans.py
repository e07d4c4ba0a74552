"""The gate's record of a new plan: its own estimate, a platform's plan, or one that was made past the gate."""

import math
from collections.abc import Sequence
from datetime import timedelta
from decimal import Decimal

from msgspec.structs import replace

from schemas.gated_orders import GatedOrder
from schemas.held_orders import HeldOrder
from schemas.instruments import Instrument, key_of, signed
from schemas.orders import ORDER_TYPES, Leg, Order, OrderSide
from schemas.rules.assembly import total
from schemas.rules.collateral import Quantities
from schemas.rules.gate import risk, terms
from schemas.rules.holdings import worth
from schemas.rules.matching import Prices
from schemas.snapshot import PendingTrade, Snapshot
from schemas.times import UtcTime
from schemas.trading import PLAN_SECONDS, Plan

LONGEST_LOCK = timedelta(days=1)
LOCK_MARGIN = timedelta(seconds=3)
"""A lock with less left than this might lapse before the confirm arrives."""


def estimated(
    trade_id: str, order: Order, prices: Prices, snapshot: Snapshot | None, now: UtcTime, *, at_broker: bool
) -> GatedOrder:
    lapses_at = UtcTime.of(now + timedelta(seconds=PLAN_SECONDS))
    plan = terms.estimated_plan(trade_id, order, prices, snapshot, lapses_at)
    return GatedOrder(
        trade_id=trade_id, changed_at=now, order=order, plan=plan, at_broker=at_broker, lapses_at=lapses_at
    )


def estimated_again(order: GatedOrder, prices: Prices, snapshot: Snapshot | None) -> GatedOrder:
    """For an order at a broker, at its confirm."""
    plan = terms.estimated_plan(order.trade_id, order.order, prices, snapshot, order.plan.expires_at)
    return replace(order, plan=replace(plan, message=order.plan.message))


def of_platform(order: Order, plan: Plan, now: UtcTime) -> GatedOrder:
    locked_until = _end_of_lock(plan, now)
    return GatedOrder(
        trade_id=plan.trade_id,
        changed_at=now,
        order=order,
        plan=plan,
        lapses_at=locked_until,
        locked_until=locked_until,
        backend_id=plan.trade_id,
    )


def planned_again(order: GatedOrder, plan: Plan, now: UtcTime) -> GatedOrder:
    """With a platform's new plan for it, under the ids that the agent knows."""
    legs = tuple(replace(new, trade_id=old.trade_id) for new, old in zip(plan.legs, order.plan.legs, strict=True))
    return replace(
        order,
        plan=replace(plan, trade_id=order.trade_id, legs=legs),
        locked_until=_end_of_lock(plan, now),
        backend_id=plan.trade_id,
        other_ids=tuple(dict.fromkeys(filter(None, [order.backend_id, *(leg.trade_id for leg in plan.legs)]))),
    )


def lock_has_lapsed(order: GatedOrder, snapshot: Snapshot | None, now: UtcTime) -> bool:
    """By our clock, or by the backend's own, which a sandbox sets."""
    if order.locked_until is None:
        return False
    if now + LOCK_MARGIN >= order.locked_until:
        return True
    return snapshot is not None and snapshot.account.as_of >= order.plan.expires_at


def listed_plan(trade_id: str, snapshot: Snapshot, now: UtcTime) -> GatedOrder | None:
    """A platform's plan that the gate did not make, from the snapshot. None unless that gives all of its terms."""
    named = next((row for row in snapshot.pending_trades if trade_id in (row.trade_id, row.order_id)), None)
    if named is None or named.stage == "working":
        return None
    order_id = named.order_id or named.trade_id
    rows = [row for row in snapshot.pending_trades if (row.order_id or row.trade_id) == order_id]
    order = _order_of(rows, snapshot)
    if order is None or order.quantity is None:
        return None
    lapses_at = named.expires_at or UtcTime.of(now + timedelta(seconds=PLAN_SECONDS))
    plan = terms.estimated_plan(order_id, order, {}, None, lapses_at)
    if order.order_type == "market":
        cost = total(None if row.price is None else _change(row) * row.price for row in rows)
        if cost is None:
            return None
        price = abs(cost) / order.quantity
        total_cost = worth(Instrument.of(named), order.quantity, price)
        plan = replace(plan, side="buy" if cost > 0 else "sell", price=price, total=total_cost)
    legs = tuple(replace(leg, trade_id=row.trade_id) for leg, row in zip(plan.legs, rows, strict=False))
    return of_platform(order, replace(plan, legs=legs), now)


def of_held(held: HeldOrder, now: UtcTime, *, at_broker: bool) -> GatedOrder:
    """As much of an order as its copy tells, for a cancel while the database is away."""
    order = held.order if held.order.quantity else replace(held.order, amount=None, quantity=held.rows[0].quantity)
    return replace(
        estimated(held.trade_id, order, {}, None, now, at_broker=at_broker),
        state="working",
        backend_id=held.backend_id,
    )


def _end_of_lock(plan: Plan, now: UtcTime) -> UtcTime:
    """A backend with a clock of its own is taken to lock for the usual time."""
    if now < plan.expires_at <= now + LONGEST_LOCK:
        return plan.expires_at
    return UtcTime.of(now + timedelta(seconds=PLAN_SECONDS))


def _change(row: PendingTrade) -> Decimal:
    assert row.quantity is not None
    return signed(row.side, row.quantity)


def _order_of(rows: Sequence[PendingTrade], snapshot: Snapshot) -> Order | None:
    first = rows[0]
    held = risk.quantities_of(risk.positions_in(snapshot, first.symbol))
    order_type = next((name for name in ORDER_TYPES if name == (first.order_type or "market")), None)
    if held is None or order_type is None or not all(row.quantity and row.quantity > 0 for row in rows):
        return None

    order = Order(
        side=_side_of(first, held),
        quantity=first.quantity,
        order_type=order_type,
        limit_price=first.limit_price,
        stop_price=first.stop_price,
        time_in_force="gtc" if first.time_in_force == "gtc" else "day",
        **Instrument.of(first).fields(),
    )
    if len(rows) > 1:
        spread = _as_spread(order, rows, held)
        if spread is None:
            return None
        order = spread
    limit_fits_type = ("limit" in order_type) == (order.limit_price is not None)
    stop_fits_type = ("stop" in order_type) == (order.stop_price is not None)
    return order if limit_fits_type and stop_fits_type else None


def _as_spread(order: Order, rows: Sequence[PendingTrade], held: Quantities) -> Order | None:
    """`order` is what the first row alone says. None unless all the rows are options on its symbol."""
    spreads = math.gcd(*(int(_change(row)) for row in rows))
    legs = []
    for row in rows:
        if not (spreads and row.option_type and row.strike and row.expiration and row.symbol == order.symbol):
            return None
        leg = Leg(side=_side_of(row, held), option_type=row.option_type, strike=row.strike, expiration=row.expiration)
        legs.append(replace(leg, ratio=abs(int(_change(row))) // spreads))
    net = rows[0].net_limit_price
    return replace(
        order,
        side="sell" if net is not None and net < 0 else "buy",
        quantity=Decimal(spreads),
        limit_price=None if net is None else abs(net),
        legs=tuple(legs),
        **Instrument(order.symbol).fields(),
    )


def _side_of(row: PendingTrade, held: Quantities) -> OrderSide:
    return "sell_short" if row.side == "sell" and held.get(key_of(row), 0) <= 0 else row.side
