"""A plan: the first check of the rules."""

import contextlib
import secrets
from functools import partial

from msgspec.structs import replace

from portfolio.orders import steps, tracking
from portfolio.orders.call import GateCall
from portfolio.orders.facts import Facts
from portfolio.orders.transaction import OrderTransaction
from portfolio.orders.venues import BrokerVenue, PlatformVenue
from portfolio.results import TradeResult
from portfolio.trading import PLAN_ADVICE, backend_seconds
from runtime.tasks import together
from schemas.errors import Failure
from schemas.gated_orders import ID_PREFIX, GatedOrder
from schemas.instruments import Instrument
from schemas.market import Price
from schemas.order_rules import Restrictions
from schemas.orders import Order
from schemas.rules.announcements import announcements
from schemas.rules.gate import limits, plans, terms, wording
from schemas.rules.what_if.prices import MarketPrices
from schemas.snapshot import Snapshot
from schemas.trading import Plan

EFFECT_PATIENCE = 1.0
"""How long a plan that no rule binds waits for the snapshot that tells its effect."""


async def plan(call: GateCall, venue: PlatformVenue | BrokerVenue, order: Order) -> TradeResult:
    async with call.refusals_audited(None, wording.order_text(order)):
        restrictions, placed, denied = await call.read(_look)
        limits.check_halt(restrictions.halt, may_reduce=True)
        if isinstance(venue, BrokerVenue):
            facts = await _facts_with_quote(call, order, restrictions)
            await tracking.catch_up(call, venue, placed, facts.snapshot)
            return await _at_broker(call, venue, order, facts)
        if not restrictions.any_set:
            return await _unrestricted(call, venue, order, placed)
        await together(*(_withdraw_denied(call, venue, each) for each in denied))
        return await _restricted(call, venue, order, placed, restrictions)


async def platform_plan(call: GateCall, venue: PlatformVenue, order: Order) -> Plan:
    return await call.send(partial(venue.backend.plan, order), PLAN_ADVICE)


async def withdraw(call: GateCall, venue: PlatformVenue, plan_id: str) -> bool:
    """Whether it is known to be cancelled. If not, it lapses by itself: the gate confirms none unchecked."""
    with contextlib.suppress(Failure):
        answer = await call.send(partial(venue.backend.cancel, plan_id), PLAN_ADVICE)
        await call.announce(announcements(answer))
        return answer.status == "cancelled"
    return False


async def _withdraw_denied(call: GateCall, venue: PlatformVenue, order: GatedOrder) -> None:
    """A person's refusal reaches only the database, so the plan still reserves its shares or its cash."""
    assert order.backend_id is not None
    if await withdraw(call, venue, order.backend_id):
        await call.write(partial(steps.note_withdrawn, trade_id=order.trade_id))


def _look(transaction: OrderTransaction) -> tuple[Restrictions, list[GatedOrder], list[GatedOrder]]:
    denied = transaction.denied_and_locked() if transaction.restrictions.any_set else []
    return transaction.restrictions, transaction.placed(), denied


async def _unrestricted(call: GateCall, venue: PlatformVenue, order: Order, placed: list[GatedOrder]) -> TradeResult:
    with_prices = terms.needs_quote(order, price_is_locked=True)
    facts = await call.facts.gather(order, call.deadline.halved().within(EFFECT_PATIENCE), with_prices=with_prices)
    await tracking.catch_up(call, venue, placed, facts.snapshot)
    return await _add_platform_plan(call, venue, order, await platform_plan(call, venue, order), facts)


async def _restricted(
    call: GateCall, venue: PlatformVenue, order: Order, placed: list[GatedOrder], restrictions: Restrictions
) -> TradeResult:
    """It is judged before the platform hears of it, and again at the price that the platform locks."""
    if order.order_type == "market" and not order.legs and not order.option_type:
        facts = await _check_market_order_for_stock(call, venue, order, placed)
    else:
        facts = await _facts_with_quote(call, order, restrictions)
        await tracking.catch_up(call, venue, placed, facts.snapshot)
        await _check_at_quote(call, order, facts)
    return await _add_platform_plan(call, venue, order, await platform_plan(call, venue, order), facts)


