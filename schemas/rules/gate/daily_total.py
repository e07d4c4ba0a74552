"""What an order counts toward FOLIOCAST_MAX_DAILY, and for how long it matters to other orders."""

from datetime import timedelta
from decimal import Decimal
from typing import NamedTuple

from schemas.gated_orders import FOREVER, IN_DOUBT_FOR, UNSENT, GatedOrder
from schemas.times import UtcTime

SOUGHT_FOR = timedelta(days=1)
"""For how long the gate keeps looking for an order whose reply was lost."""
ASKED_ABOUT_FOR = timedelta(days=7)
"""For how long after its expiry the gate tries to learn how an order ended."""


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
        expires_at = _expiry_of(order)
        return Count(order.risk, FOREVER if expires_at is None else UtcTime.of(expires_at - timedelta(microseconds=1)))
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
    if order.has_ended:
        return order.changed_at
    expires_at = _expiry_of(order)
    return FOREVER if expires_at is None else UtcTime.of(expires_at + ASKED_ABOUT_FOR)


def _expiry_of(order: GatedOrder) -> UtcTime | None:
    """Of one that is working. A time that was past when the backend gave it is by another clock, as a sandbox's."""
    expires_at = None if order.progress is None else order.progress.expires_at
    return expires_at if expires_at is not None and expires_at > order.changed_at else None
