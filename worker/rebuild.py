"""One rebuild: look at NATS, and if the stored snapshot will not do, make the five calls and replace it."""

import asyncio
import contextlib
import logging
import random
from collections.abc import Sequence

from msgspec.structs import replace

from backends.fanout import fetch, fetch_in_order
from runtime.backoff import Backoff
from runtime.tasks import together
from schemas.errors import Failure, NatsUnavailable, budget_spent
from schemas.events import EventMark
from schemas.leases import CheckedCredentials, Lease
from schemas.rules.assembly import as_verified, assemble
from schemas.rules.freshness import covers, from_the_future
from schemas.rules.verifying import VerifiedState, adds_up, undisturbed
from schemas.snapshot import Snapshot, Trade
from schemas.times import CLOCK_SKEW, Clock, UtcTime
from snapshot_store import SnapshotTooLarge, Store, Stored
from worker import metrics
from worker.budget import RateBudget
from worker.state import AccountState, Cause, WaitingRead

log = logging.getLogger(__name__)

TRIES = 3
LEASE = 2.0
"""How long other workers leave an account to the one that is rebuilding it."""
BACKOFF = Backoff(first=0.5, longest=10)
READER_BACKOFF = 0.25
"""A reader may ask a failing backend again this soon; rebuilds that nobody waits for back off further."""
TOO_LARGE_PAUSE = 30.0
VOUCH_EVERY = 10.0


