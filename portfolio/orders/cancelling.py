"""A cancel. It needs no price and no snapshot, no rule or halt stops it, and a placed order's needs no database."""

import contextlib
import logging
from functools import partial

from portfolio.orders import confirming, steps, tracking, unknown_plans
from portfolio.orders.call import GateCall, NoDatabase
from portfolio.orders.transaction import OrderTransaction
from portfolio.orders.venues import BrokerVenue, PlatformVenue
from portfolio.results import TradeResult
from runtime.tasks import together
from schemas.errors import Failure, printable
from schemas.gated_orders import UNSENT, GatedOrder
from schemas.rules.gate import answers, plans, updates

log = logging.getLogger(__name__)

DATABASE_PATIENCE = 2.0


async def cancel(call: GateCall, venue: PlatformVenue | BrokerVenue, trade_id: str) -> TradeResult:
    try:
        order = await call.write(
            partial(steps.begin_cancel, trade_id=trade_id), call.deadline.halved().within(DATABASE_PATIENCE)
        )
    except NoDatabase as failure:
        order = await _known_without_database(call, venue, trade_id, failure)
    if isinstance(venue, PlatformVenue):
        return await _at_platform(call, venue, trade_id, order)
    async with call.refusals_audited(trade_id, "Cancel"):
        order = order or await _lost_order_named(call, venue, trade_id)
        if order.state in UNSENT:
            raise answers.lapsed(order)
    return await _at_broker(call, venue, order)


async def _at_platform(call: GateCall, venue: PlatformVenue, trade_id: str, order: GatedOrder | None) -> TradeResult:
    if order is None:
        audit = partial(steps.note_cancel, trade_id=trade_id, what="an order that was not planned here")
        await call.write_eventually(audit, call.deadline.within(0))
        return await unknown_plans.pass_on(call, trade_id, partial(venue.backend.cancel, trade_id))
    if order.has_ended and order.approval is not None and order.sent_at is None:
        if order.backend_id is not None and order.locked_until is not None and call.now() < order.locked_until:
            with contextlib.suppress(Failure):  # the plan then lapses by itself
                update = await venue.cancel(call, order)
                await call.announce(update.announcements)
                order = await tracking.record(call, order, update)  # someone may have confirmed it at the platform
        return TradeResult(answers.to_cancel(order), await call.announce_change())
    async with call.refusals_audited(order.trade_id, "Cancel"):
        update = await venue.cancel(call, order)
    _, announced = await tracking.record_and_announce(call, order, update)
    assert update.answer is not None
    return TradeResult(update.answer, announced)


async def _at_broker(call: GateCall, venue: BrokerVenue, order: GatedOrder) -> TradeResult:
    if order.sent_at is None and order.has_ended:
        announced = await call.announce(updates.cancelled(order, order.ended_at or call.now()).announcements)
        return TradeResult(answers.to_cancel(order), announced)
    if order.state == "sending":
        order = await _found(call, venue, order)
    update = None
    if order.state == "working":
        async with call.refusals_audited(order.trade_id, "Cancel"):
            update = await venue.cancel(call, order)
    order, announced = await tracking.record_and_announce(call, order, update)
    return TradeResult(answers.to_cancel(order), announced)


async def _found(call: GateCall, venue: BrokerVenue, order: GatedOrder) -> GatedOrder:
    """An order that is being sent, or whose reply was lost, once its id at the broker is known."""
    try:
        found = await confirming.find_when_free(
            call, order.trade_id, call.deadline.halved().within(confirming.BUSY_PATIENCE)
        )
        order = found.order or order
        if order.state in UNSENT:  # its send has failed meanwhile
            return await call.write(partial(steps.begin_cancel, trade_id=order.trade_id)) or order
        update = None
        if order.state == "sending":
            order = await call.write(partial(steps.forbid_resend, trade_id=order.trade_id))
            update = await venue.ask(call, order, None, call.deadline.halved())
    except Failure as failure:
        raise answers.in_doubt(f"It could not be cancelled. {failure}", failure.retry_after_s) from None
    return order if update is None else await tracking.record(call, order, update)


async def _lost_order_named(call: GateCall, venue: BrokerVenue, trade_id: str) -> GatedOrder:
    """A snapshot lists an order whose reply was lost under the broker's id, which the gate has yet to learn."""

    async def find(order: GatedOrder) -> None:
        with contextlib.suppress(Failure):
            update = await venue.ask(call, order, None, call.deadline.halved())
            if update is not None:
                await tracking.record(call, order, update)

    lost = [order for order in await call.read(OrderTransaction.placed) if order.state == "sending"]
    await together(*map(find, lost[: tracking.MOST_CAUGHT_UP]))
    order = await call.write(partial(steps.begin_cancel, trade_id=trade_id)) if lost else None
    if order is None:
        message = (
            f"{printable(trade_id, 60)} was not placed through foliocast, so it cannot be cancelled here. "
            "It may be the owner's own, such as a stop-loss. Nothing was sent."
        )
        raise Failure("not_allowed", message)
    return order


async def _known_without_database(
    call: GateCall, venue: PlatformVenue | BrokerVenue, trade_id: str, failure: NoDatabase
) -> GatedOrder | None:
    """From the copy of the held orders. None leaves the cancel to the platform, which knows its own ids."""
    assert call.shared.held_orders is not None
    log.warning("A cancel goes on without the database. %s", failure, extra={"fields": {"trade_id": trade_id}})
    copy = await call.shared.held_orders.last_known(call.records.account)
    held = next((order for order in copy.orders if order.rows and trade_id in order.ids), None)
    if held is not None and not held.is_placed:
        # Cancelling the platform's plan would leave the order to be approved and planned again.
        message = f"{failure.cause} This order was last known to be unsent, and only the database can cancel it. Retry."
        raise Failure("backend_unavailable", message)
    if held is None or held.backend_id is None:
        if isinstance(venue, PlatformVenue):
            return None
        message = (
            f"{failure.cause} Without it, this is not known to be an order of foliocast's at the broker. Try again."
        )
        raise Failure("backend_unavailable", message)
    audit = partial(steps.note_cancel, trade_id=held.trade_id, what="sent while the database was away")
    await call.write_eventually(audit, call.deadline.within(0))
    return plans.of_held(held, call.now(), at_broker=isinstance(venue, BrokerVenue))
