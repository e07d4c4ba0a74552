"""What only the gate knows of an account's orders, and a snapshot must show. It is copied to a private bucket."""

import msgspec

from schemas.orders import Order
from schemas.snapshot import PendingTrade
from schemas.times import UtcTime


class HeldOrder(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """How to show one order. It is also enough to cancel it by, while the database is away."""

    trade_id: str
    order: Order
    backend_id: str | None = None
    other_ids: tuple[str, ...] = ()
    rows: tuple[PendingTrade, ...]
    """One for each leg."""
    is_placed: bool = False
    """If so, the backend's rows are shown under these rows' ids. Otherwise these stand in their place until `until`."""
    in_doubt_from: UtcTime | None = None
    """It has been sent, and from then until `until` its outcome is unknown."""
    until: UtcTime
    taken_at: UtcTime | None = None
    """When the gate learned that its broker has it, or has filled it. The broker's lists should show it from then."""
    is_filled: bool = False

    @property
    def ids(self) -> set[str]:
        return set(
            filter(None, [self.trade_id, self.backend_id, *self.other_ids, *(row.trade_id for row in self.rows)])
        )


class HeldOrders(msgspec.Struct, frozen=True, kw_only=True):
    """All of one account's."""

    version: int
    """A copy never replaces one of a higher version."""
    orders: tuple[HeldOrder, ...]


NONE_HELD = HeldOrders(version=0, orders=())
