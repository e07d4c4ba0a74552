"""An order on its way to a broker, and what the broker says has become of it."""

from decimal import Decimal
from typing import Literal, NamedTuple

from schemas.instruments import Instrument
from schemas.orders import Order
from schemas.rules.order_terms import LegTerms
from schemas.times import UtcTime

BrokerState = Literal["open", "filled", "cancelled", "expired", "rejected", "replaced"]
"""All but `open` are final. `replaced` means that someone changed it at the broker, which made it another order."""


class BrokerOrder(NamedTuple):
    """An order that is known to fit the account's positions."""

    trade_id: str
    """Ours, and unique. A broker that takes an id of the client's is given this."""
    order: Order
    legs: tuple[LegTerms, ...]
    """In the order's own order, spelled as the account holds them. With an `amount` the quantity is an estimate."""


class LegReport(NamedTuple):
    """What has been filled of one instrument."""

    instrument: Instrument
    filled_quantity: Decimal
    price: Decimal | None
    """The average of its fills, per share. None while there is no fill."""


class OrderReport(NamedTuple):
    """An order's state at its broker."""

    order_id: str
    state: BrokerState
    filled_quantity: Decimal
    """Shares, contracts or spreads."""
    legs: tuple[LegReport, ...]
    """One for a plain order. They may be in any order."""
    other_ids: tuple[str, ...] = ()
    """Every other id that the order has in a snapshot: as the `trade_id` or `order_id` of a pending trade or a fill."""
    ended_at: UtcTime | None = None
    """For a filled order, the time of its last fill."""
    expires_at: UtcTime | None = None
    reason: str = ""
    """The broker's words for a rejection, made safe to show."""
