"""G6: each change reaches the bucket by itself, and a fault that others can work round fails no read."""

from statistics import median

from tests.soak.checks.findings import clock, place
from tests.soak.record import TIMEOUT, exact

ALLOWED = 20
"""Seconds while NATS and the backend are whole: 3 for an event to go to another worker, 8 for that worker's calls to
time out or 10 for its longest pause after failures, and the rest for a busy machine."""
BUDGET_DELAY = 62
"""What the budget can add, if the workers have used up half of the account's rate limit."""
AFTERMATH = 20
"""How long after the backend's return a read may still get its error."""
SLOW_REPLY = 0.1
"""The paper backend usually takes a few milliseconds."""


def check_changes_arrive(findings, record, account, ledger, written):
    """Returns the longest that one took while the budget had room, counted as for `ALLOWED`."""
    outages = [fault for fault in record.faults if fault.part == "paper" or fault.part.startswith("nats")]
    real = [picture for picture in written if picture.is_real]
    changes = [(at, number, 0) for number, at in enumerate(ledger.traded_at, 1)]
    changes += [(at, 0, number) for number, at in enumerate(ledger.moved_by, 1)]
    calls = [request.sent_at for request in account.requests if request.sender.startswith("worker")]
    longest = 0
    for at, fills, moves in changes:
        where = f"{account.id}, the change at {clock(at)}"
        shown_at = next((each.seen_at for each in real if each.fills >= fills and each.moves >= moves), None)
        if shown_at is None:
            findings.judge("G6", "changes", where, ["it never reached the bucket"])
            continue
        took = _time_outside(outages, at, shown_at)
        allowed = ALLOWED
        if sum(at - BUDGET_DELAY < sent_at < shown_at for sent_at in calls) >= account.limits.rate_limit / 2:
            allowed += BUDGET_DELAY
        else:
            longest = max(longest, took)
        findings.require("G6", "changes", where, took <= allowed, f"it took {took:.1f} s to reach the bucket")
    return longest


def _time_outside(faults, start, end):
    total = 0
    for fault in faults:
        if start < fault.ended and fault.began < end:
            total += max(0, fault.began - start)
            start = fault.ended
    return total + max(0, end - start)


def check_fills_are_announced(findings, account, ledger):
    events = [exact(event.text) for event in account.events]
    announced = {event["data"]["trade_id"] for event in events if event["type"] == "trade.executed"}
    for trade_id in ledger.number:
        findings.require("G6", "fills' events", account.id, trade_id in announced, f"{trade_id} was never announced")


def check_reads_go_on(findings, record, account):
    """While a read's own gateway and the backend are whole, it gets an answer unless the budget is spent."""
    for call in account.calls:
        if call.tool != "portfolio_status" or any(_excuses(fault, call) for fault in record.faults):
            continue
        is_served = "account" in call.answer or call.error == "rate_limited"
        if not is_served and _budget_was_spent(record, account, call):
            continue
        if not is_served and _timed_out_on_a_slow_backend(record, call):
            findings.figures.append(f"A read timed out while the machine was overloaded: {place(account, call)}")
            continue
        findings.require("G6", "reads", place(account, call), is_served, f"it failed: {call.text or 'no answer'}")


def _excuses(fault, call):
    if not (fault.began <= call.ended and call.began <= fault.ended + AFTERMATH):
        return False
    if fault.part == "paper":
        return fault.action != "cut"
    if fault.part == call.gateway:
        return fault.peer in ("", "paper")
    # A worker that is frozen during its calls cannot tell that from a backend that does not answer.
    return fault.action == "freeze" and fault.part.startswith("worker") and "did not answer within" in call.text


def _timed_out_on_a_slow_backend(record, call):
    """No guarantee promises speed. The paper backend is the measure, since it is slow only if the machine is."""
    if call.ended - call.began < TIMEOUT * 0.8:
        return False
    requests = (request for account in record.accounts for request in account.requests if request.answered_at)
    times = [each.answered_at - each.sent_at for each in requests if call.began <= each.sent_at <= call.ended]
    return bool(times) and median(times) > SLOW_REPLY


def _budget_was_spent(record, account, call):
    """A worker that cannot reach the backend then gives its own error, because no other can stand in for it."""
    cuts = [fault for fault in record.faults if fault.part.startswith("worker") and fault.peer == "paper"]
    if not any(fault.began <= call.ended and call.began <= fault.ended + TIMEOUT for fault in cuts):
        return False
    calls = [request.sent_at for request in account.requests if request.sender.startswith("worker")]
    return sum(call.began - BUDGET_DELAY < at < call.ended for at in calls) >= account.limits.rate_limit / 3
