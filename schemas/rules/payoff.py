"""What options are worth at expiry, and what that says about a spread's price."""

from collections.abc import Sequence
from decimal import Decimal

from schemas.instruments import Instrument, Side


def natural_side(options: Sequence[tuple[Instrument, int]]) -> Side | None:
    """`buy` if the options can never be worth less than nothing at expiry, and `sell` if never more.

    Each has a weight, which is negative if it is sold. None means that the market decides, as for a calendar spread.
    """
    if len({option.expiration for option, _ in options}) > 1:
        return None
    # The payoff is a straight line between strikes, and beyond the last it goes the way of the calls.
    corners = [Decimal(0), *(option.strike for option, _ in options if option.strike)]
    payoffs = [sum(weight * intrinsic_value(option, price) for option, weight in options) for price in corners]
    final_slope = sum(weight for option, weight in options if option.option_type == "call")
    if min(payoffs) >= 0 and final_slope >= 0:
        return "buy"
    if max(payoffs) <= 0 and final_slope <= 0:
        return "sell"
    return None


def intrinsic_value(option: Instrument, price: Decimal) -> Decimal:
    """Per share, with the underlying at that price."""
    assert option.strike
    gain = price - option.strike if option.option_type == "call" else option.strike - price
    return max(gain, Decimal("0.00"))
