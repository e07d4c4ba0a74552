"""What an order counts toward FOLIOCAST_MAX_DAILY, and for how long it matters to other orders."""

from datetime import timedelta
from decimal import Decimal
from typing import NamedTuple

from schemas.gated_orders import IN_DOUBT_FOR, UNSENT, GatedOrder
from schemas.rules.gate.showing import FOREVER
from schemas.times import UtcTime

SOUGHT_FOR = timedelta(days=1)
"""For how long the gate keeps looking for an order whose reply was lost."""


class Count(NamedTuple):
    """It counts on every New York day up to the one that holds `until`."""

    dollars: Decimal
    until: UtcTime


def count_of(order: GatedOrder) -> Count | None:
    if order.state in UNSENT or not order.risk:
        return None
    if order.state == "sending":
        assert order.sent_at is not None
        return Count(order.risk, UtcTime.of(order.sent_at + IN_DOUBT_FOR))
    if order.ended_at is None:
        return Count(order.risk, FOREVER)
    if order.state in ("executed", "replaced"):  # one that was replaced lives on, where the gate cannot follow it
        return Count(order.risk, order.ended_at)
    return Count(order.risk * min(Decimal(1), order.filled_quantity / order.plan.quantity), order.ended_at)


def open_until(order: GatedOrder) -> UtcTime:
    """For an order that has ended, it is when the gate learned that."""
    if order.state in UNSENT:
        return order.lapses_at
    if order.state == "sending":
        assert order.sent_at is not None
        return UtcTime.of(order.sent_at + SOUGHT_FOR)
    return order.changed_at if order.has_ended else FOREVER
