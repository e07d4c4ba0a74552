"""G1 and G2: what a read must show."""

import math
from typing import NamedTuple

from tests.soak.checks.findings import clock, place
from tests.soak.record import TTL, exact, seconds

ROUNDING = 0.005
"""A gateway turns its monotonic clock into the wall clock's time."""


class Change(NamedTuple):
    """A read that begins between `at` and `until` must show it, on `gateway`, or on any if that is None.

    `status` is an order's, or `moved` for cash. `subject` is the order's id, or the amount.
    """

    status: str
    subject: object
    at: float
    gateway: str | None = None
    until: float = math.inf


def check_own_writes(findings, record, account, ledger, orders, reads):
    changes = [*_answered_changes(record, account), *_stored_changes(account)]
    for picture in reads:
        call = picture.call
        due = [each for each in changes if each.at < call.began and call.ended < each.until]
        due = [each for each in due if each.gateway in (None, call.gateway)]
        if due and picture.is_real:
            missed = [each for each in due if not _shows(picture, each, ledger, orders)]
            source = picture.freshness["source"]
            if missed and source != "direct" and all(_was_cut_off(record, call, each) for each in missed):
                findings.figures.append(
                    f"Within G1's limit, a NATS node that was cut off hid a change: {picture.where}"
                )
                continue
            problems = [f"a {source} answer lacks {each.subject}, {each.status} by {clock(each.at)}" for each in missed]
            findings.judge("G1", f"{source} reads", picture.where, problems[:1])


def _was_cut_off(record, call, change):
    """Whether the read's gateway used a NATS node that the others had lost before they stored the change."""
    nodes = {
        each.node
        for each in record.nats_connections
        if each.part == call.gateway and each.began <= call.ended and call.began <= each.ended
    }
    cuts = [fault for fault in record.faults if fault.action == "cut" and fault.part in nodes]
    return change.gateway is None and any(cut.began < change.at and call.began < cut.ended for cut in cuts)


def _answered_changes(record, account):
    for call in account.calls:
        answer = call.answer if call.tool in ("plan_trade", "execute_trade") else {}
        if answer.get("status") not in ("pending", "working", "executed", "cancelled"):
            continue
        change = Change(answer["status"], answer["trade_id"], call.ended)
        if answer.get("announced") is False:  # only its own gateway knows, and only for as long as it lives
            kills = [fault.began for fault in record.faults if (fault.action, fault.part) == ("kill", call.gateway)]
            until = min((at for at in kills if at > call.began), default=math.inf)
            change = change._replace(gateway=call.gateway, until=until)
        yield change


def _stored_changes(account):
    statuses = {"trade.executed": "executed", "trade.cancelled": "cancelled"}
    for stored in account.events:
        event = exact(stored.text)
        data = event.get("data", {})
        if event["type"] in statuses:
            yield Change(statuses[event["type"]], data["trade_id"], stored.seen_at)
        elif data.get("reason") in ("deposit", "withdrawal"):
            yield Change("moved", abs(data["amount"]), stored.seen_at)


def _shows(picture, change, ledger, orders):
    if change.status == "moved":
        return change.subject in map(abs, ledger.amounts[: picture.moves])
    order = orders.get(change.subject)
    if order is None:
        return False
    row = picture.pending.get(order.id)
    if change.status == "executed":
        return bool(order.fills) and max(order.fills) <= picture.fills and row is None
    if change.status == "cancelled":
        # The end of an order's first plan is not the order's, if it was planned again.
        return row is None or len(order.plans) > 1
    ended = picture.call.ended
    if any(call.began < ended for call in order.cancels) or any(ledger.traded_at[n - 1] < ended for n in order.fills):
        return True
    if change.status == "working":
        return row is not None and row["stage"] == "working"
    return row is not None or seconds(order.plans[order.id]["expires_at"]) < ended


def check_age(findings, record, account, ledger, pictures):
    for call in account.calls:
        freshness = call.answer.get("freshness")
        if freshness:
            findings.judge("G2", "answers", place(account, call), _too_old(record, call, freshness))
    for picture in pictures:
        if picture.is_real:
            findings.judge("G2", "snapshots' own dates", picture.where, _misdated(picture, ledger))


def _too_old(record, call, freshness):
    if freshness["source"] == "stale":
        age = call.began - seconds(freshness["built_at"])
        if age > record.stale_if_error[call.gateway] or not record.stale_if_error[call.gateway]:
            yield f"a stale answer of {age:.1f} s, which FOLIOCAST_STALE_IF_ERROR does not allow"
        return
    late = call.began - seconds(freshness["fresh_until"])
    if late > ROUNDING:
        yield f"the read began {late:.3f} s after fresh_until"


def _misdated(picture, ledger):
    if seconds(picture.freshness["fresh_until"]) - picture.built_at > TTL + ROUNDING:
        yield "it claims to be fresh for longer than the TTL"
    if picture.built_at > picture.seen_at + ROUNDING:
        yield "its built_at is in the future"
    fills, moves = ledger.surely_before(picture.built_at)
    if picture.fills < fills or picture.moves < moves:
        yield "it lacks a change from before its built_at"
