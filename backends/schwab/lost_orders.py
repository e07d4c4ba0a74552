"""Recognising an order whose id never came. Schwab takes no id of ours, so only its terms and its time tell."""

from collections import Counter
from collections.abc import Iterable, Mapping
from decimal import Decimal
from typing import Any

import msgspec

from backends.brokerage.rows import Row
from schemas import wire
from schemas.errors import Failure
from schemas.times import UtcTime

SECONDS_BEFORE = 60
"""Schwab's clock may be behind ours."""
SECONDS_AFTER = 300


class BeforeSending(msgspec.Struct, frozen=True):
    """What was true just before an order was sent. It is stored with the order, as JSON."""

    at: int
    """Seconds since the epoch."""
    equal_ids: list[str] = []
    """The recent orders with the same terms. None of them can be the new one."""

    @classmethod
    def parse(cls, text: str) -> "BeforeSending":
        try:
            return wire.decode(text, cls)
        except msgspec.DecodeError:
            message = "It was not noted when this order was sent, so it cannot be told from others. Look at Schwab."
            raise Failure("outcome_unknown", message) from None

    def text(self) -> str:
        return wire.encode(self).decode()

    def may_precede(self, order: Row) -> bool:
        """Whether the order is new, and was entered at about this time. One without a time cannot be ruled out."""
        if order.text("orderId") in self.equal_ids:
            return False
        entered = order.time("enteredTime", UtcTime)
        return entered is None or -SECONDS_BEFORE <= entered.timestamp() - self.at <= SECONDS_AFTER


def equal_orders(listed: Iterable[object], body: Mapping[str, Any]) -> list[Row]:
    """Those with the terms of the order in `body`."""
    sent = Row(dict(body))
    return [order for order in map(Row, listed) if _has_terms_of(order, sent)]


def _has_terms_of(order: Row, sent: Row) -> bool:
    if order.children("childOrderStrategies"):
        return False
    if any(order.text(field) != sent.text(field) for field in ("orderType", "duration")):
        return False
    # Only the prices that were sent are compared, since Schwab may fill in the others.
    if any(order.number(field) != sent.number(field) for field in ("price", "stopPrice") if sent.has(field)):
        return False
    return _legs(order) == _legs(sent)


def _legs(order: Row) -> Counter[tuple[str, str, Decimal | None]]:
    """The type of asset is left out: an ETF is sent as `EQUITY`, and comes back as `COLLECTIVE_INVESTMENT`."""
    return Counter(
        (leg.child("instrument").text("symbol"), leg.text("instruction"), leg.number("quantity"))
        for leg in order.children("orderLegCollection")
    )
