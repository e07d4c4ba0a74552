"""From what a backend says of an order to an `OrderUpdate`, and from that to the order's next state."""

from decimal import Decimal

from msgspec.structs import replace

from schemas.broker_orders import OrderReport
from schemas.gated_orders import GatedOrder, OrderUpdate
from schemas.instruments import Instrument, key_of, signed
from schemas.orders import plain_side
from schemas.rules.announcements import announcements
from schemas.rules.gate.commitments import is_of, quantity_shown
from schemas.rules.gate.terms import parts_of
from schemas.rules.holdings import PRICE_STEP, tidy, worth
from schemas.snapshot import Snapshot
from schemas.times import NewYorkTime, UtcTime
from schemas.trading import AnsweredLeg, Cancellation, Execution, OrderProgress, Outcome

_ENDED_BECAUSE = {
    "cancelled": "It was cancelled.",
    "expired": "It expired.",
    "rejected": "The broker rejected it.",
    "replaced": "Someone changed it at the broker, which made it another order. That one is in `pending_trades`.",
}


def applied(order: GatedOrder, update: OrderUpdate, now: UtcTime) -> GatedOrder:
    """Answers can overtake each other, so an order never reopens, and what has filled never shrinks."""
    if update.filled_quantity < order.filled_quantity:
        return order
    is_found_after_all = order.backend_id is None and update.backend_id is not None
    if order.has_ended and update.filled_quantity == order.filled_quantity and not is_found_after_all:
        return order
    answer = update.answer
    order = replace(
        order,
        state=update.state,
        busy_until=None,
        backend_id=update.backend_id or order.backend_id,
        other_ids=tuple(dict.fromkeys([*order.other_ids, *update.other_ids])),
        filled_quantity=update.filled_quantity,
        reason=update.reason,
        execution=answer if isinstance(answer, Execution) else None,
        progress=answer if isinstance(answer, OrderProgress) else None,
        cancellation=answer if isinstance(answer, Cancellation) else None,
    )
    if not order.has_ended:
        return replace(order, ended_at=None)
    # The backend's clock may be wrong, or a sandbox's.
    ended_at = min(max(update.ended_at or now, order.sent_at or now), now)
    return replace(order, ended_at=ended_at)


def cancelled(order: GatedOrder, now: UtcTime) -> OrderUpdate:
    """For one that was never sent."""
    answer = Cancellation(trade_id=order.trade_id, status="cancelled", cancelled_at=now)
    return OrderUpdate(
        "cancelled", answer, reason=_ENDED_BECAUSE["cancelled"], announcements=tuple(announcements(answer))
    )


def of_platform_answer(order: GatedOrder, answer: Outcome) -> OrderUpdate:
    """The events keep the platform's own ids, under which it announces them too."""
    events = tuple(announcements(answer))
    own = replace(answer, trade_id=order.trade_id)
    if isinstance(own, Cancellation):
        return OrderUpdate("cancelled", own, reason=_ENDED_BECAUSE["cancelled"], announcements=events)
    if isinstance(own, Execution):
        return OrderUpdate("executed", own, own.quantity, ended_at=UtcTime.of(own.executed_at), announcements=events)
    return OrderUpdate(own.status, own, own.filled_quantity, announcements=events)


def of_report(order: GatedOrder, report: OrderReport, now: UtcTime) -> OrderUpdate:
    """A broker's fills have ids of their own, which only its stream and its history know. So none is announced here."""
    update = OrderUpdate(
        "working", None, report.filled_quantity, report.order_id, report.other_ids, ended_at=report.ended_at
    )
    prices = {leg.instrument.key: leg.price for leg in report.legs}
    if report.state == "filled":
        execution = _execution(order, report.filled_quantity, prices, report.ended_at or now)
        if execution is not None:
            return update._replace(state="executed", answer=execution)
        message = "It has filled, but the broker gives no price yet. Repeat this call for it."
        return update._replace(answer=_progress(order, report, message))
    if report.state == "open":
        progress = _progress(order, report, None)
        events = () if report.filled_quantity else tuple(announcements(progress))
        return update._replace(answer=progress, announcements=events)

    reason = _ENDED_BECAUSE[report.state]
    if report.reason:
        reason += f" Its reason: {report.reason.rstrip('.')}."
    answer: Outcome = Cancellation(trade_id=order.trade_id, status="cancelled", cancelled_at=report.ended_at)
    update = update._replace(state="rejected" if report.state == "rejected" else "cancelled", reason=reason)
    if report.filled_quantity:
        answer = replace(_progress(order, report, reason), status="partially_filled", expires_at=None)
        update = update._replace(state="partially_filled")
    if report.state == "replaced":
        return update._replace(state="replaced", answer=answer if report.filled_quantity else None)
    return update._replace(answer=answer, announcements=tuple(announcements(answer)))


def of_snapshot(order: GatedOrder, snapshot: Snapshot) -> OrderUpdate | None:
    """That the order has been executed, if the recent trades hold all of it."""
    quantity = quantity_shown(order, snapshot)
    if quantity < order.plan.quantity or (order.at_broker and order.order.amount):
        return None
    ids = order.ids
    fills = [trade for trade in snapshot.recent_trades if is_of(trade, ids)]
    prices: dict[Instrument, Decimal | None] = {}
    for key in map(key_of, fills):
        own = [fill for fill in fills if key_of(fill) == key]
        average = sum(fill.quantity * fill.price for fill in own) / sum((fill.quantity for fill in own), Decimal(0))
        prices[key] = own[0].price if len(own) == 1 else average.quantize(PRICE_STEP)
    ended_at = UtcTime.of(max(fill.executed_at for fill in fills))
    return OrderUpdate("executed", _execution(order, tidy(quantity), prices, ended_at), quantity, ended_at=ended_at)


def _execution(
    order: GatedOrder, quantity: Decimal, prices: dict[Instrument, Decimal | None], at: UtcTime
) -> Execution | None:
    parts = parts_of(order.order)
    cost = Decimal(0)
    for part in parts:
        price = prices.get(part.instrument.key)
        if price is None:
            return None
        cost += signed(plain_side(part.side), part.ratio * price)
    side = order.plan.side
    if cost:
        side = "buy" if cost > 0 else "sell"
    return Execution(
        trade_id=order.trade_id,
        status="executed",
        side=side,
        quantity=quantity,
        executed_price=abs(cost),
        total=worth(parts[0].instrument, quantity, abs(cost)),
        executed_at=NewYorkTime.of(at),
        legs=_legs(order, prices),
        **Instrument.of(order.plan).fields(),
    )


def _progress(order: GatedOrder, report: OrderReport, message: str | None) -> OrderProgress:
    plan = order.plan
    return OrderProgress(
        trade_id=order.trade_id,
        status="working",
        side=plan.side,
        quantity=order.order.quantity,
        filled_quantity=report.filled_quantity,
        order_type=order.order.order_type,
        limit_price=plan.limit_price,
        stop_price=plan.stop_price,
        time_in_force=plan.time_in_force,
        legs=_legs(order, {leg.instrument.key: leg.price for leg in report.legs}),
        expires_at=report.expires_at,
        message=message,
        **Instrument.of(plan).fields(),
    )


def _legs(order: GatedOrder, prices: dict[Instrument, Decimal | None]) -> tuple[AnsweredLeg, ...]:
    symbol = order.order.symbol
    return tuple(
        replace(leg, price=prices.get(Instrument(symbol, leg.option_type, leg.strike, leg.expiration).key))
        for leg in order.plan.legs
    )
