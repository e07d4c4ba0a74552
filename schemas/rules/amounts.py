"""An order that names dollars, and not shares."""

from decimal import ROUND_DOWN, Decimal

from schemas.errors import Failure
from schemas.orders import SHARE_FRACTION, Order
from schemas.rules.arguments import MAX_QUANTITY
from schemas.rules.holdings import tidy


def shares_for(order: Order, price: Decimal | None) -> Decimal:
    """As many as come to the order's `amount`, and never to more. Raises `rejected`."""
    assert order.amount is not None
    if not price:
        raise Failure("rejected", f"{order.symbol} has no price to turn `amount` into shares. Give a `quantity`.")
    if not price * SHARE_FRACTION <= order.amount <= price * MAX_QUANTITY:
        limits = f"{SHARE_FRACTION:f} to {MAX_QUANTITY:,} shares"
        raise Failure("rejected", f"{order.amount:,f} dollars of {order.symbol} at {price:f} are not {limits}.")
    return tidy((order.amount / price).quantize(SHARE_FRACTION, ROUND_DOWN))
