"""Learning what has become of orders, storing it, and telling the caller and the workers."""

import contextlib
from collections.abc import Sequence

from msgspec.structs import replace

from portfolio.deadline import Deadline
from portfolio.orders import steps
from portfolio.orders.call import GateCall
from portfolio.orders.venues import Venue
from runtime.tasks import together
from schemas.errors import Failure
from schemas.gated_orders import GatedOrder, OrderUpdate
from schemas.rules.announcements import announcements
from schemas.rules.gate import updates
from schemas.rules.gate.commitments import listed_stage
from schemas.snapshot import Snapshot

MOST_CAUGHT_UP = 10
CATCH_UP_SECONDS = 2.0


async def record(call: GateCall, order: GatedOrder, update: OrderUpdate) -> GatedOrder:
    """Returns the order as it now is, even if the database has not taken that yet."""
    now = call.now()
    if updates.applied(order, update, now) == order:
        return order
    stored = await call.write_eventually(lambda transaction: steps.record(transaction, order.trade_id, update))
    return stored or updates.applied(order, update, now)


async def learn(
    call: GateCall, venue: Venue, order: GatedOrder, snapshot: Snapshot | None, deadline: Deadline
) -> OrderUpdate | None:
    """It never places the order. None if that is not known to have arrived."""
    shown = None if snapshot is None else updates.of_snapshot(order, snapshot)
    return shown or await venue.ask(call, order, snapshot, deadline)


async def catch_up(call: GateCall, venue: Venue, placed: Sequence[GatedOrder], snapshot: Snapshot | None) -> None:
    """Ask about the orders that the snapshot no longer lists, so that one which has ended gives its share back."""
    if snapshot is None:
        return
    now = call.now()
    unlisted = [
        order
        for order in placed
        if order.changed_at <= snapshot.freshness.built_at and not order.is_busy(now)
        if order.state == "sending" or listed_stage(order, snapshot) is None
    ]
    unlisted.sort(key=lambda order: order.state == "sending")  # one that can never be found must not keep others out
    deadline = call.deadline.halved().within(CATCH_UP_SECONDS).from_now()

    async def catch_up_with(order: GatedOrder) -> None:
        with contextlib.suppress(Failure):
            update = await learn(call, venue, order, snapshot, deadline)
            if update is not None:
                await record(call, order, update)

    await together(*map(catch_up_with, unlisted[:MOST_CAUGHT_UP]))


async def announce(call: GateCall, before: GatedOrder, order: GatedOrder, update: OrderUpdate | None) -> bool:
    """Whether a read on any gateway will now show the order as it is. `before` is how this call found it."""
    is_news = order != before
    if order.at_broker:
        events = update.announcements if update and is_news else ()
    elif update is not None:
        events = update.announcements
    else:
        events = tuple(announcements(replace(order.answer, trade_id=order.backend_id))) if order.answer else ()
    stored = await call.announce(events)
    # The backend may have announced the step itself, before the copy of the held orders changed.
    if events and not call.held_changed:
        return stored
    # However often an agent asks about an order that has not changed, the stream keeps one event.
    event_id = None if is_news else f"{order.trade_id}:{order.revision}"
    return await call.announce_change(event_id) and stored


async def record_and_announce(
    call: GateCall, before: GatedOrder, update: OrderUpdate | None
) -> tuple[GatedOrder, bool]:
    """Record the update, if there is one, and announce the order. Returns it, and whether that was done in time."""
    order = before if update is None else await record(call, before, update)
    return order, await announce(call, before, order, update)
