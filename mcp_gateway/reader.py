"""A read: from the bucket if its snapshot will do, else from a worker, else from the backend itself."""

import asyncio
import contextlib
import math

from backends.fanout import fetch
from backends.protocol import Backend
from mcp_gateway.answers import Prepared, Reading, Source
from portfolio.deadline import Deadline
from portfolio.options import ServiceOptions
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
LONGEST_SILENCE = 3.0
"""After this long without a word from any worker, the gateway makes the five calls itself."""


class _TooSlow(Failure):
    def __init__(self, timeout: float) -> None:
        message = f"The backend gave no portfolio within {timeout:g} s (FOLIOCAST_TIMEOUT). Try again."
        super().__init__("backend_unavailable", message)


class Reader:
    def __init__(self, account_id: str, backend: Backend, store: Store, policy: ServiceOptions, clock: Clock) -> None:
        self.account_id = account_id
        self._backend, self._store, self._policy, self._clock = backend, store, policy, clock
        self._known: Prepared | None = None
        self._last_direct: Prepared | None = None
        self._direct_turn = asyncio.Lock()
        self._warmed_at = -math.inf

    async def read(self, call: Deadline, *, direct: bool = False) -> Reading:
        """`direct` says that the stream lacks an event of ours, so no snapshot can be shown to cover it."""
        need, paced = None, asyncio.Event()
        try:
            if not direct:
                with contextlib.suppress(NatsUnavailable):
                    need = await self._look(call)
                    if prepared := await self._known_if_met(need) or await self._ask_workers(need, call, paced):
                        return self._reading(prepared, "snapshot")
            return self._reading(await self._direct(need, call), "direct")
        except Failure as failure:
            if need and failure.code != "unauthorized" and (stale := self._stale(need)):
                return self._reading(stale, "stale")
            if isinstance(failure, _TooSlow) and paced.is_set():
                raise budget_spent(1) from None  # the wait for the budget took the time
            raise

    async def _look(self, call: Deadline) -> ReadRequirement:
        """Fix what the read needs. While the known snapshot is fresh, that takes one question to the stream."""
        began, ttl = UtcTime.at(call.began), self._policy.ttl
        if self._known and ReadRequirement(began, None, ttl).within_ttl(self._known.freshness):
            need = ReadRequirement(began, await self._store.last_event(self.account_id), ttl)
            if not covers(self._known.freshness, need.event):
                await self._load()
            return need
        event, _ = await together(self._store.last_event(self.account_id), self._load())
        return ReadRequirement(began, event, ttl)

    async def _load(self) -> None:
        if snapshot := (await self._store.read(self.account_id)).value:
            self._known = Prepared(snapshot, self._policy.max_positions)

    async def _known_if_met(self, need: ReadRequirement) -> Prepared | None:
        known, now = self._known, self._clock()
        if known is None or not need.met_by(known.freshness) or from_the_future(known.freshness, now):
            return None
        if abs(now - self._warmed_at) >= KEEP_WARM_EVERY:
            self._warmed_at = now
            await self._store.keep_warm(self.account_id)
        return known

    async def _ask_workers(self, need: ReadRequirement, call: Deadline, paced: asyncio.Event) -> Prepared | None:
        """None if no worker can serve the read. A worker's error is passed on: direct calls would defeat its budget."""
        timeout, heard_at = self._policy.timeout, self._clock()
        hold = min(LONGEST_HOLD, timeout / 10)
        while (now := self._clock()) < call.at:
            if now - heard_at >= min(LONGEST_SILENCE, timeout / 3):
                return None
            left = call.at - now
            poll = Poll(event=need.event, waited=max(0, now - call.began), patience=left, hold=hold)
            reply = await self._store.refresh(self.account_id, RefreshRequest(need.max_age, poll), min(2 * hold, left))
            if isinstance(reply, NotReady):
                heard_at = self._clock()
                if reply is NotReady.WAITING_FOR_BUDGET:
                    paced.set()
            elif reply is not NoReply.TIMED_OUT:
                return self._take(reply)
        raise _TooSlow(timeout)

    def _take(self, reply: Snapshot | Problem | NoReply) -> Prepared | None:
        if isinstance(reply, Snapshot):
            self._known = Prepared(reply, self._policy.max_positions)
            return self._known
        if isinstance(reply, NoReply) or reply.code == "unsupported":  # too large for NATS
            return None
        raise Failure(reply.code, reply.message, reply.retry_after_s)

    async def _direct(self, need: ReadRequirement | None, call: Deadline) -> Prepared:
        try:
            # Reads that wait their turn share the next five calls, which begin after each of them did.
            async with asyncio.timeout(call.at - self._clock()), self._direct_turn:
                if self._last_direct and call.began < self._last_direct.built_at <= self._clock():
                    return self._last_direct
                began, event = UtcTime.at(self._clock()), need.event if need else None
                # Taken before the calls: against a snapshot that is newer than their history, the sum proves nothing.
                bases = [p.snapshot for p in (self._last_direct, self._known) if p and p.freshness.verified]
                snapshot = assemble(*await fetch(self._backend), began=began, ttl=self._policy.ttl, event=event)
                if any(adds_up(VerifiedState.of(basis), snapshot) for basis in bases):
                    snapshot = as_verified(snapshot)
                self._last_direct = Prepared(snapshot, self._policy.max_positions)
                return self._last_direct
        except TimeoutError:
            raise _TooSlow(self._policy.timeout) from None

    def _stale(self, need: ReadRequirement) -> Prepared | None:
        # Old prices can be labelled. A trade that is missing cannot, so the snapshot must still cover the stream.
        known, limit = self._known, self._policy.stale_if_error
        if limit and known and covers(known.freshness, need.event) and 0 <= self._clock() - known.built_at <= limit:
            return known
        return None

    def _reading(self, prepared: Prepared, source: Source) -> Reading:
        return Reading(prepared, source, max(0, math.ceil((self._clock() - prepared.built_at) * 1000)))
