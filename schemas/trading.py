"""The requests and answers of `plan_trade` and `execute_trade`.

An answer requires only what its event needs: a trade that is known to be made must not be reported as unknown.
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


class Order(Record, frozen=True, kw_only=True, omit_defaults=True):
    symbol: str
    side: Side
    quantity: int
    option_type: OptionType | None = None
    strike: Decimal | None = None
    expiration: date | None = None


class Plan(Record, frozen=True, kw_only=True, omit_defaults=True):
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
    symbol: str
    quantity: Decimal
    avg_price: Decimal | None


class Execution(Record, frozen=True, kw_only=True, omit_defaults=True):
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
    trade_id: Id
    status: Literal["cancelled"]
    cancelled_at: UtcTime | None = None
    released_buying_power: Decimal | None = None
