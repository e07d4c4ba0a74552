"""G8: a gateway never resends a trade request unasked. So each plan, confirm and cancel needs a call of its own."""

from tests.soak.checks.findings import clock
from tests.soak.checks.orders import backend_id, distinct, is_plan, may_have_sent, sends_until


def check_resends(findings, record, account, orders):
    def judge(what, requests, calls):
        unasked = _without_a_call(requests, calls)
        for request in requests:
            where = f"{account.id}, {request.method} {request.path} from {request.sender} at {clock(request.sent_at)}"
            problem = f"a {what} was sent that no call had asked for"
            findings.require("G8", f"{what}s sent", where, request not in unasked, problem)

    plan_calls = [call for call in account.calls if call.tool == "plan_trade"]
    # A confirm of an approved order whose price lock has lapsed withdraws the old plan, and makes a new one.
    approved = {command.subject for command in account.commands if command.action == "approve"}
    renewals = [call for order in distinct(orders) if order.id in approved for call in order.confirms]
    judge("plan", list(filter(is_plan, account.requests)), plan_calls + renewals)

    # The gate also withdraws a plan that it then refuses or cannot store. No agent learns of that one.
    told = {call.answer.get("trade_id") for call in plan_calls}
    failed_plans = [call for call in plan_calls if "trade_id" not in call.answer]
    probes = [probe.call for probe in record.probes if probe.account_id == account.id]
    trading_calls = [call for call in account.calls if call.tool in ("plan_trade", "execute_trade")]
    for order in distinct(orders):
        judge("confirm", _without_questions(order, trading_calls), order.confirms)
        causes = order.cancels + [call for call in probes if call.arguments["trade_id"] == order.id]
        if order.id in approved:
            causes += order.confirms
        elif order.id not in told:
            causes += failed_plans + renewals
        for plan_id in set(map(backend_id, order.cancel_requests)):
            judge("cancel", [each for each in order.cancel_requests if backend_id(each) == plan_id], causes)


def _without_a_call(requests, calls):
    """Each request takes the call that is over soonest, which leaves the most for the later ones."""
    unused = sorted(calls, key=sends_until)
    unasked = []
    for request in sorted(requests, key=lambda request: request.sent_at):
        cause = next((call for call in unused if may_have_sent(call, request)), None)
        if cause is None:
            unasked.append(request)
        else:
            unused.remove(cause)
    return unasked


def _without_questions(order, trading_calls):
    """The order's confirm requests that need a call about it.

    A confirm is also the only way to ask a platform about an order. So once an order has been sent, a call about
    another order of the account may send one for it.
    """
    others = [call for call in trading_calls if call.arguments.get("trade_id") != order.id]
    later = [each for each in order.confirm_requests[1:] if not any(may_have_sent(call, each) for call in others)]
    return order.confirm_requests[:1] + later
