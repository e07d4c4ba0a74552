"""G10: no order is sent beyond a limit or a halt, without its approval, or before its line in the audit trail."""

import math
from datetime import datetime
from decimal import Decimal
from zoneinfo import ZoneInfo

from tests.soak.checks.orders import distinct, may_have_sent
from tests.soak.record import TIMEOUT, TTL, exact, seconds

NEW_YORK = ZoneInfo("America/New_York")
PRICE_MOVES = Decimal("1.02")
"""The gate values holdings at its snapshot's prices, and this check at the order's."""


def check_rules(findings, account, ledger, orders):
    audited_at = {}
    approved_at = {}
    for line in map(exact, account.audit):
        if line["action"] == "sent":
            audited_at.setdefault(line["trade_id"], seconds(line["time"]))
        elif line["action"] == "approval":
            approved_at.setdefault(line["trade_id"], seconds(line["time"]))
    sent = [order for order in distinct(orders) if order.confirm_requests]
    for order in sent:
        problems = [*_unapproved(order, account, approved_at), *_during_a_halt(order, account)]
        if audited_at.get(order.id, math.inf) > _sent_at(order):
            problems.append("it was sent before the audit trail had it")
        if order.sent_plan["side"] == "buy":  # the agents sell only what they hold, which no limit blocks
            problems += _beyond_order_limits(order, account.limits)
            problems += _beyond_the_day(order, sent, audited_at, account.limits)
            problems += _beyond_its_share(order, account.limits, ledger)
        findings.judge("G10", "orders sent", f"{account.id}, {order.id}", problems)


def is_refused_by_a_halt(call):
    return call.error == "not_allowed" and "has been halted" in call.answer["error"]["message"]


def _sent_at(order):
    return order.confirm_requests[0].sent_at


def _beyond_order_limits(order, limits):
    plan = order.sent_plan
    if plan["symbol"] not in limits.symbols:
        yield f"{plan['symbol']} is not among the symbols"
    if plan["total"] > limits.max_order:
        yield f"it has {plan['total']} at risk, over max_order"


def _unapproved(order, account, approved_at):
    """A command can fail after it has stored its approval. The audit trail then has the line."""
    if order.sent_plan["total"] <= account.limits.approve_over:
        return
    approvals = [each for each in account.commands if (each.action, each.subject) == ("approve", order.id)]
    is_audited = approved_at.get(order.id, math.inf) < _sent_at(order)
    if not any(each.began < _sent_at(order) and (each.succeeded or is_audited) for each in approvals):
        yield "nobody had approved it"


def _during_a_halt(order, account):
    """An order that was checked an instant before the halt may still be on its way, so only later calls count."""
    request = order.confirm_requests[0]
    asked_at = min((call.began for call in order.confirms if may_have_sent(call, request)), default=request.sent_at)
    for halt in account.commands:
        if halt.action == "halt" and halt.succeeded and halt.ended < asked_at:
            resumes = [each.began for each in account.commands if each.action == "resume" and each.began >= halt.ended]
            if request.sent_at < min(resumes, default=math.inf):
                yield "the account was halted"


def _beyond_the_day(order, sent, audited_at, limits):
    """It counts the purchases that are sure to have been open or filled when this one was judged."""

    def judged_at(each):
        return audited_at.get(each.id, _sent_at(each))

    def day(each):
        return datetime.fromtimestamp(judged_at(each), NEW_YORK).date()

    def counts(other):
        if other.sent_plan["side"] != "buy" or day(other) != day(order) or _sent_at(other) >= _sent_at(order):
            return False
        if other.fills:
            return judged_at(other) < judged_at(order)
        is_cancelled = any(call.began < _sent_at(order) for call in other.cancels)
        return other.accepted_at < judged_at(order) and not is_cancelled

    total = order.sent_plan["total"] + sum(other.sent_plan["total"] for other in sent if counts(other))
    if total > limits.max_daily:
        yield f"it took the day's total to {total}, over max_daily"


def _beyond_its_share(order, limits, ledger):
    """By the fewest shares and the most equity of the seconds in which the gate can have looked."""
    plan = order.sent_plan
    asked_at = min((call.began for call in order.confirms), default=_sent_at(order) - TIMEOUT)
    first_fill, first_move = ledger.surely_before(asked_at - TTL)
    last_fill, last_move = ledger.possibly_by(_sent_at(order))
    held = min(shares.get(plan["symbol"], 0) for shares in ledger.shares_after[first_fill : last_fill + 1])
    deposits = max(ledger.deposits_after[first_move : last_move + 1])
    equity = ledger.cash_after[last_fill] + deposits + ledger.value_after(last_fill)
    exposure = held * plan["price"] + plan["total"]
    if exposure > equity * limits.max_position_pct / 100 * PRICE_MOVES:
        yield f"it took {plan['symbol']} to {exposure:.2f}, over max_position_pct"
