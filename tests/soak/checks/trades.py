"""G8: each trade is made once, only when asked, and reported truly. `resends.py` judges the requests."""

import math

from tests.soak.checks.findings import place
from tests.soak.checks.orders import distinct, may_have_sent


def check_trades(findings, account, ledger, orders):
    for order in distinct(orders):
        if order.fills:
            findings.judge("G8", "fills", f"{account.id}, {order.id}", _made_unasked(order, ledger))
        for call in order.confirms + order.cancels:
            if call.answer:
                findings.judge("G8", "answers", place(account, call), _misreported(call, order, ledger))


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
    elif call.error not in (None, "outcome_unknown"):
        yield from _falsely_failed_cancel(call, order)


def _falsely_failed_cancel(call, order):
    for request in order.cancel_requests:
        if request.status == 200 and [each for each in order.cancels if may_have_sent(each, request)] == [call]:
            yield "the backend took the cancel, and it reports a failure"
    was_working = any(each.answer.get("status") == "working" and each.ended < call.began for each in order.confirms)
    if call.error == "rejected" and was_working and order.fills:
        yield "it came too late for a working order, and does not report the fill"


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
