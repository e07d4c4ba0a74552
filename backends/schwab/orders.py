"""Schwab's orders as the snapshot's pending trades."""

from collections import deque
from collections.abc import Iterable, Iterator
from decimal import Decimal

from backends.brokerage.rows import Row, RowWarnings
from backends.schwab.parsing import divide, instrument, leg_key, leg_trade_id
from schemas.rules.assembly import FillProgress
from schemas.snapshot import PendingTrade
from schemas.times import UtcTime

FINISHED = ("FILLED", "CANCELED", "EXPIRED", "REPLACED", "REJECTED")
_WITHOUT_A_LIMIT = ("MARKET", "MARKET_ON_CLOSE", "STOP", "TRAILING_STOP")
_TIMES_IN_FORCE = {"good_till_cancel": "gtc", "fill_or_kill": "fok", "immediate_or_cancel": "ioc"}


def pending_trades(rows: Iterable[object], warnings: RowWarnings) -> tuple[list[PendingTrade], dict[str, FillProgress]]:
    """What is left of each leg of each open order, and by trade id how much of it has been filled."""
    trades = {}
    progress = {}
    orders = [Row(fields, f"Order {Row(fields).text('orderId')}", warnings) for fields in rows]
    for order, outermost in _open_orders(orders):
        order_id = order.text("orderId")
        legs = order.children("orderLegCollection")
        if not legs and not order.has("childOrderStrategies"):
            order.warn("it is left out, because it has no legs")
        is_spread = len(legs) > 1
        for number, leg in enumerate(legs, 1):
            traded = instrument(leg.child("instrument"))
            side = leg.side("instruction")
            quantity = leg.number("quantity")
            if not (order_id and traded and side):
                leg.warn("a leg is left out, because its id, instrument or instruction cannot be read")
                continue
            trade_id = leg_trade_id(order_id, leg, number) if is_spread else order_id
            unfilled = _unfilled(order, quantity)
            in_dollars = leg.text("quantityType") == "DOLLARS"
            remaining = None if in_dollars else unfilled
            if quantity and remaining is not None:
                progress[trade_id] = FillProgress(leg_key(order_id, traded), quantity - remaining)
            trades[trade_id] = PendingTrade(
                trade_id=trade_id,
                side=side,
                quantity=remaining,
                price=None if is_spread else _order_price(order),  # a spread has one price for all its legs
                expires_at=order.time("cancelTime", UtcTime),
                status="pending",
                stage="working",
                order_type=order.text("orderType").lower() or None,
                limit_price=None if is_spread else _limit_price(order),
                stop_price=None if is_spread else order.positive("stopPrice"),
                time_in_force=_time_in_force(order),
                amount=(unfilled or quantity) if in_dollars else None,
                order_id=outermost.text("orderId") or order_id,
                net_limit_price=_net_limit_price(order) if is_spread else None,
                **traded.fields(),
            )
    return list(trades.values()), progress


def _open_orders(orders: Iterable[Row]) -> Iterator[tuple[Row, Row]]:
    """Each open order, with the outermost order that holds it, which is usually itself.

    A conditional order holds more orders, at any depth, and each has a status of its own.
    """
    queue = deque((order, order) for order in orders)
    while queue:
        order, outermost = queue.popleft()
        queue.extend((child, outermost) for child in order.children("childOrderStrategies"))
        if order.text("status").upper() not in FINISHED:
            yield order, outermost


def _order_price(order: Row) -> Decimal | None:
    """Schwab may write 0 for a price that the order does not have."""
    return order.positive("price") or order.positive("stopPrice")


def _limit_price(order: Row) -> Decimal | None:
    if order.text("orderType").upper() in _WITHOUT_A_LIMIT:
        return None
    return order.positive("price")


def _net_limit_price(spread: Row) -> Decimal | None:
    """Schwab's price is always positive, and the order's type says whether it is paid or received."""
    order_type = spread.text("orderType").upper()
    if order_type == "NET_ZERO":
        return Decimal(0)
    price = spread.positive("price")
    if price is None or order_type not in ("NET_DEBIT", "NET_CREDIT"):
        return None
    return price if order_type == "NET_DEBIT" else -price


def _time_in_force(order: Row) -> str | None:
    duration = order.text("duration").lower()
    return _TIMES_IN_FORCE.get(duration, duration) or None


def _unfilled(order: Row, leg_quantity: Decimal | None) -> Decimal | None:
    """Only the order says what remains, so each leg has that share of its own quantity left."""
    quantity = order.positive("quantity")
    remaining = order.number("remainingQuantity")
    filled = order.number("filledQuantity")
    if not remaining and quantity and filled is not None:
        remaining = quantity - filled  # an order that waits for its trigger may say that nothing remains
    if not leg_quantity or remaining is None:
        return None
    return divide(leg_quantity * remaining, quantity, places=9)
