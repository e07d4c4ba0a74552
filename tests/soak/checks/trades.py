"""G8: each trade is made once, only when asked, and reported truly."""

import math

from tests.soak.checks.findings import place
from tests.soak.checks.orders import PLAN_PATHS, distinct, may_have_sent
from tests.soak.record import TIMEOUT

LONGEST_CALL = TIMEOUT + 20
"""How long a call that was not answered may go on in its gateway, with a freeze in the middle."""


def check_trades(findings, account, ledger, orders):
    trading_calls = [call for call in account.calls if call.tool in ("plan_trade", "execute_trade")]
    for order in distinct(orders):
        if order.confirm_requests or order.fills:
            problems = [*_made_unasked(order, ledger), *_sent_unasked(order, trading_calls)]
            findings.judge("G8", "orders", f"{account.id}, {order.id}", problems)
        for call in order.confirms + order.cancels:
            if call.answer:
                findings.judge("G8", "answers", place(account, call), _misreported(call, order, ledger))
    asked = sum(call.tool == "plan_trade" for call in account.calls)
    asked += sum(len(order.plans) - 1 for order in distinct(orders) if order.plans)  # again, after an approval
    sent = sum(request.method == "POST" and request.path in PLAN_PATHS for request in account.requests)
    findings.require("G8", "counts of plans", account.id, sent <= asked, f"{sent} plans were sent for {asked} calls")


def _made_unasked(order, ledger):
    if len(order.fills) > 1:
        yield f"it was filled {len(order.fills)} times"
    for number in order.fills:
        trade = ledger.trades[number - 1]
        plan = order.plans.get(trade["trade_id"], {})
        if not any(call.began <= ledger.traded_at[number - 1] for call in order.confirms):
            yield "it was filled, and no agent had confirmed it"
        elif any(trade[key] != plan.get(key) for key in ("symbol", "side", "quantity")):
            yield "its fill is not what was planned"


def _sent_unasked(order, trading_calls):
    """Each confirm that is sent needs a call of its own.

    A confirm is also the only way to ask a platform about an order. So once an order has been sent, a call about
    another order of the account may send one for it.
    """
    unused = list(order.confirms)
    others = [call for call in trading_calls if call.arguments.get("trade_id") != order.id]
    for number, request in enumerate(order.confirm_requests):
        causes = [call for call in unused if may_have_sent(call, request)]
        is_question = any(
            may_have_sent(call, request) and request.sent_at < call.began + LONGEST_CALL for call in others
        )
        if number and is_question:
            continue
        if not causes:
            yield "a confirm was sent that no call had asked for"
            return
        unused.remove(min(causes, key=lambda call: call.ended if request.sent_at <= call.ended else math.inf))


def _misreported(call, order, ledger):
    answer = call.answer
    status = answer.get("status")
    fills = [ledger.trades[number - 1] for number in order.fills]
    if status == "executed":
        reported = [answer[key] for key in ("symbol", "side", "quantity", "executed_price")]
        if reported not in [[fill[key] for key in ("symbol", "side", "quantity", "price")] for fill in fills]:
            yield "it reports a fill that the ledger does not have"
    elif status == "cancelled" and fills:
        yield "it reports as cancelled an order that was filled"
    elif status in ("working", "awaiting_approval") and any(ledger.traded_at[n - 1] < call.began for n in order.fills):
        yield f"it reports as {status} an order that had filled"
    elif status == "working" and order.accepted_at > call.ended:
        yield "it reports as working an order that the backend had not accepted"
    elif call.error not in (None, "outcome_unknown") and call.arguments["action"] == "confirm":
        yield from _falsely_failed(call, order, ledger)


def _falsely_failed(call, order, ledger):
    """A repeat may fail for want of the database or the backend, but must not then say that there is no trade."""
    placed_at = min([order.accepted_at, *(ledger.traded_at[number - 1] for number in order.fills)])
    if placed_at == math.inf:
        return
    message = call.answer["error"]["message"]
    could_have_placed = [each for each in order.confirms if each.began <= placed_at]
    if all(each.error not in (None, "outcome_unknown") for each in could_have_placed) and call in could_have_placed:
        yield f"the order was placed, and every call until then reported a failure: {message}"
    denies = call.error in ("rejected", "not_allowed") or "nothing was" in message.lower()
    is_cancelled = not order.fills and any(each.began < call.ended for each in order.cancels)
    if denies and placed_at < call.began and not is_cancelled:
        yield f"it denies an order that had been placed: {message}"
