"""What one worker knows about one account, and the rules for whether and when it needs a rebuild."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Literal, NamedTuple

import msgspec

from backends.origin import stored_backend
from runtime.clocks import Now
from schemas.account_ref import AccountRef
from schemas.errors import Failure
from schemas.events import EventMark
from schemas.instruments import Instrument
from schemas.leases import Lease
from schemas.rules.freshness import covers, first_expiry
from schemas.rules.verifying import LISTS_LAG, VerifiedState
from schemas.snapshot import Freshness, Snapshot
from worker.options import AccountConfig, WorkerOptions
from worker.reads import WaitingRead, WaitingReads
from worker.rebuild.budget import RateBudget

Cause = Literal["read", "missing", "event", "resync", "handover", "expiry", "unverified", "recheck", "keep_warm"]

NEVER = -math.inf
"""The time of something that has not happened yet."""
AT_ONCE = -math.inf
"""The due time of something that cannot wait."""

KEEP_WARM_LEAD = 0.2
"""The share of the TTL that is left when keep-warm rebuilds, unless the backend is slower than that."""
REVERIFY_AFTER = 0.25
REVERIFY_LAGGING_AFTER = 2.0
RECHECK_AFTER = (5.0, 15.0, 45.0)
"""After a quantity has changed with no trade to explain it, the history may still catch up, and no event says so."""
ALERT_PACE_WITHOUT_TTL = 10.0
FASTEST_ALERT_PACE = 1.0
SLOWEST_ALERT_PACE = 60.0
"""An account with an armed alert is kept warm, with this many seconds between rebuilds if its TTL is 0 or extreme."""
AFTER_NEW_ALERT = 0.01


class Demand(NamedTuple):
    """When the stored snapshot is to be replaced, by the monotonic clock, and why."""

    due: float
    cause: Cause


class RebuildRequest(NamedTuple):
    """A request between workers to replace the snapshot of one revision. Its holder heeds it until `until`."""

    revision: int
    until: float
    for_reader: bool = False


@dataclass(eq=False)
class AccountState:
    """Anyone may read these fields. Only the methods below change them. Every time is by the monotonic clock."""

    id: str
    config: AccountConfig
    options: WorkerOptions

    reads: WaitingReads = field(default_factory=WaitingReads)
    # When the account was last read. Keep-warm counts from then.
    read_at: float = NEVER
    # When its newest armed alert was set, and this alone is by the wall clock. None if it has no armed alert.
    alert_set_at: float | None = None
    # Until when the rate budget last made reads wait. A read that times out after it is told that the budget was why.
    budget_wait_until: float = NEVER
    # The budget, and the lease as this worker last claimed it. They are only for the metrics.
    last_claim: tuple[RateBudget, Lease] | None = None

    # The freshness of the snapshot that the bucket held when this worker last looked or wrote.
    stored_freshness: Freshness | None = None
    # A snapshot built before this time may lack a change whose event was lost, even if it covers the stream.
    distrust_before: float = NEVER
    # `last_verified`, packed. As objects it would take ten times the memory, and be most of what an account takes.
    _last_verified: bytes | None = None
    # Since when the backend's lists have disagreed about a fill. None while they agree.
    lagging_since: float | None = None
    # Changes of quantity that no trade explained, for as long as there are `rechecks`. Their trades may yet turn up.
    accepted_changes: dict[Instrument, Decimal] = field(default_factory=dict)
    # The times after which the snapshot is still to be rebuilt, in order. See `RECHECK_AFTER`.
    rechecks: list[float] = field(default_factory=list)
    # When this worker's last round of calls began, and how many seconds it took.
    calls_began: float = NEVER
    build_time: float = 0
    # When the gateways were last told that the credentials work.
    credentials_shared_at: float = NEVER

    # Why the last rebuild failed. None once a rebuild succeeds, here or in another worker.
    failure: Failure | None = None
    failures_in_a_row: int = 0
    failed_at: float = NEVER
    # While there is a failure, no rebuild starts before this time unless a read waits for it.
    retry_at: float = NEVER
    # How many rebuilds in a row NATS has failed.
    nats_failures: int = 0
    # A snapshot was built and NATS did not take it, so until this time only a read makes the calls again.
    unstored_until: float = NEVER

    # What this worker last asked of the others, and what they last asked of it.
    asked_of_peers: RebuildRequest | None = None
    asked_by_peer: RebuildRequest | None = None
    # Another worker has succeeded where this one failed, so until this time the others are asked first.
    peers_first_until: float = NEVER

    @property
    def ref(self) -> AccountRef:
        """As the database knows it."""
        return AccountRef(stored_backend(self.config.backend.server), self.id)

    @property
    def last_verified(self) -> VerifiedState | None:
        """Cash, quantities and trades of the last verified snapshot seen. The next one is checked against them."""
        if self._last_verified is None:
            return None
        return msgspec.msgpack.decode(self._last_verified, type=VerifiedState)

    def demand(
        self, snapshot: Snapshot | None, revision: int | None, last_event: EventMark | None, now: Now
    ) -> Demand | None:
        """The next rebuild if nothing else happens, given what the bucket and the stream hold.

        `revision` is None for a snapshot that this worker has just written.
        """
        if self.reads:
            return Demand(AT_ONCE, "read")
        if snapshot is None:
            return Demand(AT_ONCE, "missing")
        if not covers(snapshot.freshness, last_event):
            return Demand(AT_ONCE, "event")
        built_at = now.monotonic_of(snapshot.freshness.built_at.timestamp())
        if built_at < self.distrust_before:
            return Demand(AT_ONCE, "resync")
        if revision is not None and self.peer_request(revision, now.monotonic):
            return Demand(AT_ONCE, "handover")

        timers = [Demand(due, "recheck") for due in self.rechecks if due > built_at]
        if LISTS_LAG in snapshot.summary.warnings:
            timers.append(Demand(built_at + REVERIFY_LAGGING_AFTER, "unverified"))
        elif not snapshot.freshness.verified:
            timers.append(Demand(built_at + REVERIFY_AFTER, "unverified"))
        expiry = first_expiry(snapshot.freshness.built_at, snapshot.pending_trades)
        if expiry:
            timers.append(Demand(now.monotonic_of(expiry.timestamp()), "expiry"))
        keep_warm_at = self._keep_warm_at(built_at)
        if self.options.ttl and max(keep_warm_at, now.monotonic) < self._warm_until():
            timers.append(Demand(keep_warm_at, "keep_warm"))
        timers.extend(Demand(due, "keep_warm") for due in self._due_for_alerts(built_at, now))
        return min(timers, default=None)

    def _due_for_alerts(self, built_at: float, now: Now) -> Iterator[float]:
        if self.alert_set_at is None:
            return
        set_at = now.monotonic_of(self.alert_set_at)
        if built_at <= set_at:
            yield set_at + AFTER_NEW_ALERT  # only a later snapshot can fire it
        if self.options.backend_has_own_clock:
            return  # its prices move only with an event
        pace = self._keep_warm_at(built_at) - built_at if self.options.ttl else ALERT_PACE_WITHOUT_TTL
        yield built_at + min(max(pace, FASTEST_ALERT_PACE), SLOWEST_ALERT_PACE)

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

    def peer_request(self, revision: int, now: float) -> RebuildRequest | None:
        """Another worker's request to replace the snapshot of this revision, if one is open."""
        request = self.asked_by_peer
        if request and request.revision == revision and now < request.until:
            return request
        return None

    def has_reader(self, revision: int, now: float) -> bool:
        """Whether a read waits for the next snapshot, here or in a worker that has handed it over."""
        request = self.peer_request(revision, now)
        return bool(self.reads) or (request is not None and request.for_reader)

    def too_late_for(self, read: WaitingRead, start: float) -> bool:
        """Whether the read's deadline may pass before calls that begin at `start` have ended."""
        return read.deadline < start + 2 * self.build_time

    def note_read(self, now: float) -> None:
        self.read_at = now

    def note_alerts(self, newest_set_at: float | None) -> None:
        self.alert_set_at = newest_set_at

    def delay_reads(self, until: float, failure: Failure) -> None:
        """The budget allows no calls before `until`. Reads that cannot wait so long get `failure`."""
        self.reads.answer(failure, only=lambda read: self.too_late_for(read, until))
        if self.reads:
            self.budget_wait_until = until

    def note_claim(self, budget: RateBudget, lease: Lease) -> None:
        self.last_claim = budget, lease

    def distrust_snapshots_before(self, moment: float) -> None:
        self.distrust_before = moment

    def note_stored(self, snapshot: Snapshot | None) -> None:
        self.stored_freshness = snapshot.freshness if snapshot else None

    def note_verified(self, snapshot: Snapshot) -> None:
        self._last_verified = msgspec.msgpack.encode(VerifiedState.of(snapshot))

    def note_lagging(self, now: float) -> float:
        """The backend's lists disagree. Returns for how many seconds they have."""
        if self.lagging_since is None:
            self.lagging_since = now
        return now - self.lagging_since

    def note_not_lagging(self) -> None:
        self.lagging_since = None

    def accept_unexplained(self, changes: dict[Instrument, Decimal], now: float) -> None:
        for instrument, change in changes.items():
            self.accepted_changes[instrument] = self.accepted_changes.get(instrument, Decimal(0)) + change
        self.rechecks = [now + delay for delay in RECHECK_AFTER]

    def note_calls(self, began: float, ended: float) -> None:
        self.calls_began = began
        self.build_time = ended - began

    def note_built(self) -> None:
        """A rebuild has ended, and with it the rechecks that were due when its last calls began."""
        self.rechecks = [due for due in self.rechecks if due > self.calls_began]
        if not self.rechecks:
            self.accepted_changes = {}

    def note_credentials_shared(self, now: float) -> None:
        self.credentials_shared_at = now

    def note_success(self, *, peers_first_until: float = NEVER) -> None:
        self.failure = None
        self.failures_in_a_row = 0
        self.peers_first_until = peers_first_until

    def note_failure(self, failure: Failure, now: float, pause: float) -> None:
        """A rebuild failed, and the account rests for `pause` seconds."""
        self.failure = failure
        self.failures_in_a_row += 1
        self.failed_at = now
        self.retry_at = now + pause
        self.asked_by_peer = None

    def note_nats(self, *, failed: bool) -> None:
        self.nats_failures = self.nats_failures + 1 if failed else 0

    def note_unstored_until(self, until: float) -> None:
        self.unstored_until = until

    def note_asked_of_peers(self, request: RebuildRequest) -> None:
        self.asked_of_peers = request

    def note_asked_by_peer(self, request: RebuildRequest) -> None:
        self.asked_by_peer = request
