"""Each change to an order, as the body of one transaction. The audit trail is written here, with the change."""

from datetime import timedelta
from typing import NamedTuple

from msgspec.structs import replace

from portfolio.orders.facts import NOT_READ, Facts
from portfolio.orders.transaction import OrderTransaction
from portfolio.own_rules import OwnRules
from schemas.errors import Failure
from schemas.gated_orders import OPEN, UNSENT, GatedOrder, OrderUpdate
from schemas.order_rules import OrderRules
from schemas.rules.alert_text import inert
from schemas.rules.gate import approval, updates, wording
from schemas.rules.gate.judging import Judgement
from schemas.rules.gate.limits import Unchecked, not_allowed
from schemas.times import UtcTime
from schemas.trading import PlanEffect

# Of one account at a broker. They keep its held orders within one NATS message.
MAX_PLANS = 200
MAX_OPEN_ORDERS = 500


class StartOver(Exception):
    """The order or its restrictions are no longer as this call read them, so it must read them again."""


class Claim(NamedTuple):
    """An order that has passed the rules. Its state is now `sending`, or else `awaiting_approval`."""

    order: GatedOrder
    void_because: str | None = None
    """Why a person's approval no longer holds."""


def add_plan(transaction: OrderTransaction, order: GatedOrder, facts: Facts) -> PlanEffect:
    judgement = transaction.judge(order, facts)
    if order.at_broker and not judgement.effect.reduces:
        _check_room(transaction)
    transaction.add(_with_judgement(order, judgement))
    transaction.audit("plan", order.trade_id, judgement.effect.effect, **_details(order, judgement))
    return judgement.effect


def claim(transaction: OrderTransaction, order: GatedOrder, facts: Facts, name: str | None, seconds: float) -> Claim:
    """The second check. It reserves the order's share of the day's total and of the holdings.

    `seconds` is the longest that the send may take, and `name` what a person calls the account.
    """
    _require_unchanged(transaction, order)
    if facts is NOT_READ and transaction.restrictions.any_set:
        raise StartOver
    judgement = transaction.judge(order, facts)
    order = _with_judgement(order, judgement)
    if order.approval is not None and order.approval.approved_at is not None:
        void_because = approval.why_void(order, judgement, facts.market_cost(order), transaction.now)
        if void_because:
            return Claim(_ask(transaction, order, judgement, facts, name, void_because), void_because)
    elif judgement.effect.needs_approval:
        return Claim(_ask(transaction, order, judgement, facts, name))

    sent = "Sent again" if order.state == "sending" else "Sent"
    busy_until = UtcTime.of(transaction.now + timedelta(seconds=seconds))
    order = transaction.save(replace(order, state="sending", sent_at=transaction.now, busy_until=busy_until))
    text = f"{sent}: {wording.order_text(order.order, order.plan)}."
    approved_at = order.approval and order.approval.approved_at
    transaction.audit("sent", order.trade_id, text, **_details(order, judgement), approved_at=approved_at)
    return Claim(order)


def send_failed(transaction: OrderTransaction, claimed: GatedOrder, before: GatedOrder, failure: Failure) -> None:
    """`before` is the order before its claim. The reservation is given back only if no order can exist."""
    summary = f"{wording.order_text(claimed.order)}: {failure}"
    transaction.audit("outcome", claimed.trade_id, summary, status=failure.code)
    order = transaction.find(claimed.trade_id)
    if order is None or order.revision != claimed.revision:
        return
    is_repeat = before.state == "sending"
    if failure.code == "rejected" and _refusal_ends(order, is_repeat=is_repeat):
        transaction.save(updates.applied(order, OrderUpdate("rejected", reason=str(failure)), transaction.now))
    elif failure.code == "outcome_unknown" or is_repeat:
        transaction.save(replace(order, busy_until=None))
    else:  # a platform keeps a plan that it has refused for the moment
        transaction.save(replace(order, state=before.state, sent_at=None, busy_until=None))


def record(transaction: OrderTransaction, trade_id: str, update: OrderUpdate) -> GatedOrder | None:
    """Take in what the backend has said. Returns the order, unless it is unknown."""
    before = transaction.find(trade_id)
    if before is None:
        return None
    order = updates.applied(before, update, transaction.now)
    if order == before:
        return before
    order = transaction.save(order)
    if (order.state, order.filled_quantity) != (before.state, before.filled_quantity):
        transaction.audit(
            "outcome",
            order.trade_id,
            wording.outcome_text(order),
            status=order.state,
            backend_id=order.backend_id,
            filled_quantity=order.filled_quantity,
            price=order.execution and order.execution.executed_price,
        )
    return order


def mark_busy(transaction: OrderTransaction, order: GatedOrder, seconds: float) -> GatedOrder:
    """Make other calls wait for that long at most."""
    _require_unchanged(transaction, order)
    return transaction.save(replace(order, busy_until=UtcTime.of(transaction.now + timedelta(seconds=seconds))))


def release_if_unchanged(transaction: OrderTransaction, order: GatedOrder) -> None:
    if transaction.find(order.trade_id) == order:
        transaction.save(replace(order, busy_until=None))


