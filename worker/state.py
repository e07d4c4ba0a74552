"""What one worker knows about one account, and the rules for whether and when it needs a rebuild."""

import asyncio
import math
from dataclasses import dataclass, field
from typing import Literal

from backends.protocol import Backend
from schemas.errors import Failure
from schemas.events import EventMark
from schemas.rules.freshness import ReadRequirement, covers, first_expiry
from schemas.rules.verifying import VerifiedState
from schemas.snapshot import Freshness, Snapshot

Cause = Literal["read", "missing", "event", "resync", "expiry", "unverified", "keep_warm"]

WARM_LEAD = 0.2
"""The share of the TTL that is left when keep-warm rebuilds, unless the backend is slower than that."""
REVERIFY_AFTER = 0.25


@dataclass(frozen=True, kw_only=True)
class WorkerOptions:
    ttl: float = 10
    keep_warm: float = 120
    timeout: float = 10


@dataclass(frozen=True)
class AccountConfig:
    """An account as the settings give it, before its backend has said which it is."""

    backend: Backend
    rate_limit: float
    label: str


@dataclass(frozen=True, eq=False)
class WaitingRead:
    need: ReadRequirement
    deadline: float
    answer: asyncio.Future[Snapshot | Failure]


@dataclass(eq=False)
class AccountState:
    id: str
    source: AccountConfig
    policy: WorkerOptions
    readers: list[WaitingRead] = field(default_factory=list)
    read_at: float = -math.inf
    # A snapshot built before this may lack a change whose event was lost.
    distrust_before: float = -math.inf
    # Of the newest snapshot seen in the bucket.
    stored: Freshness | None = None
    # Of the last verified snapshot seen.
    basis: VerifiedState | None = None
    build_time: float = 0
    # When the budget last kept readers waiting.
    paced_until: float = -math.inf
    vouched_at: float = -math.inf
    # The last failure, until a rebuild succeeds, and how many came in a row.
    failure: Failure | None = None
    failures: int = 0
    failed_at: float = -math.inf
    retry_at: float = -math.inf

    def demand(self, snapshot: Snapshot | None, event: EventMark | None, now: float) -> tuple[float, Cause] | None:
        """When the stored snapshot is to be replaced, and why, if nothing else happens."""
        if self.readers:
            return -math.inf, "read"
        if snapshot is None:
            return -math.inf, "missing"
        if not covers(snapshot.freshness, event):
            return -math.inf, "event"
        built_at = snapshot.freshness.built_at.timestamp()
        if built_at < self.distrust_before:
            return -math.inf, "resync"
        timers: list[tuple[float, Cause]] = []
        if not snapshot.freshness.verified:
            timers.append((built_at + REVERIFY_AFTER, "unverified"))
        if expiry := first_expiry(snapshot.freshness.built_at, snapshot.pending_trades):
            timers.append((expiry.timestamp(), "expiry"))
        # From built_at + TTL, not from fresh_until: a pending trade pins that, and rebuilding would not move it.
        ttl = self.policy.ttl
        warm_at = built_at + ttl - min(ttl / 2, max(ttl * WARM_LEAD, 2 * self.build_time))
        if ttl and max(warm_at, now) < self.warm_until:
            timers.append((warm_at, "keep_warm"))
        return min(timers, default=None)

    @property
    def warm_until(self) -> float:
        keep_warm = self.policy.keep_warm
        return keep_warm if keep_warm == math.inf else self.read_at + keep_warm if keep_warm else -math.inf

    def answer(self, readers: list[WaitingRead], result: Snapshot | Failure) -> None:
        for reader in readers:
            reader.answer.set_result(result)
        self.readers = [reader for reader in self.readers if not reader.answer.done()]

    def refuse_until(self, moment: float, failure: Failure) -> None:
        """Nothing can be built before `moment`: tell the readers who cannot wait that long."""
        self.answer(self.too_hurried(moment), failure)
        if self.readers:
            self.paced_until = moment

    def too_hurried(self, moment: float) -> list[WaitingRead]:
        """The readers for whom calls that begin at `moment` may be too late."""
        return [reader for reader in self.readers if reader.deadline < moment + 2 * self.build_time]
