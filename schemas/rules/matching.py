"""When a resting order fills, and at what prices.

Every order is treated as buying a basket, in which what it sells has a negative weight. The basket's cost is the ask
of what is bought less the bid of what is sold. Then one rule serves buys, sells and spreads: a limit is reached when
the cost falls to its level, and a stop when the cost rises to its level.
"""

from collections.abc import Mapping
from dataclasses import replace
from decimal import Decimal
from typing import Literal, NamedTuple

from schemas.instruments import Instrument, Side, signed
from schemas.market import Price
from schemas.rules.order_terms import OrderTerms

Prices = Mapping[Instrument, Price]
"""By each instrument's key."""

Basket = tuple[tuple[Instrument, int], ...]
"""The keys of instruments, each with its weight."""


class Trigger(NamedTuple):
    """What a resting order waits for: that its basket's cost goes `down` or `up` to `level`."""

    basket: Basket
    level: Decimal
    direction: Literal["down", "up"]

    def is_reached(self, prices: Prices) -> bool:
        cost = cost_of(self.basket, prices)
        if cost is None:
            return False
        return cost <= self.level if self.direction == "down" else cost >= self.level


class Match(NamedTuple):
    """What some prices do to a resting order."""

    triggered: bool
    """Whether its stop has been reached, by these prices or earlier ones."""
    filled: OrderTerms | None = None
    """The order at the prices at which it fills."""


def trade_price(instrument: Instrument, side: Side, prices: Prices) -> Decimal | None:
    """The ask for a buy and the bid for a sell, or None if nobody would trade."""
    quote = prices.get(instrument.key)
    if quote is None:
        return None
    price = quote.ask if side == "buy" else quote.bid
    if price is None or price < 0:
        return None
    # A worthless option may be given away, but nothing else trades at 0.
    return price if price > 0 or (instrument.is_option and side == "sell") else None


def basket_of(order: OrderTerms) -> Basket:
    return tuple((leg.instrument.key, int(leg.change / order.quantity)) for leg in order.legs)


def cost_of(basket: Basket, prices: Prices) -> Decimal | None:
    """Per share. None if any part cannot be traded."""
    cost = Decimal(0)
    for instrument, weight in basket:
        price = trade_price(instrument, "buy" if weight > 0 else "sell", prices)
        if price is None:
            return None
        cost += weight * price
    return cost


def at_prices(order: OrderTerms, prices: Prices) -> OrderTerms | None:
    """The order with every leg at its ask or bid. A spread's side then says whether its net price is paid."""
    cost = cost_of(basket_of(order), prices)
    if cost is None:
        return None
    legs = tuple(replace(leg, price=trade_price(leg.instrument, leg.side, prices)) for leg in order.legs)
    side = order.side
    if cost:
        side = "buy" if cost > 0 else "sell"
    return replace(order, side=side, price=abs(cost), legs=legs)


def next_trigger(order: OrderTerms, triggered: bool) -> Trigger | None:
    """None if the order takes any price, as a stop does once it has been reached."""
    if order.stop_price is not None and not triggered:
        return Trigger(basket_of(order), signed(order.side, order.stop_price), "up")
    if order.limit_price is not None:
        return Trigger(basket_of(order), signed(order.side, order.limit_price), "down")
    return None


def match(order: OrderTerms, triggered: bool, prices: Prices) -> Match:
    if order.stop_price is not None and not triggered:
        stop = next_trigger(order, triggered=False)
        assert stop is not None
        if not stop.is_reached(prices):
            return Match(triggered=False)
        triggered = True
    limit = next_trigger(order, triggered)
    if limit is not None and not limit.is_reached(prices):
        return Match(triggered)
    return Match(triggered, at_prices(order, prices))
