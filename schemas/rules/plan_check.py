"""Whether a backend's plan is the order that was asked for."""

from collections import Counter

from schemas.orders import Order, plain_side
from schemas.rules.holdings import CENT
from schemas.symbols import symbol_key
from schemas.trading import Plan


def lost_term(order: Order, plan: Plan) -> str | None:
    """The name of the first argument that the plan lacks or has changed, or None if it has them all."""
    # The market says whether a spread's net price is paid or received, unless the order has a limit.
    any_side = bool(order.legs) and order.limit_price is None
    kept = {
        "symbol": symbol_key(plan.symbol) == symbol_key(order.symbol),
        "order_type": (plan.order_type or "market") == order.order_type,
        "limit_price": plan.limit_price == order.limit_price,
        "stop_price": plan.stop_price == order.stop_price,
        "time_in_force": order.order_type == "market" or (plan.time_in_force or "day") == order.time_in_force,
        "side": any_side or plan.side == plain_side(order.side),
        "quantity": order.quantity is None or plan.quantity == order.quantity,
        "amount": _has_amount(order, plan),
        "legs": _has_legs(order, plan),
        "option_type": plan.option_type == order.option_type,
        "strike": plan.strike == order.strike,
        "expiration": plan.expiration == order.expiration,
    }
    return next((name for name, is_kept in kept.items() if not is_kept), None)


def _has_amount(order: Order, plan: Plan) -> bool:
    """A plan either repeats the amount, or has the shares that come to it."""
    if order.amount is None:
        return True
    if plan.amount is not None:
        return plan.amount == order.amount
    return plan.price is not None and abs(plan.quantity * plan.price - order.amount) <= CENT


def _has_legs(order: Order, plan: Plan) -> bool:
    asked = Counter(
        (plain_side(leg.side), leg.option_type, leg.strike, leg.expiration, leg.ratio * plan.quantity)
        for leg in order.legs
    )
    return asked == Counter((leg.side, leg.option_type, leg.strike, leg.expiration, leg.quantity) for leg in plan.legs)