class Rebuilder:
    def __init__(self, store: Store, clock: Clock, jitter: random.Random) -> None:
        self._store, self._clock, self._jitter = store, clock, jitter
        self._name = f"{jitter.getrandbits(64):016x}"

    async def rebuild(self, account: AccountState) -> float | None:
        """Do what the account needs now, and return when to look at it again. Raises `NatsUnavailable`."""
        if (resume_at := self._pause(account)) > self._clock():
            return resume_at
        earlier = list(account.readers)
        # The last event is asked of the server, not taken from a delivery, so that one rebuild covers a backlog.
        (revision, snapshot), event, lease = await together(
            self._store.read(account.id), self._store.last_event(account.id), self._store.read_lease(account.id)
        )
        now = self._clock()
        if snapshot and from_the_future(snapshot.freshness, now):
            snapshot = None
        account.stored = snapshot.freshness if snapshot else None
        if snapshot:
            if snapshot.freshness.built_at.timestamp() > account.failed_at:
                account.failure, account.failures = None, 0  # another worker has succeeded since
            account.answer([r for r in account.readers if r.need.met_by(snapshot.freshness)], snapshot)
            account.answer([r for r in earlier if r in account.readers and _current(r, snapshot, event)], snapshot)
        due, cause = account.demand(snapshot, event, now) or (None, None)
        if due is None or cause is None or due > now:
            return due
        if (retry_at := await self._claim(account, lease, revision)) is not None:
            return retry_at
        return await self._replace(account, cause, Stored(revision, snapshot), event)

    def _pause(self, account: AccountState) -> float:
        """When a failing account may be tried again."""
        if account.failure is None or account.retry_at <= self._clock():
            return 0
        if account.failure.code in ("rate_limited", "unsupported"):
            account.answer(account.readers, _counted_down(account.failure, account.retry_at - self._clock()))
            return account.retry_at
        return min(account.retry_at, account.failed_at + READER_BACKOFF) if account.readers else account.retry_at

    async def _claim(self, account: AccountState, stored: Stored[Lease], revision: int) -> float | None:
        """Take the lease and one round of calls from the budget, or say when to try again."""
        lease, now = stored.value or Lease(), self._clock()
        if now < lease.blocked_until:
            message = "The backend is limiting this account's requests. Wait, then try again."
            account.answer(account.readers, Failure("rate_limited", message, lease.blocked_until - now))
            return lease.blocked_until
        left = lease.until - now
        if lease.holder != self._name and lease.revision == revision and 0 < left <= LEASE + CLOCK_SKEW:
            # Look again soon while the other worker may be about to finish, and less often once it seems stuck.
            return now + max(0.01, (LEASE - left) / 8)
        budget = RateBudget(account.source.rate_limit, account.source.backend.cost)
        if wait := budget.wait(lease, now, for_reader=bool(account.readers)):
            # If failed tries spent it, their cause is the more useful answer.
            cause = account.failure if account.failure and account.failure.code != "rate_limited" else None
            account.refuse_until(now + wait, cause or budget_spent(wait))
            return now + wait
        lease = replace(budget.spend(lease, now), holder=self._name, until=now + LEASE, revision=revision)
        granted = await self._store.write_lease(account.id, lease, stored.revision)
        metrics.note_budget(account.id, budget, lease)
        # A worker that was frozen meanwhile would spend an old minute's grant in this one.
        return None if granted and self._clock() < now + LEASE else self._clock()

    async def _replace(
        self, account: AccountState, cause: Cause, stored: Stored[Snapshot], event: EventMark | None
    ) -> float | None:
        started = self._clock()
        try:
            snapshot = await self._build(account, stored, event)
        except Failure as failure:
            await self._fail(account, failure)
            metrics.note_rebuild(account.id, cause, failure.code, self._clock() - started, failure)
            return account.retry_at
        try:
            written = await self._store.write(snapshot, stored.revision)
        except SnapshotTooLarge as error:
            await self._fail(account, Failure("unsupported", str(error)))
            metrics.note_rebuild(account.id, cause, "too_large", self._clock() - started, account.failure)
            return account.retry_at
        finally:
            # A result answers the readers that it satisfies, even if its write was lost.
            account.answer([r for r in account.readers if r.need.met_by(snapshot.freshness, skew=0)], snapshot)
        account.failure, account.failures = None, 0
        metrics.note_rebuild(account.id, cause, "written" if written else "conflict", self._clock() - started)
        if not written:
            return self._clock()
        metrics.note_snapshot(snapshot, account.stored, self._clock())
        account.stored = snapshot.freshness
        await self.vouch(account, snapshot.freshness.built_at.timestamp())
        demand = account.demand(snapshot, _last_event(snapshot), self._clock())
        return demand[0] if demand else None

    async def _build(self, account: AccountState, stored: Stored[Snapshot], event: EventMark | None) -> Snapshot:
        previous = stored.value
        # A history that was read before this try's calls: with it, the calls prove themselves.
        witness = None
        if previous and previous.freshness.verified:
            account.basis = VerifiedState.of(previous)
        elif previous:
            witness = previous.recent_trades
        for tries in range(1, TRIES + 1):
            snapshot = await self._try(account, event, witness)
            if snapshot.freshness.verified or tries == TRIES or account.too_hurried(self._clock()):
                break
            witness = snapshot.recent_trades
            event, lease = await together(self._store.last_event(account.id), self._store.read_lease(account.id))
            if not self._affordable(account, lease) or await self._claim(account, lease, stored.revision) is not None:
                break
        return snapshot

    def _affordable(self, account: AccountState, stored: Stored[Lease]) -> bool:
        """Whether another try can start at once. If not, readers get the unverified result rather than an error."""
        lease, now = stored.value or Lease(), self._clock()
        budget = RateBudget(account.source.rate_limit, account.source.backend.cost)
        return now >= lease.blocked_until and not budget.wait(lease, now, for_reader=bool(account.readers))

    async def _try(self, account: AccountState, event: EventMark | None, witness: Sequence[Trade] | None) -> Snapshot:
        began, patience = self._clock(), 0.8 * account.policy.timeout
        try:
            async with asyncio.timeout(patience):
                holdings, history = await (fetch if witness is None else fetch_in_order)(account.source.backend)
        except TimeoutError:
            message = f"The backend did not answer within {patience:g} s. Try again shortly."
            raise Failure("backend_unavailable", message) from None
        account.build_time = self._clock() - began
        if holdings.account.account_id != account.id:
            message = "The backend now gives another account for the same credentials. Restart the workers."
            raise Failure("bad_backend_reply", message)
        snapshot = assemble(holdings, history, began=UtcTime.at(began), ttl=account.policy.ttl, event=event)
        if (account.basis and adds_up(account.basis, snapshot)) or (
            witness is not None and undisturbed(witness, snapshot.recent_trades)
        ):
            return as_verified(snapshot)
        return snapshot

    async def _fail(self, account: AccountState, failure: Failure) -> None:
        now = self._clock()
        account.failure, account.failures, account.failed_at = failure, account.failures + 1, now
        if failure.code == "unsupported":
            account.retry_at = now + TOO_LARGE_PAUSE
        else:
            account.retry_at = now + (failure.retry_after_s or BACKOFF.jittered(account.failures, self._jitter))
        account.answer(account.readers, failure)
        # Let go of the lease, and pass the backend's Retry-After on to the other workers.
        for _ in range(TRIES):
            revision, lease = await self._store.read_lease(account.id)
            lease = lease or Lease()
            if lease.holder == self._name:
                lease = replace(lease, until=0)
            if failure.code == "rate_limited":
                lease = replace(lease, blocked_until=max(lease.blocked_until, account.retry_at))
            if await self._store.write_lease(account.id, lease, revision):
                break

    async def vouch(self, account: AccountState, checked_at: float) -> None:
        """Say that the credentials worked, which spares each gateway that has the same ones a call of its own."""
        if abs(checked_at - account.vouched_at) >= VOUCH_EVERY:
            with contextlib.suppress(NatsUnavailable):
                await self._store.write_checked_credentials(
                    account.source.backend.fingerprint, CheckedCredentials(account.id, checked_at)
                )
                account.vouched_at = checked_at


def _current(reader: WaitingRead, snapshot: Snapshot, event: EventMark | None) -> bool:
    """For a reader who came before `event` was asked for: the stream may have lost the one that it needs."""
    return reader.need.fresh(snapshot.freshness) and covers(snapshot.freshness, event)


def _last_event(snapshot: Snapshot) -> EventMark | None:
    freshness = snapshot.freshness
    return EventMark(freshness.event_seq, freshness.event_time) if freshness.event_time else None


def _counted_down(failure: Failure, left: float) -> Failure:
    return Failure(failure.code, str(failure), left) if failure.code == "rate_limited" else failure
