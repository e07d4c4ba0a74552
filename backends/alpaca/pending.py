"""Alpaca's orders as the snapshot's pending trades."""

from collections.abc import Iterable
from decimal import Decimal

from backends.alpaca.parsing import instrument
from backends.brokerage.rows import Row, RowWarnings
from schemas.rules.assembly import FillProgress
from schemas.snapshot import PendingTrade
from schemas.times import UtcTime

FINISHED = ("filled", "canceled", "expired", "replaced", "rejected")
_ABANDONED = ("canceled", "expired", "rejected")


def pending_trades(rows: Iterable[Row], warnings: RowWarnings) -> tuple[list[PendingTrade], dict[str, FillProgress]]:
    """What is left of each open order, and by trade id how much of it has been filled. Closed orders are skipped."""
    trades: dict[str, PendingTrade] = {}
    progress = {}
    for row in rows:
        if has_ended(row):
            continue
        parent = Row(row.fields, f"Order {row.text('id')}", warnings)
        for order in _working_orders(parent):
            # A leg may be listed both in its group and alone, and only the group says which order it belongs to.
            if order is parent and order.text("id") in trades:
                continue
            trade = _pending_trade(order, parent)
            if trade:
                trades[trade.trade_id] = trade
                progress[trade.trade_id] = FillProgress(trade.trade_id, order.number("filled_qty") or Decimal(0))
    return list(trades.values()), progress


def has_ended(order: Row) -> bool:
    """Whether neither the order nor any of its legs can still trade."""
    return _is_finished(order) and not _working_orders(order)


def is_spread(order: Row) -> bool:
    return order.text("order_class") == "mleg"


def _working_orders(parent: Row) -> list[Row]:
    """A spread trades only its legs. Any other order, such as a bracket, trades itself and then its legs."""
    legs = parent.children("legs")
    if legs and is_spread(parent):
        orders = [] if _is_finished(parent) else legs
    elif _status(parent) in _ABANDONED and not parent.number("filled_qty"):
        orders = [leg for leg in legs if _status(leg) != "held"]  # a held exit waits for a fill that cannot come
    else:
        orders = [parent, *legs]
    return [order for order in orders if not _is_finished(order)]


def _status(order: Row) -> str:
    return order.text("status").lower()


def _is_finished(order: Row) -> bool:
    return _status(order) in FINISHED


def _pending_trade(order: Row, parent: Row) -> PendingTrade | None:
    """None if nothing is left of the order, or it cannot be read. An order without legs is its own `parent`."""
    remaining = _remaining_quantity(order)
    if remaining is not None and remaining <= 0:
        return None
    trade_id = order.text("id")
    traded = instrument(order)
    side = order.side("side")
    if not (trade_id and traded and side):
        order.warn("it is left out, because its id, symbol or side cannot be read")
        return None

    # A spread's legs share its type and its time in force. Its one net price is the price of none of them.
    terms = parent if is_spread(parent) else order
    limit_price = None if is_spread(parent) else order.number("limit_price")
    stop_price = None if is_spread(parent) else order.number("stop_price")
    return PendingTrade(
        trade_id=trade_id,
        side=side,
        quantity=remaining,
        price=limit_price if order.has("limit_price") else stop_price,
        expires_at=order.time("expires_at", UtcTime) or terms.time("expires_at", UtcTime),
        status="pending",
        stage="working",
        order_type=(terms.text("type") or terms.text("order_type")).lower() or None,
        limit_price=limit_price,
        stop_price=stop_price,
        time_in_force=terms.text("time_in_force").lower() or None,
        amount=None if order.has("qty") else _remaining_amount(order),
        order_id=parent.text("id") or None,
        net_limit_price=parent.number("limit_price") if is_spread(parent) else None,
        **traded.fields(),
    )


def _remaining_quantity(order: Row) -> Decimal | None:
    """None if it is not known, as for an order that is given in dollars."""
    quantity = order.number("qty")
    filled = order.number("filled_qty") if order.has("filled_qty") else Decimal(0)
    if quantity is None or filled is None:
        return None
    return quantity - (filled or 0)  # a zero written as "0.00" would add its decimal places to the result


def _remaining_amount(order: Row) -> Decimal | None:
    """The dollars that an order in dollars has yet to trade."""
    amount = order.number("notional")
    filled = order.number("filled_qty")
    price = order.number("filled_avg_price")
    if amount is None or not filled or price is None:
        return amount
    return max(Decimal(0), round(amount - filled * price, 2))
