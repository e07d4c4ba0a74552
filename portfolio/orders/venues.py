"""Where an order goes: to a platform, which makes plans and confirms them, or to a broker, which only takes orders."""

import asyncio
import contextlib
from functools import partial
from typing import Protocol

from backends.protocol import BrokerOrders, TradingBackend
from portfolio.deadline import Deadline
from portfolio.orders.call import GateCall
from portfolio.orders.transaction import OrderTransaction
from portfolio.trading import EXECUTE_ADVICE, backend_seconds
from schemas.broker_orders import OrderReport
from schemas.errors import Failure
from schemas.gated_orders import IN_DOUBT_FOR, GatedOrder, OrderUpdate
from schemas.rules.gate import terms, updates
from schemas.rules.gate.commitments import listed_stage
from schemas.snapshot import Snapshot

SETTLING_PAUSES = (0.05, 0.15, 0.3, 0.5, 1.0)
"""Between looks at a market order or a cancel, which a broker usually settles in that time."""
NEVER_ARRIVED = "Its reply was lost, and the broker never received it."


class Venue(Protocol):
    """Its methods raise `Failure`. With `outcome_unknown` the request may have taken effect."""

    @property
    def refuses_duplicates(self) -> bool:
        """Whether a second `send` of one order can never make two."""

    async def send(self, call: GateCall, order: GatedOrder) -> OrderUpdate: ...

    async def cancel(self, call: GateCall, order: GatedOrder) -> OrderUpdate: ...

    async def follow(self, call: GateCall, order: GatedOrder) -> OrderUpdate | None:
        """Just after `send`, for an order that is working. None if there is no more to learn."""

    async def ask(
        self, call: GateCall, order: GatedOrder, snapshot: Snapshot | None, deadline: Deadline
    ) -> OrderUpdate | None:
        """What has become of an order. It never places one. None if the order is not known to have arrived."""


class PlatformVenue:
    """A platform executes a `trade_id` once, and answers a repeated confirm with the order's state."""

    refuses_duplicates = True

    def __init__(self, backend: TradingBackend) -> None:
        self.backend = backend

    async def send(self, call: GateCall, order: GatedOrder) -> OrderUpdate:
        answer = await call.send(partial(self.backend.confirm, _backend_id(order)), EXECUTE_ADVICE)
        return updates.of_platform_answer(order, answer)

    async def cancel(self, call: GateCall, order: GatedOrder) -> OrderUpdate:
        answer = await call.send(partial(self.backend.cancel, _backend_id(order)), EXECUTE_ADVICE)
        return updates.of_platform_answer(order, answer)

    async def follow(self, call: GateCall, order: GatedOrder) -> None:
        return None

    async def ask(
        self, call: GateCall, order: GatedOrder, snapshot: Snapshot | None, deadline: Deadline
    ) -> OrderUpdate | None:
        """The only way to ask is to confirm. So it asks only about an order that can no longer be a plan."""
        stage = None if snapshot is None else listed_stage(order, snapshot)
        if stage not in (None, "working"):
            return None
        lock_is_over = order.locked_until is not None and order.locked_until < call.now()
        plan_is_gone = order.state == "sending" and snapshot is not None and lock_is_over
        if not (order.state == "working" or stage == "working" or plan_is_gone):
            return None
        try:
            answer = await self.backend.confirm(_backend_id(order), backend_seconds(deadline))
        except Failure as failure:
            if failure.code != "rejected":
                raise
            return OrderUpdate("cancelled", reason=str(failure))
        return updates.of_platform_answer(order, answer)


class BrokerVenue:
    """A broker's 2xx only says that it has the request, so each order is read before it is reported."""

    def __init__(self, orders: BrokerOrders) -> None:
        self.orders = orders

    @property
    def refuses_duplicates(self) -> bool:
        return self.orders.refuses_duplicates

    async def prepare(self, call: GateCall, order: GatedOrder) -> str:
        """What `ask` will need to know of the moment before `send`."""
        return await self.orders.prepare(terms.broker_order(order), call.deadline.halved().left())

    async def send(self, call: GateCall, order: GatedOrder) -> OrderUpdate:
        taken = await call.send(partial(self.orders.submit, terms.broker_order(order)), EXECUTE_ADVICE)
        if isinstance(taken, str):
            return OrderUpdate("working", backend_id=taken)
        return updates.of_report(order, taken, call.now())

    async def cancel(self, call: GateCall, order: GatedOrder) -> OrderUpdate:
        await call.send(partial(self.orders.cancel, _backend_id(order)), EXECUTE_ADVICE)
        try:
            return await self._settled(call, order, SETTLING_PAUSES)
        except Failure as failure:
            await call.announce_change()
            message = f"The broker has the cancel, but the order cannot be read. {failure} Repeat this call."
            raise Failure("outcome_unknown", message, failure.retry_after_s) from None

    async def follow(self, call: GateCall, order: GatedOrder) -> OrderUpdate:
        return await self._settled(call, order, SETTLING_PAUSES if order.order.order_type == "market" else ())

    async def ask(
        self, call: GateCall, order: GatedOrder, snapshot: Snapshot | None, deadline: Deadline
    ) -> OrderUpdate | None:
        if order.backend_id is not None:
            return await self._look_up(call, order, deadline)
        if order.state != "sending":
            return None
        was_in_doubt = order.is_in_doubt(call.now())
        found = await self.orders.find(terms.broker_order(order), order.prepared, backend_seconds(deadline))
        if not self.refuses_duplicates:
            found = await call.read(partial(_unmistakable_matches, order, found))
        if len(found) == 1:
            return updates.of_report(order, found[0], call.now())
        if self.refuses_duplicates and not found and not was_in_doubt:
            return OrderUpdate("rejected", reason=NEVER_ARRIVED)
        return None

    async def _look_up(self, call: GateCall, order: GatedOrder, deadline: Deadline) -> OrderUpdate:
        report = await self.orders.look_up(_backend_id(order), backend_seconds(deadline))
        return updates.of_report(order, report, call.now())

    async def _settled(self, call: GateCall, order: GatedOrder, pauses: tuple[float, ...]) -> OrderUpdate:
        """Look at once, and after each pause while it is working. Only a failure of the first look is raised."""
        update = await self._look_up(call, order, call.deadline)
        with contextlib.suppress(Failure):
            for pause in pauses:
                if update.state != "working" or backend_seconds(call.deadline) < 2 * pause:
                    break
                await asyncio.sleep(pause)
                update = await self._look_up(call, order, call.deadline)
        return update


def _backend_id(order: GatedOrder) -> str:
    assert order.backend_id is not None
    return order.backend_id


def _unmistakable_matches(
    order: GatedOrder, found: list[OrderReport], transaction: OrderTransaction
) -> list[OrderReport]:
    """They were found by their terms alone, so one may be another of the gate's orders."""
    if any(_may_be_mistaken(order, other) for other in transaction.placed()):
        return []
    owners = [transaction.find(report.order_id) for report in found]
    return [
        report for report, owner in zip(found, owners, strict=True) if owner is None or owner.trade_id == order.trade_id
    ]


def _may_be_mistaken(order: GatedOrder, other: GatedOrder) -> bool:
    if other.trade_id == order.trade_id or other.state != "sending":
        return False
    assert order.sent_at is not None and other.sent_at is not None
    return abs(other.sent_at - order.sent_at) < 2 * IN_DOUBT_FOR and terms.have_equal_terms(order.order, other.order)
