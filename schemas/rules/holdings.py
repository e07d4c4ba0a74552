"""The arithmetic of holding and trading, at average cost and to the cent."""

from collections.abc import Iterable
from dataclasses import dataclass
from decimal import ROUND_HALF_UP, Decimal
from functools import cached_property

from schemas.instruments import Instrument, Side, signed

CENT = Decimal("0.01")
PRICE_STEP = Decimal("0.0001")
EXACT_COST_STEP = Decimal("1e-15")
"""Fine enough for the price of a billionth of a share."""


def cents(amount: Decimal) -> Decimal:
    """The amount rounded to the cent."""
    return amount.quantize(CENT, ROUND_HALF_UP)


def tidy(quantity: Decimal) -> Decimal:
    """The quantity with no zeros after its last decimal. `normalize` alone would make 1E+2 of 100."""
    return Decimal(int(quantity)) if quantity == int(quantity) else quantity.normalize()


def worth(instrument: Instrument, quantity: Decimal, price: Decimal) -> Decimal:
    """What that many shares or contracts come to, at a price for one share."""
    return cents(quantity * price * instrument.multiplier)


@dataclass(frozen=True)
class Holding:
    """How much of one instrument an account has. A short position has a negative quantity and cost."""

    instrument: Instrument
    quantity: Decimal = Decimal(0)
    cost: Decimal = Decimal(0)
    """What was paid for all that is held, at average cost."""
    cost_remainder: Decimal = Decimal(0)
    """The part of a cent that `cost` leaves out. Only less than one share has any, since its `avg_price` needs it."""

    @classmethod
    def at_exact_cost(cls, instrument: Instrument, quantity: Decimal, exact_cost: Decimal) -> "Holding":
        cost = cents(exact_cost)
        if cost == exact_cost or abs(quantity) >= 1:
            return cls(instrument, quantity, cost)
        exact_cost = exact_cost.quantize(EXACT_COST_STEP)
        return cls(instrument, quantity, cents(exact_cost), exact_cost - cents(exact_cost))

    @property
    def exact_cost(self) -> Decimal:
        return self.cost + self.cost_remainder

    @cached_property
    def avg_price(self) -> Decimal | None:
        """The cost of one share, to four places, or to two if the others are zeros."""
        if not self.quantity:
            return None
        price = (self.exact_cost / self.quantity / self.instrument.multiplier).quantize(PRICE_STEP, ROUND_HALF_UP)
        return cents(price) if price == cents(price) else price

    def after(self, ticket: "Ticket") -> "Holding":
        """The holding once that trade has executed."""
        quantity = tidy(self.quantity + ticket.change)
        opens_or_adds = self.quantity * ticket.change >= 0
        crosses_zero = self.quantity * quantity < 0
        if opens_or_adds:
            cost = self.exact_cost - ticket.cash_flow
        elif crosses_zero:
            # A recording can open short and then buy more than it owes. The excess is a new position at this price.
            cost = worth(self.instrument, quantity, ticket.price)
        else:
            # What remains keeps its average price.
            cost = self.exact_cost * quantity / self.quantity
        return Holding.at_exact_cost(self.instrument, quantity, cost)

    def realized_by(self, ticket: "Ticket") -> Decimal | None:
        """The profit that the trade takes, at average cost. None if it opens or adds to the holding."""
        if self.quantity * ticket.change >= 0:
            return None
        return ticket.cash_flow + self.after(ticket).cost - self.cost


def merged(lots: Iterable[Holding]) -> dict[Instrument, Holding]:
    """One holding for each instrument, by its key. It is spelled as its first lot is."""
    holdings: dict[Instrument, Holding] = {}
    for lot in lots:
        key = lot.instrument.key
        earlier = holdings.get(key)
        if earlier is None:
            holdings[key] = lot
        else:
            holdings[key] = Holding(earlier.instrument, earlier.quantity + lot.quantity, earlier.cost + lot.cost)
    return holdings


@dataclass(frozen=True)
class Ticket:
    """The terms of one trade."""

    trade_id: str
    instrument: Instrument
    side: Side
    quantity: Decimal
    price: Decimal

    @property
    def total(self) -> Decimal:
        return worth(self.instrument, self.quantity, self.price)

    @property
    def change(self) -> Decimal:
        """What it adds to the quantity held: negative for a sell."""
        return signed(self.side, self.quantity)

    @property
    def cash_flow(self) -> Decimal:
        """What it adds to the cash: negative for a buy."""
        return -signed(self.side, self.total)
