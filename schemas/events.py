"""Trade events: CloudEvents 1.0 in structured JSON."""

import uuid
from datetime import date
from decimal import Decimal
from typing import Literal

import msgspec

from schemas.instruments import OptionType, Side
from schemas.names import account_key
from schemas.orders import Leg, OrderType, TimeInForce
from schemas.snapshot import Id
from schemas.times import UtcTime
from schemas.wire import CheckedStruct

CONTENT_TYPE = "application/cloudevents+json"

TradeStep = Literal["planned", "working", "executed", "cancelled", "expired"]
"""What can happen to a trade. Its event has the type `trade.STEP`."""


class EventData(CheckedStruct, frozen=True, kw_only=True, omit_defaults=True):
    """What the announcer knows. The worker never reads it; recordings do."""

    trade_id: Id | None = None
    symbol: Id | None = None
    side: Side | None = None
    quantity: Decimal | None = None
    price: Decimal | None = None
    option_type: OptionType | None = None
    strike: Decimal | None = None
    expiration: date | None = None
    expires_at: UtcTime | None = None
    reason: str | None = None
    # The cash that came without a trade, or if it is negative, that left. `reason` then says what kind it was.
    amount: Decimal | None = None
    # The order that a fill belongs to, if the fill has a `trade_id` of its own.
    order_id: Id | None = None
    # These are in the events of an order that is not yet filled. Its legs' sides are `buy` or `sell` too.
    order_type: OrderType | None = None
    limit_price: Decimal | None = None
    stop_price: Decimal | None = None
    time_in_force: TimeInForce | None = None
    legs: tuple[Leg, ...] | None = None


class Event(msgspec.Struct, frozen=True, kw_only=True):
    """A signal that the account in `subject` changed. Equal `id`s collapse in the stream."""

    specversion: str = "1.0"
    id: str
    source: str
    type: str
    subject: Id
    time: UtcTime
    data: EventData = EventData()


class EventMark(msgspec.Struct, frozen=True):
    """An event's place in the stream: its sequence, and the server's timestamp cut to microseconds."""

    seq: int
    time: UtcTime


def trade_event(step: TradeStep, account_id: str, data: EventData, *, source: str, time: UtcTime) -> Event:
    """Everyone who announces this step of this trade arrives at the same id, so the stream keeps only one event.

    Two accounts can have a trade of the same id, and CloudEvents takes events with equal `source` and `id` for one.
    So the account is added to `source`.
    """
    return Event(
        id=f"{data.trade_id}:{step}",
        source=f"{source}/{account_key(account_id)}",
        type=f"trade.{step}",
        subject=account_id,
        time=time,
        data=data,
    )


def account_changed(
    account_id: str, reason: str, *, source: str, time: UtcTime, amount: Decimal | None = None
) -> Event:
    """An event that names no trade.

    Its id is random, because a trade's own id would make the stream drop that trade's real event as a duplicate.
    """
    data = EventData(reason=reason, amount=amount)
    return Event(id=uuid.uuid4().hex, source=source, type="account.changed", subject=account_id, time=time, data=data)
