"""A read: from the bucket if its snapshot will do, else from a worker, else from the backend itself."""

import asyncio
import contextlib
import math
from dataclasses import dataclass

from backends.fanout import fetch
from backends.protocol import Backend
from portfolio.deadline import Deadline
from portfolio.options import ServiceOptions
from portfolio.results import ReadSource, SnapshotRead
from runtime.tasks import together
from schemas.errors import Failure, NatsUnavailable, Problem, budget_spent
from schemas.refresh import NoReply, NotReady, Poll, RefreshRequest
from schemas.rules.assembly import as_verified, assemble
from schemas.rules.freshness import ReadRequirement, covers, from_the_future
from schemas.rules.verifying import VerifiedState, adds_up
from schemas.snapshot import Snapshot
from schemas.times import Clock, UtcTime
from snapshot_store import Store

KEEP_WARM_EVERY = 1.0
LONGEST_HOLD = 0.5
"""How long a worker may keep a poll before it says that it is still working."""
LONGEST_SILENCE = 3.0
"""After this long without a word from any worker, the reader makes the five calls itself."""


@dataclass
class _Attempt:
    """What one read has learned so far."""

    deadline: Deadline
    requirement: ReadRequirement | None = None
    """None until the stream has said what the account's last event is."""
    waited_for_budget: bool = False


class SnapshotReader:
    """Finds a snapshot that is good enough for a read of one account, as cheaply as it can."""

    def __init__(self, account_id: str, backend: Backend, store: Store, options: ServiceOptions, clock: Clock) -> None:
        self.account_id = account_id
        self._backend = backend
        self._store = store
        self._options = options
        self._clock = clock
        # The last snapshot that came from the bucket or from a worker.
        self._known: Snapshot | None = None
        # The last snapshot that this reader built itself, and the lock that lets one read at a time build one.
        self._last_direct: Snapshot | None = None
        self._direct_lock = asyncio.Lock()
        self._kept_warm_at = -math.inf

    async def read(self, deadline: Deadline, *, direct: bool = False) -> SnapshotRead:
        """`direct` says that the stream lacks an event of ours, so no stored snapshot can be shown to cover it."""
        attempt = _Attempt(deadline)
        try:
            if not direct:
                with contextlib.suppress(NatsUnavailable):
                    snapshot = await self._through_nats(attempt)
                    if snapshot:
                        return self._result(snapshot, "snapshot")
            return self._result(await self._from_backend(attempt), "direct")
        except Failure as failure:
            stale = self._stale(attempt, failure)
            if stale is None:
                raise
            return self._result(stale, "stale")

    async def _through_nats(self, attempt: _Attempt) -> Snapshot | None:
        requirement = await self._find_requirement(attempt.deadline)
        attempt.requirement = requirement
        known = self._known
        if known and requirement.met_by(known.freshness) and not from_the_future(known.freshness, self._clock()):
            await self._keep_warm()
            return known
        return await self._from_worker(requirement, attempt)

    async def _find_requirement(self, deadline: Deadline) -> ReadRequirement:
        """Ask the stream for the last event, and load the bucket's snapshot unless the known one will do."""
        began = UtcTime.at(deadline.began)
        ttl = self._options.ttl
        if self._known and ReadRequirement(began, None, ttl).within_ttl(self._known.freshness):
            event = await self._store.last_event(self.account_id)
            if not covers(self._known.freshness, event):
                await self._load()
        else:
            event, _ = await together(self._store.last_event(self.account_id), self._load())
        return ReadRequirement(began, event, ttl)

    async def _load(self) -> None:
        stored = await self._store.read(self.account_id)
        if stored.value:
            self._known = stored.value

    async def _keep_warm(self) -> None:
        now = self._clock()
        if abs(now - self._kept_warm_at) >= KEEP_WARM_EVERY:
            self._kept_warm_at = now
            await self._store.keep_warm(self.account_id)

    async def _from_worker(self, requirement: ReadRequirement, attempt: _Attempt) -> Snapshot | None:
        """None if no worker can serve the read. A worker's error is passed on: direct calls would defeat its budget."""
        deadline = attempt.deadline
        hold = min(LONGEST_HOLD, self._options.timeout / 10)
        longest_silence = min(LONGEST_SILENCE, self._options.timeout / 3)
        heard_at = self._clock()
        while True:
            now = self._clock()
            left = deadline.left(now)
            if left <= 0:
                raise self._out_of_time(attempt)
            if now - heard_at >= longest_silence:
                return None
            poll = Poll(event=requirement.event, waited=max(0, now - deadline.began), patience=left, hold=hold)
            request = RefreshRequest(requirement.max_age, poll)
            result = await self._store.refresh(self.account_id, request, timeout=min(2 * hold, left))
            match result:
                case Snapshot():
                    self._known = result
                    return result
                case Problem(code="unsupported") | NoReply.UNREADABLE:
                    return None  # "unsupported" is a snapshot that is too large for NATS
                case Problem():
                    raise Failure(result.code, result.message, result.retry_after_s)
                case NotReady():
                    heard_at = self._clock()
                    if result is NotReady.WAITING_FOR_BUDGET:
                        attempt.waited_for_budget = True
                case NoReply.TIMED_OUT:
                    pass  # the next poll may reach another worker

    async def _from_backend(self, attempt: _Attempt) -> Snapshot:
        deadline = attempt.deadline
        try:
            async with asyncio.timeout(deadline.left(self._clock())), self._direct_lock:
                # The reads that waited for the lock share one round of calls, which began after each of them did.
                last = self._last_direct
                if last and deadline.began < last.freshness.built_at.timestamp() <= self._clock():
                    return last
                self._last_direct = await self._build(attempt.requirement)
                return self._last_direct
        except TimeoutError:
            raise self._out_of_time(attempt) from None

    async def _build(self, requirement: ReadRequirement | None) -> Snapshot:
        began = UtcTime.at(self._clock())
        # Chosen before the calls: a sum proves nothing against a snapshot that is newer than their history.
        earlier = [each for each in (self._last_direct, self._known) if each and each.freshness.verified]
        holdings, history = await fetch(self._backend)
        event = requirement.event if requirement else None
        snapshot = assemble(holdings, history, began=began, ttl=self._options.ttl, event=event)
        if any(adds_up(VerifiedState.of(each), snapshot) for each in earlier):
            return as_verified(snapshot)
        return snapshot

    def _stale(self, attempt: _Attempt, failure: Failure) -> Snapshot | None:
        """The known snapshot, if it may stand in for an error."""
        known = self._known
        limit = self._options.stale_if_error
        if not limit or known is None or attempt.requirement is None or failure.code == "unauthorized":
            return None
        # Old prices can be labelled. A trade that is missing cannot, so the snapshot must still cover the stream.
        if covers(known.freshness, attempt.requirement.event) and 0 <= self._age(known) <= limit:
            return known
        return None

    def _out_of_time(self, attempt: _Attempt) -> Failure:
        if attempt.waited_for_budget:
            return budget_spent(1)
        message = f"The backend gave no portfolio within {self._options.timeout:g} s (FOLIOCAST_TIMEOUT). Try again."
        return Failure("backend_unavailable", message)

    def _age(self, snapshot: Snapshot) -> float:
        return self._clock() - snapshot.freshness.built_at.timestamp()

    def _result(self, snapshot: Snapshot, source: ReadSource) -> SnapshotRead:
        return SnapshotRead(snapshot, source, age_ms=max(0, math.ceil(self._age(snapshot) * 1000)))
