"""Judges one run by guarantees G1 to G7. It sees JSON and times, and imports nothing of the product."""

import json
from bisect import bisect_left, bisect_right
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal

ROUNDING = 1e-5


@dataclass
class Record:
    """What happened to one account. Version n is its state after n trades, whose ids are "1" to "n"."""

    ttl: float
    limit: int
    skew: float  # the most that two hosts' clocks differ
    stale_limit: float
    versions: list = field(default_factory=list)  # (time, cash, {symbol: quantity})
    events: list = field(default_factory=list)  # (time stored, version announced)
    writes: list = field(default_factory=list)  # (time, JSON)
    reads: list = field(default_factory=list)  # (began, ended, JSON)
    calls: list = field(default_factory=list)  # (time, worker)
    told_to_wait: list = field(default_factory=list)  # (time, until, worker)
    losses: list = field(default_factory=list)  # times at which NATS lost data
    outages: list = field(default_factory=list)  # (from, until), of the backend
    idle_from: float = 0  # long after the last trade, read and fault
    bucket: bytes | None = None  # at the end
    cuts: list = field(default_factory=list)  # (from, until), of one worker's path to the backend
    start_up_calls: list = field(default_factory=list)  # the times of those calls that ask for the account's id
    freezes: list = field(default_factory=list)  # (from, until), of one worker
    steps: list = field(default_factory=list)  # (time, seconds by which every host's clock was set forward)

    def wall(self, time):
        """What a host's clock showed at a true time, apart from its skew. All other times here are true ones."""
        return time + sum(step for at, step in self.steps if at <= time)

    def offsets(self):
        return {0, *(round(self.wall(at) - at) for at, _ in self.steps)}


def require(condition, guarantee, what):
    if not condition:
        raise AssertionError(f"{guarantee}: {what}")


def seconds(text):
    return datetime.fromisoformat(text).timestamp()


def true_time(built_at, as_of, record):
    """A clock that was set back shows some times twice. `as_of`, by the backend's clock, tells which was meant."""
    candidates = []
    for offset in record.offsets():
        time = built_at - offset
        earliest, latest = time - record.skew - ROUNDING, time + ROUNDING
        moments = [earliest, *(at for at, _ in record.steps if earliest <= at <= latest)]
        was_set_so = any(round(record.wall(moment) - moment) == offset for moment in moments)
        if was_set_so and time <= as_of + record.skew + ROUNDING:
            candidates.append(time)
    require(candidates, "G2", "built_at is a time that no clock showed before the calls")
    return max(candidates)


class Picture:
    """A snapshot, and the versions of the account that each of its parts could be from."""

    def __init__(self, text, record):
        snapshot = json.loads(text, parse_float=Decimal)
        freshness = snapshot["freshness"]
        built_at, fresh_until = seconds(freshness["built_at"]), seconds(freshness["fresh_until"])
        self.built_at = true_time(built_at, seconds(snapshot["account"]["as_of"]), record)
        self.fresh_until = self.built_at + fresh_until - built_at
        self.verified, self.source = freshness["verified"], freshness.get("source")
        executed = [int(trade["trade_id"]) for trade in snapshot["recent_trades"]]
        quantities = {position["symbol"]: position["quantity"] for position in snapshot["stock_positions"]}
        balance, self.history = snapshot["account"]["balance"], max(executed, default=0)
        cash = [n for n, version in enumerate(record.versions) if version[1] == balance]
        positions = [n for n, version in enumerate(record.versions) if version[2] == quantities]

        newest_twenty = list(range(self.history, max(0, self.history - 20), -1))
        require(cash and positions and executed == newest_twenty, "G4", "a part that the account never had")
        self.shows = min(cash[-1], positions[-1], self.history)
        if self.verified:
            require(self.history in cash and self.history in positions, "G5", f"torn at trade {self.history}")
            pending = {trade["trade_id"] for trade in snapshot["pending_trades"]}
            require(not pending & set(map(str, executed)), "G5", "a trade is both pending and executed")

        done_by_then = sum(version[0] < self.built_at - record.skew - ROUNDING for version in record.versions[1:])
        require(self.shows >= done_by_then, "G2", "older than its built_at says")
        expiries = [seconds(trade["expires_at"]) for trade in snapshot["pending_trades"]]
        end = min([built_at + record.ttl, *(expiry for expiry in expiries if expiry > built_at)])
        require(abs(fresh_until - end) < ROUNDING, "G2", "fresh_until is not as the contract defines it")


