"""A confirm: the second check, the approval and the send. Repeated, it tells what has become of the order."""

import asyncio
import contextlib
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from portfolio.deadline import Deadline
from portfolio.orders import planning, steps, tracking, unknown_plans
from portfolio.orders.call import GateCall
from portfolio.orders.facts import NOT_READ, Facts
from portfolio.orders.steps import Claim, StartOver
from portfolio.orders.transaction import OrderTransaction
from portfolio.orders.venues import BrokerVenue, PlatformVenue
from portfolio.results import TradeResult
from portfolio.trading import backend_seconds, no_time_left
from schemas.errors import Failure
from schemas.gated_orders import UNSENT, GatedOrder, OrderUpdate
from schemas.order_rules import Restrictions
from schemas.rules.announcements import announcements
from schemas.rules.gate import answers, approval, limits, plans, terms, wording
from schemas.rules.gate.commitments import listed_stage
from schemas.trading import AwaitingApproval, Execution

BUSY_PATIENCE = 3.0
"""How long a call waits for another that is sending the same order, before it asks the backend itself."""
LOOK_EVERY = 0.05


class Found(NamedTuple):
    """What the database holds when a confirm begins."""

    order: GatedOrder | None
    restrictions: Restrictions
    placed: list[GatedOrder]
    """The account's other open orders. They are read only if the order is still to be checked."""


async def confirm(call: GateCall, venue: PlatformVenue | BrokerVenue, trade_id: str) -> TradeResult:
    patience = call.deadline.halved().within(BUSY_PATIENCE)
    while True:
        found = await find_when_free(call, trade_id, patience)
        with contextlib.suppress(StartOver):
            if found.order is None:
                return await unknown_plans.confirm(call, venue, trade_id, found.restrictions)
            return await _Confirm(call, venue, found.order, found).run()


async def find_when_free(call: GateCall, trade_id: str, patience: Deadline) -> Found:
    """Once no other call is busy with the order, or when `patience` has run out."""
    while True:
        found = await call.read(partial(_find, trade_id))
        if found.order is None or not found.order.is_busy(call.now()) or patience.left() <= 0:
            return found
        await asyncio.sleep(LOOK_EVERY)


def _find(trade_id: str, transaction: OrderTransaction) -> Found:
    order = transaction.find(trade_id)
    restrictions = transaction.restrictions
    if order is None or order.state not in UNSENT or not (order.at_broker or restrictions.any_set):
        return Found(order, restrictions, [])
    return Found(order, restrictions, transaction.placed())


async def _waiting_answer(call: GateCall, order: GatedOrder, void_because: str | None = None) -> AwaitingApproval:
    return approval.waiting_answer(order, void_because, is_notified=not await call.workers_lack_a_url())


