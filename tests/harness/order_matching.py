"""The orders that a stand-in holds, and the prices at which they fill. It uses none of the product's matching.

A purchase fills at the ask and a sale at the bid, and a stop triggers on that same price. The market is always open.
"""

from dataclasses import dataclass, field
from decimal import ROUND_DOWN, Decimal
from typing import NamedTuple

from schemas.instruments import Instrument

NANO_SHARE = Decimal("0.000000001")


class HeldLeg(NamedTuple):
    symbol: str
    """As the broker spells it."""
    instrument: Instrument
    side: str
    """`buy` or `sell`."""
    opens: bool
    ratio: int = 1

    @property
    def sign(self):
        return 1 if self.side == "buy" else -1


class Execution(NamedTuple):
    quantity: Decimal
    """Shares, contracts or spreads."""
    prices: tuple
    """One for each leg."""
    at: float


@dataclass(kw_only=True)
class HeldOrder:
    """An order that the broker has taken, in terms that are the same at both brokers."""

    legs: list
    quantity: Decimal | None
    """Shares, contracts or spreads. None with an `amount`."""
    amount: Decimal | None = None
    limit: Decimal | None = None
    """For a spread it is the most to pay, which is negative if that much must be received."""
    stop: Decimal | None = None
    time_in_force: str = "day"
    client_id: str | None = None
    body: dict | None = None
    """What was sent. None for the owner's order."""
    id: str = ""
    entered_at: float = 0
    state: str = "open"
    """`open`, `filled`, `cancelled`, `expired` or `rejected`."""
    ended_at: float | None = None
    reason: str = ""
    cancel_is_pending: bool = False
    is_triggered: bool = False
    limit_after_trigger: Decimal | None = None
    """A limit that the broker itself adds to a stop."""
    executions: list = field(default_factory=list)

    @property
    def is_spread(self):
        return len(self.legs) > 1

    @property
    def order_type(self):
        if self.stop is None:
            return "market" if self.limit is None else "limit"
        return "stop" if self.limit is None else "stop_limit"

    @property
    def filled(self):
        return sum((each.quantity for each in self.executions), Decimal(0))

    def average_price(self, leg_index):
        if not self.executions:
            return None
        return round(sum(each.quantity * each.prices[leg_index] for each in self.executions) / self.filled, 6)

    def remaining(self, prices):
        """An order in dollars has as many shares left as its unspent dollars come to at these prices."""
        if self.amount is None:
            return self.quantity - self.filled
        spent = sum(each.quantity * each.prices[0] for each in self.executions)
        return ((self.amount - spent) / prices[0]).quantize(NANO_SHARE, ROUND_DOWN)

    def net(self, prices):
        """What one share or spread costs at these prices. It is negative if money is received."""
        return sum(leg.sign * leg.ratio * price for leg, price in zip(self.legs, prices, strict=True))

    @property
    def most_to_pay(self):
        """The limit as a bound on `net`, or None."""
        limit = self.limit_after_trigger if self.limit is None else self.limit
        if limit is None or self.is_spread:
            return limit
        return self.legs[0].sign * limit

    def note_prices(self, prices):
        """A stop stays triggered once a price has reached it."""
        if self.stop is not None and self.net(prices) >= self.legs[0].sign * self.stop:
            self.is_triggered = True

    def can_fill_at(self, prices):
        if self.stop is not None and not self.is_triggered:
            return False
        return self.most_to_pay is None or self.net(prices) <= self.most_to_pay

    def within_limit(self, prices):
        """These prices, with one moved as far as the limit demands: a sold leg's if there is one."""
        if self.most_to_pay is None or self.net(prices) <= self.most_to_pay:
            return prices
        index = min(range(len(self.legs)), key=lambda index: self.legs[index].sign)
        leg = self.legs[index]
        moved = prices[index] - (self.net(prices) - self.most_to_pay) / (leg.sign * leg.ratio)
        return (*prices[:index], moved, *prices[index + 1 :])


def market_prices(order, bid_and_ask):
    """What each leg would trade at now. `bid_and_ask` gives those of a symbol."""
    return tuple(bid_and_ask(leg.symbol)[1 if leg.side == "buy" else 0] for leg in order.legs)
