"""A confirm or a cancel of an id that the gate did not give, such as that of a plan made at the platform itself."""

from collections.abc import Awaitable, Callable
from functools import partial

from portfolio.orders import steps
from portfolio.orders.call import GateCall
from portfolio.orders.facts import Facts
from portfolio.orders.steps import StartOver
from portfolio.orders.transaction import OrderTransaction
from portfolio.orders.venues import BrokerVenue, PlatformVenue
from portfolio.results import TradeResult
from portfolio.trading import EXECUTE_ADVICE
from schemas.errors import Failure
from schemas.gated_orders import GatedOrder
from schemas.order_rules import Restrictions
from schemas.rules.announcements import announcements
from schemas.rules.gate import answers, limits, plans, terms
from schemas.rules.gate.commitments import is_of
from schemas.rules.gate.limits import Unchecked
from schemas.snapshot import Snapshot
from schemas.trading import Outcome

_WHAT = "An order that was not planned here"


async def confirm(
    call: GateCall, venue: PlatformVenue | BrokerVenue, trade_id: str, restrictions: Restrictions
) -> TradeResult:
    """Under rules, the plan is taken in from the snapshot. `StartOver` then has it confirmed like any other."""
    async with call.refusals_audited(trade_id, _WHAT):
        if isinstance(venue, BrokerVenue):
            raise answers.unknown(trade_id)
        if not restrictions.any_set:
            await call.write(partial(_audit_unrestricted, trade_id))
        else:
            snapshot = await call.facts.snapshot(call.deadline.halved())
            if isinstance(snapshot, Failure):
                raise Unchecked(f"It needs a fresh snapshot, and there is none. {snapshot}", snapshot.retry_after_s)
            if not _is_placed(trade_id, snapshot):
                limits.check_halt(restrictions.halt, may_reduce=True)
                await _take_in(call, trade_id, snapshot)
                raise StartOver
    return await pass_on(call, trade_id, partial(venue.backend.confirm, trade_id))


async def pass_on(call: GateCall, trade_id: str, send: Callable[[float], Awaitable[Outcome]]) -> TradeResult:
    """To the platform, whose answer is audited as it is."""

    async def audit(text: str, status: str) -> None:
        await call.write_eventually(lambda transaction: transaction.audit("outcome", trade_id, text, status=status))

    try:
        answer = await call.send(send, EXECUTE_ADVICE)
    except Failure as failure:
        await audit(str(failure), failure.code)
        raise
    announced = await call.announce(announcements(answer))
    await audit(f"The platform says that it is {answer.status}.", answer.status)
    return TradeResult(answer, announced)


def _audit_unrestricted(trade_id: str, transaction: OrderTransaction) -> None:
    if transaction.restrictions.any_set or transaction.find(trade_id) is not None:
        raise StartOver
    transaction.audit("sent", trade_id, f"Sent: {_WHAT.lower()}.")


def _is_placed(trade_id: str, snapshot: Snapshot) -> bool:
    """If so, a confirm only asks for its state."""
    working = [row for row in snapshot.pending_trades if row.stage == "working"]
    return any(is_of(row, {trade_id}) for row in working) or any(
        is_of(row, {trade_id}) for row in snapshot.recent_trades
    )


async def _take_in(call: GateCall, trade_id: str, snapshot: Snapshot) -> None:
    order = plans.listed_plan(trade_id, snapshot, call.now())
    if order is None:
        if any(is_of(row, {trade_id}) for row in snapshot.pending_trades):
            raise Unchecked("The platform does not list all of its terms. Plan it with plan_trade.")
        raise answers.unknown(trade_id)
    facts = Facts(snapshot)
    if terms.needs_quote(order.order, price_is_locked=True):
        facts = await call.facts.gather(order.order, call.deadline.halved(), with_prices=True)
    await call.write(partial(_add_unless_known, order, facts))


def _add_unless_known(order: GatedOrder, facts: Facts, transaction: OrderTransaction) -> None:
    if transaction.find(order.trade_id) is None:
        steps.add_plan(transaction, order, facts)
