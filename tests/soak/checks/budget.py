"""G7: the workers' requests in any 60 s."""

from bisect import bisect_left

from tests.soak.checks.findings import clock
from tests.soak.record import TIMEOUT

SHARE = 0.8
SHARE_WITH_NO_READER = 0.5


def check_budget(findings, record, account):
    """Returns the largest share of the rate limit that was used, with readers and with none."""
    times = sorted(request.sent_at for request in _in_the_budget(record, account))
    limit = account.limits.rate_limit
    largest = {SHARE: 0, SHARE_WITH_NO_READER: 0}
    for first, start in enumerate(times):
        count = bisect_left(times, start + 60) - first
        is_read = any(call.began < start + 60 and start < call.ended + TIMEOUT for call in account.calls)
        share = SHARE if is_read else SHARE_WITH_NO_READER
        largest[share] = max(largest[share], count / limit)
        kind = "minutes with readers" if is_read else "minutes with none"
        where = f"{account.id}, the minute from {clock(start)}"
        findings.require("G7", kind, where, count <= share * limit, f"{count} requests, over {share:.0%} of {limit}")
    return largest[SHARE], largest[SHARE_WITH_NO_READER]


def _in_the_budget(record, account):
    """Not a worker's call at start-up, and of a GET that was dropped and sent again, only the second."""
    starts = [life for life in record.lives if life.part.startswith("worker")]
    for request in account.requests:
        starting = [life for life in starts if life.part == request.sender and life.began <= request.sent_at]
        if starting and request.path == "/account":
            if request.status == 200:
                starts = [life for life in starts if life not in starting]
        elif request.sender.startswith("worker") and not request.was_dropped:
            yield request
