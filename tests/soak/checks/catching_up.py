"""G6: each change reaches the bucket by itself, and a fault that others can work round fails no read."""

from statistics import median

from tests.soak.checks.findings import clock, place
from tests.soak.record import TIMEOUT, exact

ALLOWED = 20
"""Seconds while NATS and the backend are whole: 3 for an event to go to another worker, 8 for that worker's calls to
time out or 10 for its longest pause after failures, and the rest for a busy machine."""
ELECTION = 10
"""How long the loss of one NATS node may stop the cluster. The others elect a leader after 4 to 9 s of silence."""
BUDGET_DELAY = 62
"""What the budget can add, if the workers have used up half of the account's rate limit."""
NEAR_THE_BUDGET = 0.45
"""Of the rate limit, in a minute. Once readers have spent their burst, the budget paces them at just under half."""
NEAR_WITH_UNSEEN_TRIES = 1 / 3
"""A try that finds no connection to the backend spends the budget too, and no link sees it."""
AFTERMATH = 20
"""How long after the backend's return a read may still get its error."""
SLOW_REPLY = 0.1
"""The paper backend usually takes a few milliseconds."""


def check_changes_arrive(findings, record, account, ledger, written):
    """Returns the longest that one took while the budget had room, counted as for `ALLOWED`."""
    outages = list(_outages(record))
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


def _outages(record):
    """As (start, end). Two NATS nodes must do without the third, however long it is away."""
    for fault in record.faults:
        if fault.part == "paper":
            yield fault.began, fault.ended
        elif fault.part.startswith("nats"):
            yield fault.began, min(fault.ended, fault.began + ELECTION)


def _time_outside(outages, start, end):
    total = 0
    for began, ended in outages:
        if start < ended and began < end:
            total += max(0, began - start)
            start = ended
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
        is_served = "account" in call.answer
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
    since = call.began - BUDGET_DELAY
    sent = sum(each.sender.startswith("worker") and since < each.sent_at < call.ended for each in account.requests)
    share = sent / account.limits.rate_limit
    recent = [fault for fault in record.faults if fault.began <= call.ended and since <= fault.ended]
    cuts = [fault for fault in recent if fault.part.startswith("worker") and fault.peer == "paper"]
    if call.error == "rate_limited":
        has_unseen_tries = cuts or any((fault.action, fault.part) == ("kill", "paper") for fault in recent)
        return share >= (NEAR_WITH_UNSEEN_TRIES if has_unseen_tries else NEAR_THE_BUDGET)
    # A worker that cannot reach the backend then gives its own error, because no other can stand in for it.
    return share >= NEAR_WITH_UNSEEN_TRIES and any(call.began <= cut.ended + TIMEOUT for cut in cuts)
