"""The requests and answers of `plan_trade` and `execute_trade`.

An answer requires only the fields that its event needs. If more were required, a backend that left one out would have
a trade that is known to be made reported as unknown.
"""

from datetime import date
from decimal import Decimal
from typing import Literal

from schemas.events import EventData
from schemas.instruments import Instrument, OptionType, Side
from schemas.snapshot import Id
from schemas.times import NewYorkTime, UtcTime
from schemas.wire import Record

PLAN_SECONDS = 60
"""How long a plan's price stays locked."""


class Order(Record, frozen=True, kw_only=True, omit_defaults=True):
    """What `plan_trade` is asked for: shares of a stock, or with the last three fields contracts of an option."""

    symbol: str
    side: Side
    quantity: int
    option_type: OptionType | None = None
    strike: Decimal | None = None
    expiration: date | None = None


class Plan(Record, frozen=True, kw_only=True, omit_defaults=True):
    """The answer of `plan_trade`: a price that is locked until `expires_at`, and awaits a confirm or a cancel."""

    trade_id: Id
    asset_type: str | None = None
    symbol: Id
    side: Side
    quantity: Decimal
    price: Decimal
    total: Decimal | None = None
    expires_at: UtcTime
    status: Literal["pending"]
    option_type: OptionType | None = None
    strike: Decimal | None = None
    expiration: date | None = None
    delayed: bool = False
    """Whether the backend says that the price is not real-time."""

    def event_data(self) -> EventData:
        return EventData(
            trade_id=self.trade_id,
            side=self.side,
            quantity=self.quantity,
            price=self.price,
            expires_at=self.expires_at,
            **Instrument.of(self).fields(),
        )


class NewPosition(Record, frozen=True, kw_only=True):
    """What the account holds of an instrument after a trade in it."""

    symbol: str
    quantity: Decimal
    avg_price: Decimal | None


class Execution(Record, frozen=True, kw_only=True, omit_defaults=True):
    """The answer of `execute_trade` to a confirm."""

    trade_id: Id
    status: Literal["executed"]
    symbol: Id
    side: Side
    quantity: Decimal
    executed_price: Decimal
    total: Decimal | None = None
    executed_at: NewYorkTime
    new_balance: Decimal | None = None
    new_position: NewPosition | None = None
    option_type: OptionType | None = None
    strike: Decimal | None = None
    expiration: date | None = None

    def event_data(self) -> EventData:
        return EventData(
            trade_id=self.trade_id,
            side=self.side,
            quantity=self.quantity,
            price=self.executed_price,
            **Instrument.of(self).fields(),
        )


class Cancellation(Record, frozen=True, kw_only=True):
    """The answer of `execute_trade` to a cancel."""

    trade_id: Id
    status: Literal["cancelled"]
    cancelled_at: UtcTime | None = None
    released_buying_power: Decimal | None = None
