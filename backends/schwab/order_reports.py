"""One of Schwab's orders as a report of its state. Its `tag` can hold the user's e-mail name, and is never read."""

import math
from collections.abc import Callable, Sequence
from decimal import Decimal

from backends.brokerage.order_replies import UnreadableOrder, check_filled, required_quantity, required_text
from backends.brokerage.rows import Row
from backends.schwab.parsing import instrument, leg_trade_id
from schemas.broker_orders import BrokerState, LegReport, OrderReport
from schemas.rules.holdings import tidy
from schemas.times import UtcTime

PRICE_PLACES = 6

_FINAL_STATES: dict[str, BrokerState] = {
    "FILLED": "filled",
    "CANCELED": "cancelled",
    "EXPIRED": "expired",
    "REJECTED": "rejected",
    "REPLACED": "replaced",
}


def order_report(order: Row, redact: Callable[[str], str]) -> OrderReport:
    """Raises `UnreadableOrder`. `redact` makes Schwab's words safe to show."""
    order_id = required_text(order, "orderId")
    state = _FINAL_STATES.get(required_text(order, "status").upper(), "open")
    ordered = required_quantity(order, "quantity")
    filled = required_quantity(order, "filledQuantity", may_be_zero=True)
    check_filled(filled, ordered, is_filled=state == "filled")
    legs = order.children("orderLegCollection")
    if not legs:
        raise UnreadableOrder("it has no legs")

    def filled_part(whole: Decimal) -> Decimal:
        return tidy(whole * filled / ordered)

    executions = _executions(order)
    leg_reports = []
    for number, leg in enumerate(legs, 1):
        leg_id = leg.text("legId") or str(number)
        own = [row for row in executions if len(legs) == 1 or row.text("legId") == leg_id]
        leg_reports.append(_leg_report(leg, filled_part(required_quantity(leg, "quantity")), own))
    leg_ids = tuple(leg_trade_id(order_id, leg, number) for number, leg in enumerate(legs, 1))
    return OrderReport(
        order_id=order_id,
        state=state,
        filled_quantity=filled_part(_units(legs)),
        legs=tuple(leg_reports),
        other_ids=leg_ids if len(legs) > 1 else (),
        ended_at=_ended_at(order, state, executions),
        expires_at=order.time("cancelTime", UtcTime),
        reason=redact(order.text("statusDescription", limit=None)) if state == "rejected" else "",
    )


def _executions(order: Row) -> list[Row]:
    """Those that traded. Schwab lists a cancellation as an execution too, with the quantity that it cancelled."""
    fills = [row for row in order.children("orderActivityCollection") if row.text("executionType") == "FILL"]
    return [execution for fill in fills for execution in fill.children("executionLegs")]


def _units(legs: Sequence[Row]) -> Decimal:
    """The shares, contracts or spreads. Schwab does not say what `quantity` counts when the legs' ratios differ."""
    quantities = [required_quantity(leg, "quantity") for leg in legs]
    if len(quantities) == 1:
        return quantities[0]
    return Decimal(math.gcd(*map(int, quantities)))


def _leg_report(leg: Row, filled: Decimal, executions: Sequence[Row]) -> LegReport:
    traded = instrument(leg.child("instrument"))
    if traded is None:
        raise UnreadableOrder("a leg's `instrument` cannot be read")
    if leg.text("quantityType") == "DOLLARS":
        raise UnreadableOrder("its quantity is in dollars")
    if traded.is_option and filled % 1:
        raise UnreadableOrder("a part of a contract is filled")
    executed = Decimal(0)
    priced = Decimal(0)
    value = Decimal(0)
    for execution in executions:
        quantity = required_quantity(execution, "quantity", may_be_zero=True)
        price = execution.positive("price")
        executed += quantity
        if price:
            priced += quantity
            value += quantity * price
    if executed > filled:
        raise UnreadableOrder("its executions add up to more than `filledQuantity`")
    if filled == 0 or priced < filled:
        return LegReport(traded, filled, None)
    return LegReport(traded, filled, tidy(Decimal(f"{value / filled:.{PRICE_PLACES}f}")))


def _ended_at(order: Row, state: BrokerState, executions: Sequence[Row]) -> UtcTime | None:
    if state == "open":
        return None
    closed_at = order.time("closeTime", UtcTime)
    if state != "filled":
        return closed_at
    return max(filter(None, (row.time("time", UtcTime) for row in executions)), default=closed_at)
