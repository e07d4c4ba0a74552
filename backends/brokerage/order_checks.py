"""What every US broker asks of an order."""

import math
from decimal import Decimal

from schemas.broker_orders import BrokerOrder
from schemas.errors import Failure
from schemas.rules.holdings import CENT
from schemas.rules.order_terms import LegTerms
from schemas.symbols import symbol_key

_NICKEL = Decimal("0.05")
_HUNDREDTH_OF_A_CENT = Decimal("0.0001")
_NICKELS_FROM = 3
_ALWAYS_IN_CENTS = ("SPY", "QQQ", "IWM", "XSP")
"""Their options are quoted in cents at any price."""


def written(number: Decimal) -> str:
    """With no exponent and no trailing zeros."""
    return f"{number.normalize():f}"


def unsupported(message: str) -> Failure:
    return Failure("unsupported", message)


def intent(leg: LegTerms) -> str:
    """Such as `sell_to_close`."""
    return f"{leg.side}_to_{'open' if leg.opens else 'close'}"


def is_fractional(order: BrokerOrder) -> bool:
    """Whether it may trade a part of a share, as an order in dollars does."""
    return order.order.amount is not None or any(leg.quantity % 1 for leg in order.legs)


def check_ratios(order: BrokerOrder) -> None:
    """A broker counts and prices a spread in its lowest terms, so its reports would count other spreads than ours."""
    terms = order.order
    factor = math.gcd(*(leg.ratio for leg in terms.legs))
    if factor <= 1:
        return
    advice = f"Divide each `ratio` by {factor}, and multiply `quantity` by {factor}."
    if terms.limit_price is not None:
        advice += f" Divide `limit_price` by {factor} too, since it is the price of one spread."
    raise unsupported(f"The ratios of a spread's legs must share no factor. {advice}")


def check_ticks(order: BrokerOrder) -> None:
    """A price between two steps is refused, because rounding it would make another order than was asked for."""
    for name, price in ("limit_price", order.order.limit_price), ("stop_price", order.order.stop_price):
        if price is None:
            continue
        tick = _tick(order, price)
        if price % tick:
            below = price - price % tick
            nearest = " or ".join(written(step) for step in (below, below + tick) if step)
            message = f"`{name}` {written(price)} is not a multiple of {tick}, the smallest step at this price."
            raise Failure("rejected", f"{message} Use {nearest}.")


def _tick(order: BrokerOrder, price: Decimal) -> Decimal:
    """The finest step that the exchanges allow. Some classes of options have a coarser one, which the broker knows."""
    traded = order.legs[0].instrument
    if not traded.is_option:
        return CENT if price >= 1 else _HUNDREDTH_OF_A_CENT
    if len(order.legs) > 1 or price < _NICKELS_FROM or symbol_key(traded.symbol) in _ALWAYS_IN_CENTS:
        return CENT
    return _NICKEL
