"""A read: from the bucket if its snapshot will do, else from a worker, else from the backend itself."""

import asyncio
import contextlib
import math
from dataclasses import dataclass
from typing import NamedTuple

from backends.fanout import fetch_snapshot
from backends.protocol import Backend
from portfolio.deadline import Deadline
from portfolio.held_orders import HeldOrderCopies
from portfolio.options import ServiceOptions
from portfolio.origin_check import OriginCheck, warn_of_other_backend
from portfolio.results import ReadSource, SnapshotRead
from portfolio.stored import stored_account
from runtime.clocks import Clocks, Now
from runtime.tasks import together
from schemas.errors import Failure, NatsUnavailable, Problem, budget_spent
from schemas.refresh import NoReply, NotReady, Poll, RefreshRequest
from schemas.rules.assembly import as_verified
from schemas.rules.freshness import ReadRequirement, covers, from_the_future
from schemas.rules.gate.snapshot_merge import with_held_orders
from schemas.rules.verifying import VerifiedState, adds_up
from schemas.snapshot import Snapshot
from schemas.times import UtcTime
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


class _Kept(NamedTuple):
    """A snapshot in this process's memory, and when its calls began."""

    snapshot: Snapshot
    built: Now


class SnapshotReader:
    """Finds a snapshot that is good enough for a read of one account, as cheaply as it can."""

    def __init__(
        self,
        account_id: str,
        backend: Backend,
        store: Store,
        options: ServiceOptions,
        clocks: Clocks,
        held_orders: HeldOrderCopies | None = None,
    ) -> None:
        """`held_orders` is None in a process that has no database."""
        self._held_orders = held_orders
        self.account_id = account_id
        self.origins = OriginCheck(backend, options.ttl, clocks)
        self._backend = backend
        self._store = store
        self._options = options
        self._clocks = clocks
        # The last snapshot that came from the bucket or from a worker. It may be another backend's.
        self._known: _Kept | None = None
        # The last snapshot that this reader built itself, and the lock that lets one read at a time build one.
        self._last_direct: _Kept | None = None
        self._direct_lock = asyncio.Lock()
        self._kept_warm_at = -math.inf

    async def read(self, deadline: Deadline, *, direct: bool = False) -> SnapshotRead:
        """`direct` says that the stream lacks an event of ours, so no stored snapshot can be shown to cover it."""
        attempt = _Attempt(deadline)
        try:
            from_workers = None
            if not direct:
                with contextlib.suppress(NatsUnavailable):
                    from_workers = await self._through_nats(attempt)
            if from_workers and self.origins.trusts(from_workers.snapshot):
                return self._result(from_workers, "snapshot")
            own = await self._from_backend(attempt)
            if from_workers:
                self.origins.compare(from_workers.snapshot, own.snapshot)
                if self.origins.trusts(from_workers.snapshot):
                    return self._result(from_workers, "snapshot")
            return self._result(own, "direct")
        except Failure as failure:
            stale = self._stale(attempt, failure)
            if stale is None:
                raise
            return self._result(stale, "stale")

    async def _through_nats(self, attempt: _Attempt) -> _Kept | None:
        requirement = await self._find_requirement(attempt.deadline)
        attempt.requirement = requirement
        known = self._known
        if known and self.origins.is_known_foreign(known.snapshot):
            warn_of_other_backend(known.snapshot)
            await self._keep_warm()  # so that a worker on our own backend, if there is one, replaces it
            return None
        if known and self._satisfies(known, requirement, attempt.deadline):
            await self._keep_warm()
            return known
        try:
            return await self._from_worker(requirement, attempt)
        except Failure:
            if known and self.origins.has_evidence_against(known.snapshot):
                return None  # the trouble may be another backend's
            raise

    def _satisfies(self, known: _Kept, requirement: ReadRequirement, deadline: Deadline) -> bool:
        freshness = known.snapshot.freshness
        if from_the_future(freshness, self._clocks.wall()) or self._outlived_ttl(known, deadline):
            return False
        return requirement.met_by(freshness)

    def _outlived_ttl(self, known: _Kept, deadline: Deadline) -> bool:
        """By the monotonic clock, in case the wall clock was set back while the snapshot lay here."""
        return deadline.began - known.built.monotonic > self._options.ttl

    async def _find_requirement(self, deadline: Deadline) -> ReadRequirement:
        """Ask the stream for the last event, and load the bucket's snapshot unless the known one will do."""
        began = UtcTime.at(self._clocks.now().wall_of(deadline.began))
        ttl = self._options.ttl
        known = self._known
        if known and ReadRequirement(began, None, ttl).within_ttl(known.snapshot.freshness):
            event = await self._store.last_event(self.account_id)
            if not covers(known.snapshot.freshness, event):
                await self._load()
        else:
            event, _ = await together(self._store.last_event(self.account_id), self._load())
        return ReadRequirement(began, event, ttl)

    async def _load(self) -> None:
        stored = await self._store.read(self.account_id)
        if stored.value:
            self._keep(stored.value)

    def _keep(self, snapshot: Snapshot) -> _Kept:
        if self._known is None or self._known.snapshot.freshness != snapshot.freshness:
            now = self._clocks.now()
            built_at = min(snapshot.freshness.built_at.timestamp(), now.wall)
            self._known = _Kept(snapshot, Now(built_at, now.monotonic_of(built_at)))
        return self._known

    async def _keep_warm(self) -> None:
        now = self._clocks.monotonic()
        if now - self._kept_warm_at >= KEEP_WARM_EVERY:
            self._kept_warm_at = now
            await self._store.keep_warm(self.account_id)

    async def _from_worker(self, requirement: ReadRequirement, attempt: _Attempt) -> _Kept | None:
        """None if no worker can serve the read. A worker's error is passed on: direct calls would defeat its budget."""
        deadline = attempt.deadline
        hold = min(LONGEST_HOLD, self._options.timeout / 10)
        longest_silence = min(LONGEST_SILENCE, self._options.timeout / 3)
        heard_at = self._clocks.monotonic()
        while True:
            now = self._clocks.monotonic()
            left = deadline.left()
            if left <= 0:
                raise self._out_of_time(attempt)
            if now - heard_at >= longest_silence:
                return None
            poll = Poll(event=requirement.event, waited=max(0, now - deadline.began), patience=left, hold=hold)
            request = RefreshRequest(requirement.max_age, poll)
            result = await self._store.refresh(self.account_id, request, timeout=min(2 * hold, left))
            match result:
                case Snapshot():
                    return self._keep(result)
                case Problem(code="unsupported") | NotReady.NATS_REFUSES | NoReply.UNREADABLE:
                    return None  # "unsupported" is a snapshot that is too large for NATS
                case Problem():
                    raise Failure(result.code, result.message, result.retry_after_s)
                case NotReady():
                    heard_at = self._clocks.monotonic()
                    if result is NotReady.WAITING_FOR_BUDGET:
                        attempt.waited_for_budget = True
                case NoReply.TIMED_OUT:
                    pass  # the next poll may reach another worker

    async def _from_backend(self, attempt: _Attempt) -> _Kept:
        try:
            async with asyncio.timeout(attempt.deadline.left()), self._direct_lock:
                # The reads that waited for the lock share one round of calls, which began after each of them did.
                if self._last_direct is None or self._last_direct.built.monotonic <= attempt.deadline.began:
                    self._last_direct = await self._build(attempt.requirement)
                return self._last_direct
        except TimeoutError:
            raise self._out_of_time(attempt) from None

    async def _build(self, requirement: ReadRequirement | None) -> _Kept:
        began = self._clocks.now()
        # Chosen before the calls: a sum proves nothing against a snapshot that is newer than their history.
        earlier = [kept.snapshot for kept in (self._last_direct, self._known) if kept]
        event = requirement.event if requirement else None
        snapshot = await fetch_snapshot(self._backend, began=UtcTime.at(began.wall), ttl=self._options.ttl, event=event)
        if any(each.freshness.verified and adds_up(VerifiedState.of(each), snapshot) for each in earlier):
            snapshot = as_verified(snapshot)
        if self._held_orders is not None:
            snapshot = with_held_orders(snapshot, await self._held_orders.read(stored_account(snapshot)))
        return _Kept(snapshot, began)

    def _stale(self, attempt: _Attempt, failure: Failure) -> _Kept | None:
        """The known snapshot, if it may stand in for an error."""
        known = self._known
        limit = self._options.stale_if_error
        if not limit or known is None or attempt.requirement is None or failure.code == "unauthorized":
            return None
        freshness = known.snapshot.freshness
        if from_the_future(freshness, self._clocks.wall()) or not self.origins.has_ever_trusted(known.snapshot):
            return None
        # Old prices can be labelled. A trade that is missing cannot, so the snapshot must still cover the stream.
        if covers(freshness, attempt.requirement.event) and self._clocks.age(known.built) <= limit:
            return known
        return None

    def _out_of_time(self, attempt: _Attempt) -> Failure:
        if attempt.waited_for_budget:
            return budget_spent(1)
        message = f"The backend gave no portfolio within {self._options.timeout:g} s (FOLIOCAST_TIMEOUT). Try again."
        return Failure("backend_unavailable", message)

    def _result(self, kept: _Kept, source: ReadSource) -> SnapshotRead:
        return SnapshotRead(kept.snapshot, source, age_ms=math.ceil(self._clocks.age(kept.built) * 1000))
