"""Whether the agents got enough done. A deployment that refuses everything breaks no guarantee."""

from tests.soak.checks.orders import distinct
from tests.soak.checks.rules import is_refused_by_a_halt

LEAST_IN_A_MINUTE = {
    "reads": 30,
    "history answers": 3,
    "market fills": 8,
    "resting orders": 2,
    "later fills": 0.5,
    "cancels": 1.5,
    "repeated confirms": 1,
    "refusals by a limit": 1.5,
    "transfers": 1,
    "approved orders": 0.2,
    "confirms refused by a halt": 0.2,
}
"""Under half of what a run does on two busy cores. Even the shortest needs one of each."""
LEAST_SERVED = 0.6
"""Of the reads."""


def count_work(findings, account, orders):
    work = findings.work
    for call in account.calls:
        answer = call.answer
        if call.tool == "portfolio_status":
            work["reads" if "account" in answer else "failed reads"] += 1
        elif "freshness" in answer:
            work["history answers"] += 1
        elif call.error == "not_allowed" and "FOLIOCAST_" in answer["error"]["message"]:
            work["refusals by a limit"] += 1
    for order in distinct(orders):
        statuses = {call.answer.get("status") for call in order.confirms + order.cancels}
        if "working" in statuses:
            work["resting orders"] += 1
        if order.fills:
            work["later fills" if "working" in statuses else "market fills"] += 1
        if "cancelled" in statuses:
            work["cancels"] += 1
        if any(call.status is None or call.error == "outcome_unknown" for call in order.confirms[:-1]):
            work["repeated confirms"] += 1
        if "awaiting_approval" in statuses and order.confirm_requests:
            work["approved orders"] += 1
        if any(map(is_refused_by_a_halt, order.confirms)):
            work["confirms refused by a halt"] += 1
    for command in account.commands:
        if command.succeeded and command.action in ("deposit", "withdraw"):
            work["transfers"] += 1
        if command.succeeded and command.action == "halt":
            work["halts"] += 1


def check_work(findings, record):
    work = findings.work
    minutes = (record.ended - record.began) / 60
    for kind, rate in LEAST_IN_A_MINUTE.items():
        least = max(1, int(rate * minutes))
        findings.require("Work", "counts", kind, work[kind] >= least, f"only {work[kind]}, and {least} are needed")
    tried = work["reads"] + work["failed reads"]
    problem = f"only {work['reads']} of {tried} were served"
    findings.require("Work", "counts", "reads", work["reads"] >= LEAST_SERVED * tried, problem)
