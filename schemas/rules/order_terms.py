"""An order as an account takes it: the quantity of each leg, and what it will cost."""

from dataclasses import dataclass
from decimal import Decimal

from schemas.instruments import Instrument, Side, signed
from schemas.orders import OrderType, TimeInForce
from schemas.rules.holdings import Ticket, worth


@dataclass(frozen=True, kw_only=True)
class LegTerms:
    """What an order trades of one instrument."""

    trade_id: str
    """The order's own id, if this is its only leg."""
    instrument: Instrument
    side: Side
    quantity: Decimal
    opens: bool
    """Whether it opens or adds to a position, long or short. Otherwise it shrinks one."""
    price: Decimal | None = None
    """Locked or filled. None while the order waits for its price."""

    @property
    def change(self) -> Decimal:
        """What it adds to the quantity held."""
        return signed(self.side, self.quantity)

    def ticket(self) -> Ticket:
        assert self.price is not None
        return Ticket(self.trade_id, self.instrument, self.side, self.quantity, self.price)


@dataclass(frozen=True, kw_only=True)
class OrderTerms:
    """An order of one leg or several, all on one underlying."""

    order_id: str
    side: Side
    quantity: Decimal
    """Shares, contracts or spreads."""
    price: Decimal
    """For one of them, per share: locked or filled, or else the price at which the order reserves."""
    legs: tuple[LegTerms, ...]
    order_type: OrderType = "market"
    limit_price: Decimal | None = None
    stop_price: Decimal | None = None
    time_in_force: TimeInForce = "day"
    amount: Decimal | None = None

    @classmethod
    def of(cls, ticket: Ticket, *, opens: bool) -> "OrderTerms":
        """A market order for that one trade."""
        leg = LegTerms(
            trade_id=ticket.trade_id,
            instrument=ticket.instrument,
            side=ticket.side,
            quantity=ticket.quantity,
            opens=opens,
            price=ticket.price,
        )
        return cls(
            order_id=ticket.trade_id, side=ticket.side, quantity=ticket.quantity, price=ticket.price, legs=(leg,)
        )

    @property
    def is_spread(self) -> bool:
        return len(self.legs) > 1

    @property
    def rests(self) -> bool:
        """Whether it waits for a price, once it is confirmed."""
        return self.order_type != "market"

    @property
    def instrument(self) -> Instrument:
        """What an answer names: the one leg's instrument, or a spread's underlying."""
        first = self.legs[0].instrument
        return Instrument(first.symbol) if self.is_spread else first

    @property
    def underlying(self) -> str:
        """The key of its symbol."""
        return self.legs[0].instrument.key.symbol

    def total_at(self, price: Decimal) -> Decimal:
        return worth(self.legs[0].instrument, self.quantity, price)

    @property
    def cost(self) -> Decimal:
        """What it takes from the cash at `price`: negative for a sale."""
        return signed(self.side, self.total_at(self.price))

    def __str__(self) -> str:
        if self.is_spread:
            return f"{self.quantity:f} of this {self.instrument} spread"
        return f"{self.quantity:f} {self.instrument}"
