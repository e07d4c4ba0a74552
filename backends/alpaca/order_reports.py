"""One of Alpaca's orders as a report of its state."""

from decimal import Decimal

from backends.alpaca.parsing import instrument
from backends.alpaca.pending import is_spread
from backends.brokerage.order_replies import UnreadableOrder, check_filled, required_quantity, required_text
from backends.brokerage.rows import Row
from schemas.broker_orders import BrokerState, LegReport, OrderReport
from schemas.times import UtcTime

_FINAL_STATES: dict[str, BrokerState] = {
    "filled": "filled",
    "canceled": "cancelled",
    "expired": "expired",
    "rejected": "rejected",
    "replaced": "replaced",
}
_END_FIELDS: dict[BrokerState, str] = {
    "filled": "filled_at",
    "cancelled": "canceled_at",
    "expired": "expired_at",
    "rejected": "failed_at",
    "replaced": "replaced_at",
}


def order_report(order: Row) -> OrderReport:
    """Raises `UnreadableOrder`. Alpaca gives no reason for a rejection that comes after it has taken the order."""
    state = _FINAL_STATES.get(required_text(order, "status").lower(), "open")
    filled = required_quantity(order, "filled_qty", may_be_zero=True)
    ordered = None if order.has("notional") else required_quantity(order, "qty")
    check_filled(filled, ordered, is_filled=state == "filled")
    spread_legs = _spread_legs(order, filled) if is_spread(order) else []
    expiries = (row.time("expires_at", UtcTime) for row in (order, *spread_legs))
    return OrderReport(
        order_id=required_text(order, "id"),
        state=state,
        filled_quantity=filled,
        legs=tuple(_leg_report(leg) for leg in spread_legs or [order]),
        other_ids=tuple(required_text(leg, "id") for leg in spread_legs),
        ended_at=None if state == "open" else order.time(_END_FIELDS[state], UtcTime),
        expires_at=next(filter(None, expiries), None),
    )


def _spread_legs(spread: Row, filled: Decimal) -> list[Row]:
    legs = spread.children("legs")
    if len(legs) < 2:
        raise UnreadableOrder("a spread lacks its legs")
    ordered = required_quantity(spread, "qty")
    for leg in legs:
        if required_quantity(leg, "filled_qty", may_be_zero=True) * ordered != required_quantity(leg, "qty") * filled:
            raise UnreadableOrder("the legs of a spread are not filled as far as the spread is")
    return legs


def _leg_report(leg: Row) -> LegReport:
    traded = instrument(leg)
    if traded is None or (leg.text("asset_class") == "us_option" and not traded.is_option):
        raise UnreadableOrder("`symbol` is missing or cannot be read")
    filled = required_quantity(leg, "filled_qty", may_be_zero=True)
    return LegReport(traded, filled, leg.positive("filled_avg_price") if filled else None)