class _Confirm:
    """One try. It raises `StartOver` only while it has sent nothing."""

    def __init__(self, call: GateCall, venue: PlatformVenue | BrokerVenue, order: GatedOrder, found: Found) -> None:
        self._call = call
        self._venue = venue
        self._order = order
        self._found = found

    async def run(self) -> TradeResult:
        order = self._order
        if order.state in UNSENT:
            return await self._send_if_allowed()
        if order.state == "sending":
            return await self._find_or_send_again()
        if order.state == "working":
            try:
                update = await self._venue.ask(self._call, order, None, self._call.deadline)
            except Failure as failure:
                raise answers.unreadable(failure) from None
            return await self._answer(update)
        if not order.at_broker and order.execution is not None and order.execution.new_balance is None:
            return await self._answer_in_full()
        return await self._answer(None)

    async def _send_if_allowed(self) -> TradeResult:
        call = self._call
        async with call.refusals_audited(self._order.trade_id, wording.order_text(self._order.order)):
            self._check_may_go_on()
            if self._order.state == "awaiting_approval":
                return TradeResult(await _waiting_answer(call, self._order), announced=True)
            result = await self._find_or_claim()
        if isinstance(result, OrderUpdate):
            return await self._answer(result)
        if result.order.state == "awaiting_approval":
            announced = await call.announce_change()
            return TradeResult(await _waiting_answer(call, result.order, result.void_because), announced)
        return await self._send(result.order)

    async def _find_or_claim(self) -> OrderUpdate | Claim:
        """An update if the order turns out to have been placed elsewhere."""
        facts = await self._gather()
        update = await self._learn(facts)
        if update is not None:
            return update
        await tracking.catch_up(self._call, self._venue, self._found.placed, facts.snapshot)
        await self._refresh_plan(facts)
        return await self._claim(facts)

    def _check_may_go_on(self) -> None:
        order = self._order
        now = self._call.now()
        if order.has_lapsed(now) and (order.at_broker or order.approval is not None):  # a platform says so itself
            raise answers.lapsed(order)
        is_known_to_add_risk = order.state == "awaiting_approval" and not (order.approval and order.approval.reduces)
        limits.check_halt(self._found.restrictions.halt, may_reduce=not is_known_to_add_risk)
        if order.is_busy(now):
            raise Failure("backend_unavailable", "Another call is confirming this order. Repeat this one.", 1)

    async def _gather(self) -> Facts:
        order = self._order
        if not (order.at_broker or order.approval or self._found.restrictions.any_set):
            return NOT_READ
        may_ask = order.approval is not None or self._found.restrictions.rules.approve_over is not None
        with_prices = terms.needs_quote(order.order, price_is_locked=not order.at_broker, may_ask_a_person=may_ask)
        return await self._call.facts.gather(order.order, self._call.deadline.halved(), with_prices=with_prices)

    async def _learn(self, facts: Facts) -> OrderUpdate | None:
        return await tracking.learn(self._call, self._venue, self._order, facts.snapshot, self._call.deadline.halved())

    async def _refresh_plan(self, facts: Facts) -> None:
        """So that it is judged at the price of now."""
        order = self._order
        if isinstance(self._venue, BrokerVenue):
            facts.check_can_size(order.order)
            order = plans.estimated_again(order, facts.prices.found, facts.snapshot)
            self._order = replace(order, prepared=await self._venue.prepare(self._call, order))
        elif order.state == "approved":
            if facts.snapshot is not None and plans.lock_has_lapsed(order, facts.snapshot, self._call.now()):
                await self._plan_again(self._venue, facts)
        elif (
            facts.snapshot is not None
            and order.has_lapsed(self._call.now())
            and not listed_stage(order, facts.snapshot)
        ):
            raise answers.lapsed(order)

    async def _plan_again(self, venue: PlatformVenue, facts: Facts) -> None:
        call = self._call
        order = await call.write(lambda transaction: steps.mark_busy(transaction, self._order, call.deadline.left()))
        assert order.backend_id is not None and facts.snapshot is not None
        try:
            if order.plan.expires_at > min(call.now(), facts.snapshot.account.as_of):
                await planning.withdraw(call, venue, order.backend_id)  # it may still reserve what the new one needs
            plan = await planning.platform_plan(call, venue, order.order)
        except Failure as failure:
            await call.write_eventually(partial(steps.release_if_unchanged, order=order))
            code = "backend_unavailable" if failure.code == "outcome_unknown" else failure.code
            message = f"Its price lock had lapsed, and planning it again failed, so nothing was traded. {failure}"
            raise Failure(code, message, failure.retry_after_s) from None
        try:
            renewed = plans.planned_again(order, plan, call.now())
            self._order = await call.write(lambda transaction: steps.take_new_plan(transaction, renewed))
        except (Failure, StartOver):
            await planning.withdraw(call, venue, plan.trade_id)
            raise
        await call.announce(announcements(plan))

    async def _claim(self, facts: Facts) -> Claim:
        call = self._call

        def claim(transaction: OrderTransaction) -> Claim:
            # Asked here, because a transaction can outlive its call, and an order must not be marked as sent then.
            if backend_seconds(call.deadline) <= 0:
                raise no_time_left()
            return steps.claim(transaction, self._order, facts, call.name, call.deadline.left())

        return await call.write(claim)

    async def _send(self, claimed: GatedOrder) -> TradeResult:
        call = self._call
        try:
            update = await self._venue.send(call, claimed)
        except Failure as failure:
            return await self._after_failed_send(claimed, failure)
        order = await tracking.record(call, claimed, update)
        if order.state == "working":
            with contextlib.suppress(Failure):
                update = await self._venue.follow(call, order) or update
                order = await tracking.record(call, order, update)
        announced = await tracking.announce(call, claimed, order, update)
        return TradeResult(answers.to_confirm(order), announced)

    async def _after_failed_send(self, claimed: GatedOrder, failure: Failure) -> TradeResult:
        call = self._call
        before = self._order
        await call.write_eventually(lambda transaction: steps.send_failed(transaction, claimed, before, failure))
        if failure.code == "outcome_unknown" and claimed.at_broker and backend_seconds(call.deadline) > 0:
            update = None
            with contextlib.suppress(Failure):
                update = await self._venue.ask(call, claimed, None, call.deadline)
            if update is not None:
                self._order = claimed
                return await self._answer(update)
        if call.held_changed:
            await call.announce_change()
        is_final = failure.code == "rejected" and not claimed.at_broker
        if before.state == "sending" and failure.code != "outcome_unknown" and not is_final:
            raise answers.in_doubt(f"Sending it again failed. {failure}", failure.retry_after_s)
        raise failure

    async def _find_or_send_again(self) -> TradeResult:
        """The reply to an earlier send was lost, or its gateway died."""
        try:
            result = await self._find_or_claim_again()
        except Failure as failure:
            await self._call.announce_change(f"{self._order.trade_id}:{self._order.revision}")
            raise answers.in_doubt(str(failure), failure.retry_after_s) from None
        if isinstance(result, OrderUpdate):
            return await self._answer(result)
        return await self._send(result.order)

    async def _find_or_claim_again(self) -> OrderUpdate | Claim:
        # A broker is asked before anything is read, so that finding an order there depends on no snapshot.
        facts = NOT_READ if self._order.at_broker else await self._gather()
        update = await self._learn(facts)
        if update is not None:
            return update
        self._check_may_send_again()
        if self._order.at_broker:
            facts = await self._gather()
        return await self._claim(facts)

    def _check_may_send_again(self) -> None:
        order = self._order
        now = self._call.now()
        if order.busy_until is not None and order.is_busy(now):
            raise Failure("outcome_unknown", "It may still be on its way.", (order.busy_until - now).total_seconds())
        if order.is_unwanted:
            raise Failure("outcome_unknown", "It is not sent again, since it was to be cancelled.")
        if not self._venue.refuses_duplicates:
            message = "The broker lists no order that is surely this one. Ask the user to look there if this lasts."
            raise Failure("outcome_unknown", message)

    async def _answer_in_full(self) -> TradeResult:
        """For a fill that was learned from a snapshot. The platform's own answer has the balance that it left."""
        with contextlib.suppress(Failure):
            update = await self._venue.send(self._call, self._order)
            if isinstance(update.answer, Execution):
                return TradeResult(update.answer, await self._call.announce(update.announcements))
        return await self._answer(None)

    async def _answer(self, update: OrderUpdate | None) -> TradeResult:
        order, announced = await tracking.record_and_announce(self._call, self._order, update)
        return TradeResult(answers.to_confirm(order), announced)