def check(record):
    check_reads(record)
    check_writes(record)
    check_calls(record)


def check_reads(record):
    for began, ended, text in record.reads:
        require(ended - began <= 10, "FOLIOCAST_TIMEOUT", f"a read took {ended - began:.1f} s")
        failing = any(start <= ended and began - 20 <= end for start, end in record.outages)
        if error := json.loads(text).get("error"):
            spent = error["code"] == "rate_limited" and record.limit
            # A worker that cannot reach the backend gives its own error if the budget lets no other stand in at once.
            cut = any(start <= ended and began - 20 <= end for start, end in record.cuts)
            spent = spent or (cut and 0 < record.limit <= 2 * sum(ended - 80 <= at <= ended for at, _ in record.calls))
            # A worker that is frozen in the middle of its calls cannot tell that from a backend that does not answer.
            thawed = any(start <= ended and began - 20 <= end for start, end in record.freezes)
            timed_out = thawed and "did not answer within" in error["message"]
            require(spent or failing or timed_out, "G6", f"a read failed for nothing: {error}")
            continue
        picture = Picture(text, record)
        # After a step back that is smaller than its age, a snapshot seems younger by the step.
        set_back = [step for at, step in record.steps if step < 0 and picture.built_at - record.skew <= at <= ended]
        hidden = -sum(step for step in set_back if step > -60)
        if picture.source == "stale":
            require(began - picture.built_at <= record.stale_limit + record.skew + hidden, "G2", "too stale")
        else:
            late = began - picture.fresh_until
            require(late <= record.skew + hidden + ROUNDING, "G2", f"read {late:.3f} s after fresh_until")
        # An event that NATS has since lost can no longer be held against a read.
        lost_before = max((loss for loss in record.losses if loss < ended), default=0)
        announced = max((version for at, version in record.events if lost_before < at < began), default=0)
        require(picture.shows >= announced, "G1", f"a read shows trade {picture.shows} after event {announced}")


def check_writes(record):
    previous, lapses = None, 0
    for at, text in record.writes:
        picture = Picture(text, record)
        if previous and picture.built_at < previous.built_at - record.skew - ROUNDING:
            lapses += 1
            require(lapses <= sum(loss < at for loss in record.losses), "G3", "the bucket went backwards")
        previous = picture
    require(record.bucket, "G6", "the bucket is empty at the end")
    last, announced = Picture(record.bucket, record), max((version for _, version in record.events), default=0)
    require(last.shows >= announced, "G6", f"the bucket ends on trade {last.shows} of {announced}")
    require(last.verified, "G5", "the last snapshot is not verified")


def check_calls(record):
    times = sorted(at for at, _ in record.calls)
    require(times[-1] < record.idle_from, "G7", "an idle account still costs calls")
    for at, until, worker in record.told_to_wait:
        early = [call for call, by in record.calls if by == worker and at + ROUNDING < call < until - ROUNDING]
        require(not early, "G7", "a call before Retry-After")
    for start in times if record.limit else ():
        # A clock that is set forward earns the budget back early.
        lapses = [*record.losses, *(at for at, step in record.steps if step > 0)]
        if any(start - 60 <= lapse <= start + 60 for lapse in lapses):
            continue
        count = bisect_right(times, start + 60) - bisect_left(times, start)
        count -= sum(start <= at <= start + 60 for at in record.start_up_calls)
        read = any(began < start + 60 and start < ended + 10 for began, ended, _ in record.reads)
        share = 0.8 if read else 0.5
        require(count <= share * record.limit, "G7", f"{count} calls in 60 s, over {share:.0%} of {record.limit}")