async def _check_market_order_for_stock(
    call: GateCall, venue: PlatformVenue, order: Order, placed: list[GatedOrder]
) -> Facts:
    """A stock that is held has a price in the snapshot. An order that passes at that price waits for no quote."""
    facts = await call.facts.gather(order, call.deadline.halved(), with_prices=False)
    await tracking.catch_up(call, venue, placed, facts.snapshot)
    if facts.snapshot is not None and await _passes_at_snapshot_price(call, order, facts.snapshot):
        return facts
    facts = Facts(facts.read, await call.facts.prices(order, call.deadline.halved()))
    await _check_at_quote(call, order, facts)
    return facts


async def _passes_at_snapshot_price(call: GateCall, order: Order, snapshot: Snapshot) -> bool:
    stock = Instrument.of(order)
    price = terms.last_price(stock, snapshot)
    if price is None:
        return False
    prices = MarketPrices({stock.key: Price(bid=price, ask=price, mark=price)})
    try:
        await _check_draft(call, order, Facts(snapshot, prices))
    except Failure as failure:
        if failure.code not in ("not_allowed", "rejected"):
            raise
        return False
    return True


async def _check_at_quote(call: GateCall, order: Order, facts: Facts) -> None:
    """For a market order that has no quote, the price that the platform locks must do."""
    lacks_price = order.order_type == "market" and terms.market_cost(order, facts.prices.found) is None
    if facts.snapshot is None or not lacks_price:
        await _check_draft(call, order, facts)


async def _facts_with_quote(call: GateCall, order: Order, restrictions: Restrictions) -> Facts:
    may_ask = restrictions.rules.approve_over is not None
    with_prices = terms.needs_quote(order, price_is_locked=False, may_ask_a_person=may_ask)
    return await call.facts.gather(order, call.deadline.halved(), with_prices=with_prices)


async def _check_draft(call: GateCall, order: Order, facts: Facts) -> None:
    facts.check_can_size(order)
    draft = plans.estimated(_new_id(), order, facts.prices.found, facts.snapshot, call.now(), at_broker=False)
    await call.read(lambda transaction: transaction.judge(draft, facts))


async def _add_platform_plan(
    call: GateCall, venue: PlatformVenue, order: Order, plan: Plan, facts: Facts
) -> TradeResult:
    planned = plans.of_platform(order, plan, call.now())
    try:
        effect = await call.write(lambda transaction: steps.add_plan(transaction, planned, facts))
    except Failure:
        await withdraw(call, venue, plan.trade_id)
        raise
    return TradeResult(plan, await call.announce(announcements(plan)), effect)


async def _at_broker(call: GateCall, venue: BrokerVenue, order: Order, facts: Facts) -> TradeResult:
    if facts.snapshot is not None:
        order = replace(order, symbol=terms.held_spelling(order, facts.snapshot))
    facts.check_can_size(order)
    draft = plans.estimated(_new_id(), order, facts.prices.found, facts.snapshot, call.now(), at_broker=True)
    judgement = await call.read(lambda transaction: transaction.judge(draft, facts))
    draft = replace(draft, opens=judgement.opens)
    remarks = await venue.orders.check(terms.broker_order(draft), backend_seconds(call.deadline.halved()))
    planned = replace(draft, plan=replace(draft.plan, message=" ".join(remarks) or None))
    effect = await call.write(lambda transaction: steps.add_plan(transaction, planned, facts))
    return TradeResult(planned.plan, await call.announce(announcements(planned.plan)), effect)


def _new_id() -> str:
    return ID_PREFIX + secrets.token_hex(8)