def take_new_plan(transaction: OrderTransaction, order: GatedOrder) -> GatedOrder:
    """For the call that has marked the order busy, and has planned it again."""
    _require_unchanged(transaction, order)
    text = f"Planned again, since its price lock had lapsed: {wording.order_text(order.order, order.plan)}."
    transaction.audit("plan", order.trade_id, text, price=order.plan.price, backend_id=order.backend_id)
    return transaction.save(replace(order, busy_until=None))


def begin_cancel(transaction: OrderTransaction, trade_id: str) -> GatedOrder | None:
    """An order that only the gate holds back ends here. Returns the order, unless it is unknown."""
    order = transaction.find(trade_id)
    if order is None:
        return None
    note_cancel(transaction, order.trade_id, wording.order_text(order.order))
    is_held_back = order.state in UNSENT and (order.at_broker or order.approval is not None)
    if not is_held_back or order.has_lapsed(transaction.now):
        return order
    return record(transaction, order.trade_id, updates.cancelled(order, transaction.now))


def forbid_resend(transaction: OrderTransaction, trade_id: str) -> GatedOrder:
    """For an order in doubt that is to be cancelled. One that a call is still sending is left to that call."""
    order = transaction.find(trade_id)
    assert order is not None
    if order.state != "sending" or order.is_busy(transaction.now) or order.is_unwanted:
        return order
    return transaction.save(replace(order, is_unwanted=True))


def note_cancel(transaction: OrderTransaction, trade_id: str, what: str) -> None:
    transaction.audit("cancel", trade_id, f"Cancel: {what}.")


def note_withdrawn(transaction: OrderTransaction, trade_id: str) -> None:
    """Its platform no longer has the plan of this order, which has ended."""
    order = transaction.find(trade_id)
    if order is not None:
        transaction.save(replace(order, locked_until=None))


def note_refusal(transaction: OrderTransaction, trade_id: str | None, what: str, failure: Failure) -> None:
    transaction.audit("refusal", trade_id, f"{what}: {failure}", code=failure.code)


def store_rules(transaction: OrderTransaction, own: OwnRules) -> None:
    """Each rule that is set replaces the stored one."""
    replace_rules(transaction, transaction.stored_rules().without(own.withdrawn).updated_by(own.rules))


def replace_rules(transaction: OrderTransaction, rules: OrderRules) -> None:
    stored = transaction.stored_rules()
    if rules != stored:
        transaction.store_rules(rules)
        text = f"The rules are now: {wording.rules_text(rules)}. They were: {wording.rules_text(stored)}."
        transaction.audit("rules", None, text, rules=rules, before=stored)
        if rules.tightened_by(stored) != rules:
            transaction.notify(inert(f"The rules of {transaction.account.account_id} have been loosened. {text}"))


def _ask(
    transaction: OrderTransaction,
    order: GatedOrder,
    judgement: Judgement,
    facts: Facts,
    name: str | None,
    void_because: str | None = None,
) -> GatedOrder:
    if order.state == "sending":
        raise not_allowed(void_because or "It now needs a person's approval.")
    if facts.snapshot is None:
        raise Unchecked(f"A person must approve it, and there is no fresh snapshot to show them. {facts.read}")
    if transaction.count(["awaiting_approval"]) >= approval.MAX_WAITING:
        raise not_allowed(f"{approval.MAX_WAITING} orders already wait for approval, which is the most. Cancel one.")
    mode = facts.snapshot.account.mode
    order = transaction.save(approval.asked(order, judgement, facts.market_cost(order), name, mode, transaction.now))
    text = judgement.effect.effect
    transaction.audit("approval_asked", order.trade_id, text, **_details(order, judgement), again_because=void_because)
    if transaction.audited_within(timedelta(hours=1), "approval_asked") <= approval.MOST_NOTIFIED_IN_AN_HOUR:
        transaction.notify(approval.notification(order, transaction.account.account_id), while_waiting=order)
    return order


def _refusal_ends(order: GatedOrder, *, is_repeat: bool) -> bool:
    """A broker may refuse a repeat for the very cash that the first request took. A platform answers for the order."""
    if order.at_broker:
        return not is_repeat
    return is_repeat or order.approval is not None


def _require_unchanged(transaction: OrderTransaction, order: GatedOrder) -> None:
    stored = transaction.find(order.trade_id)
    if stored is None or stored.revision != order.revision:
        raise StartOver


def _check_room(transaction: OrderTransaction) -> None:
    if transaction.count(UNSENT) >= MAX_PLANS:
        raise Failure("rejected", f"This account has {MAX_PLANS} plans, which is the most. Confirm or cancel one.")
    if transaction.count(OPEN) >= MAX_OPEN_ORDERS:
        raise Failure("rejected", f"This account has {MAX_OPEN_ORDERS} working orders, which is the most. Cancel one.")


def _with_judgement(order: GatedOrder, judgement: Judgement) -> GatedOrder:
    return replace(order, opens=judgement.opens, held_before=judgement.held_before, risk=judgement.risk)


def _details(order: GatedOrder, judgement: Judgement) -> dict[str, object]:
    return {
        "order": order.order,
        "price": order.plan.price,
        "dollars_at_risk": judgement.risk,
        "reduces": judgement.effect.reduces,
        "backend_id": order.backend_id,
    }
