"""The events that announce a trade's answer.

The backend and the gateway both announce it, and the stream keeps whichever event comes first. So both make their
events here, and those agree.
"""

from typing import NamedTuple

from msgspec.structs import replace

from schemas.events import EventData, TradeStep
from schemas.instruments import Instrument
from schemas.orders import Leg
from schemas.times import UtcTime
from schemas.trading import AnsweredLeg, Cancellation, Execution, OrderProgress, Outcome, Plan


class Announcement(NamedTuple):
    """What happened to a trade. `time` is None if the answer does not say when."""

    step: TradeStep
    data: EventData
    time: UtcTime | None = None


def announcements(answer: Plan | Outcome) -> list[Announcement]:
    """One for each leg of a fill, and one for anything else."""
    if isinstance(answer, Plan):
        return [Announcement("planned", replace(order_data(answer), price=answer.price))]
    if isinstance(answer, Execution):
        return [Announcement("executed", fill, UtcTime.of(answer.executed_at)) for fill in _fills(answer)]
    if isinstance(answer, Cancellation):
        return [Announcement("cancelled", EventData(trade_id=answer.trade_id), answer.cancelled_at)]
    if answer.status == "working":
        return [Announcement("working", order_data(answer))]
    # What was not filled has been cancelled. The fills are for the backend to announce, which alone knows their ids.
    return [Announcement("cancelled", EventData(trade_id=answer.trade_id))]


def order_data(order: Plan | OrderProgress) -> EventData:
    return EventData(
        trade_id=order.trade_id,
        side=order.side,
        quantity=order.quantity,
        expires_at=order.expires_at,
        order_type=order.order_type,
        limit_price=order.limit_price,
        stop_price=order.stop_price,
        time_in_force=order.time_in_force,
        legs=tuple(_leg(leg, order) for leg in order.legs) or None,
        **Instrument.of(order).fields(),
    )


def _leg(leg: AnsweredLeg, order: Plan | OrderProgress) -> Leg:
    ratio = int(leg.quantity / order.quantity) if order.quantity else 1
    return Leg(side=leg.side, option_type=leg.option_type, strike=leg.strike, expiration=leg.expiration, ratio=ratio)


def _fills(execution: Execution) -> list[EventData]:
    if not execution.legs:
        fill = EventData(
            trade_id=execution.trade_id,
            side=execution.side,
            quantity=execution.quantity,
            price=execution.executed_price,
            **Instrument.of(execution).fields(),
        )
        return [fill]
    return [
        EventData(
            trade_id=leg.trade_id,
            order_id=execution.trade_id,
            symbol=execution.symbol,
            side=leg.side,
            quantity=leg.quantity,
            price=leg.price,
            option_type=leg.option_type,
            strike=leg.strike,
            expiration=leg.expiration,
        )
        for leg in execution.legs
    ]
