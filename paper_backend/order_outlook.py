"""The `message` of a limit or a stop order's plan: what a confirm would do at the present prices.

A limit or a stop on the wrong side of the market fills at once, at a price that the plan's `total` does not show.
"""

from decimal import Decimal

from schemas.instruments import signed
from schemas.rules.matching import Prices, basket_of, cost_of, match
from schemas.rules.order_terms import OrderTerms
from schemas.rules.payoff import natural_side


def outlook(order: OrderTerms, tradable: Prices, latest: Prices) -> str:
    """`tradable` has no bid or ask at which nobody could trade now. `latest` has those too."""
    cost = cost_of(basket_of(order), tradable)
    if cost is None:
        sentences = ["There is no price to trade at now, so once confirmed it waits for one."]
        cost = _cost_at_marks(order, latest)
    elif order.is_spread:
        lead = "The spread now costs" if cost >= 0 else "The spread now pays"
        sentences = [_what_follows(order, lead, abs(cost), tradable)]
    else:
        lead = "The ask is now" if order.side == "buy" else "The bid is now"
        sentences = [_what_follows(order, lead, abs(cost), tradable)]
    if order.is_spread and cost is not None and signed(order.side, cost) < 0:
        sentences.append(_other_sign(order, abs(cost)))
    return " ".join(sentences)


def _what_follows(order: OrderTerms, lead: str, price: Decimal, prices: Prices) -> str:
    market = f"{lead} {price:f}"
    triggered, filled = match(order, False, prices)
    if not triggered:
        if filled is None:
            return f"{market}, so once confirmed it waits for its price."
        return f"{market}, which reaches this order already, so a confirm fills it at once."

    reached = f"{market}, so the stop of {order.stop_price:f} is reached already."
    if filled is None:
        return f"{reached} Once confirmed it is a plain limit order, and waits for {order.limit_price:f}."
    fills = f"{reached} A confirm fills it at once, at about {price:f}."
    if order.limit_price is not None:
        return fills
    better = "less" if order.side == "buy" else "more"
    return (
        f"{fills} Did you mean `limit_price`, to {order.side} at {order.stop_price:f} or {better}? "
        "If so, cancel this plan."
    )


def _other_sign(spread: OrderTerms, net_price: Decimal) -> str:
    """For a limit that is to be paid on a spread that pays, or the reverse."""
    limit = f"{spread.limit_price:f}"
    if spread.side == "buy":
        warning = f"The side buy makes {limit} the most to PAY, but these legs pay you about {net_price:f}."
        advice = f"Any credit fills it, however small. To receive at least {limit}, cancel this plan and use sell."
    else:
        warning = f"The side sell makes {limit} the least to RECEIVE, but these legs cost about {net_price:f}."
        advice = f"It may never fill. To pay at most {limit}, cancel this plan and use buy."
    # Wide quotes can give a spread the wrong sign, and its other side would then be refused.
    return warning if natural_side(basket_of(spread)) else f"{warning} {advice}"


def _cost_at_marks(order: OrderTerms, prices: Prices) -> Decimal | None:
    cost = Decimal(0)
    for instrument, weight in basket_of(order):
        price = prices.get(instrument)
        if price is None or price.mark is None:
            return None
        cost += weight * price.mark
    return cost
