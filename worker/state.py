"""What one worker knows about one account, and the rules for whether and when it needs a rebuild."""

import asyncio
import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from schemas.errors import Failure
from schemas.events import EventMark
from schemas.rules.freshness import ReadRequirement, covers, first_expiry
from schemas.rules.verifying import VerifiedState
from schemas.snapshot import Freshness, Snapshot
from worker.options import AccountConfig, WorkerOptions

Cause = Literal["read", "missing", "event", "resync", "expiry", "unverified", "keep_warm"]

NEVER = -math.inf
"""The time of something that has not happened yet."""
AT_ONCE = -math.inf
"""The due time of something that cannot wait."""

KEEP_WARM_LEAD = 0.2
"""The share of the TTL that is left when keep-warm rebuilds, unless the backend is slower than that."""
REVERIFY_AFTER = 0.25


class Demand(NamedTuple):
    """When the stored snapshot is to be replaced, and why."""

    due: float
    cause: Cause


@dataclass(frozen=True, eq=False)
class WaitingRead:
    """A refresh request that waits for a snapshot."""

    requirement: ReadRequirement
    deadline: float
    answer: asyncio.Future[Snapshot | Failure]


@dataclass(eq=False)
class AccountState:
    """Anyone may read these fields. Only the methods below change them."""

    id: str
    config: AccountConfig
    options: WorkerOptions

    # The reads that have no answer yet, oldest first.
    waiting_reads: list[WaitingRead] = field(default_factory=list)
    # When the account was last read. Keep-warm counts from then.
    read_at: float = NEVER
    # Until when the rate budget last made reads wait. A read that times out after it is told that the budget was why.
    budget_wait_until: float = NEVER

    # The freshness of the snapshot that the bucket held when this worker last looked or wrote.
    stored_freshness: Freshness | None = None
    # A snapshot built before this time may lack a change whose event was lost, even if it covers the stream.
    distrust_before: float = NEVER
    # Cash, quantities and trades of the last verified snapshot seen. The next one is checked against them.
    last_verified: VerifiedState | None = None
    # The seconds that the backend's calls last took.
    build_time: float = 0
    # The time of the last check of the credentials that the gateways were told of.
    credentials_checked_at: float = NEVER

    # Why the last rebuild failed. None once a rebuild succeeds, here or in another worker.
    failure: Failure | None = None
    failures_in_a_row: int = 0
    failed_at: float = NEVER
    # While there is a failure, no rebuild starts before this time unless a read waits for it.
    retry_at: float = NEVER

    def demand(self, snapshot: Snapshot | None, last_event: EventMark | None, now: float) -> Demand | None:
        """The next rebuild if nothing else happens, given what the bucket and the stream hold."""
        if self.waiting_reads:
            return Demand(AT_ONCE, "read")
        if snapshot is None:
            return Demand(AT_ONCE, "missing")
        if not covers(snapshot.freshness, last_event):
            return Demand(AT_ONCE, "event")
        built_at = snapshot.freshness.built_at.timestamp()
        if built_at < self.distrust_before:
            return Demand(AT_ONCE, "resync")

        timers = []
        if not snapshot.freshness.verified:
            timers.append(Demand(built_at + REVERIFY_AFTER, "unverified"))
        expiry = first_expiry(snapshot.freshness.built_at, snapshot.pending_trades)
        if expiry:
            timers.append(Demand(expiry.timestamp(), "expiry"))
        keep_warm_at = self._keep_warm_at(built_at)
        if self.options.ttl and max(keep_warm_at, now) < self._warm_until():
            timers.append(Demand(keep_warm_at, "keep_warm"))
        return min(timers, default=None)

    def _keep_warm_at(self, built_at: float) -> float:
        """When to rebuild so that the new snapshot is ready before the old one's TTL ends.

        It does not count from `fresh_until`. A pending trade's expiry can bring that forward, and an early rebuild
        would not move it.
        """
        ttl = self.options.ttl
        lead = max(ttl * KEEP_WARM_LEAD, 2 * self.build_time)
        return built_at + ttl - min(lead, ttl / 2)

    def _warm_until(self) -> float:
        keep_warm = self.options.keep_warm
        if keep_warm == 0:
            return NEVER
        if keep_warm == math.inf:
            return math.inf
        return self.read_at + keep_warm

    def note_read(self, now: float) -> None:
        self.read_at = now

    def add_read(self, read: WaitingRead) -> None:
        self.waiting_reads.append(read)

    def remove_read(self, read: WaitingRead) -> None:
        self.waiting_reads.remove(read)

    def answer(self, reads: Iterable[WaitingRead], result: Snapshot | Failure) -> None:
        for read in reads:
            read.answer.set_result(result)
        self.waiting_reads = [read for read in self.waiting_reads if not read.answer.done()]

    def fail_reads(self, failure: Failure) -> None:
        self.answer(self.waiting_reads, failure)

    def delay_reads(self, until: float, failure: Failure) -> None:
        """The budget allows no calls before `until`. Reads that cannot wait so long get `failure`."""
        self.answer(self.reads_due_before_build(until), failure)
        if self.waiting_reads:
            self.budget_wait_until = until

    def reads_due_before_build(self, start: float) -> list[WaitingRead]:
        """The reads whose deadline may pass before calls that begin at `start` have ended."""
        return [read for read in self.waiting_reads if read.deadline < start + 2 * self.build_time]

    def distrust_snapshots_before(self, moment: float) -> None:
        self.distrust_before = moment

    def note_stored(self, snapshot: Snapshot | None) -> None:
        self.stored_freshness = snapshot.freshness if snapshot else None

    def note_verified(self, snapshot: Snapshot) -> None:
        self.last_verified = VerifiedState.of(snapshot)

    def note_build_time(self, seconds: float) -> None:
        self.build_time = seconds

    def note_credentials_checked(self, checked_at: float) -> None:
        self.credentials_checked_at = checked_at

    def note_success(self) -> None:
        self.failure = None
        self.failures_in_a_row = 0

    def note_failure(self, failure: Failure, now: float, pause: float) -> None:
        """A rebuild failed. The waiting reads are told, and the account rests for `pause` seconds."""
        self.failure = failure
        self.failures_in_a_row += 1
        self.failed_at = now
        self.retry_at = now + pause
        self.fail_reads(failure)
