"""One rebuild: look at NATS, and if the stored snapshot will not do, build another and replace it."""

import contextlib
import math
import random

from runtime.backoff import Backoff
from runtime.tasks import together
from schemas.errors import Failure, NatsUnavailable
from schemas.events import EventMark
from schemas.leases import CheckedCredentials
from schemas.rules.freshness import covers, from_the_future, last_covered_event
from schemas.snapshot import Snapshot
from schemas.times import Clock
from snapshot_store import SnapshotTooLarge, Store, Stored
from worker import metrics
from worker.rebuild.builder import SnapshotBuilder
from worker.rebuild.lease import Deferred, RebuildLeases
from worker.state import AT_ONCE, AccountState, Cause, WaitingRead

BACKOFF = Backoff(first=0.5, longest=10)
READER_BACKOFF = 0.25
"""A reader may ask a failing backend again this soon; rebuilds that nobody waits for back off further."""
TOO_LARGE_PAUSE = 30.0
SHARE_CREDENTIAL_CHECK_EVERY = 10.0

NOTHING_DUE = math.inf


class Rebuilder:
    """Brings one account's stored snapshot up to date, and answers the reads that wait for it."""

    def __init__(self, store: Store, clock: Clock, jitter: random.Random) -> None:
        self._store = store
        self._clock = clock
        self._jitter = jitter
        self._leases = RebuildLeases(store, clock, worker_name=f"{jitter.getrandbits(64):016x}")
        self._builder = SnapshotBuilder(store, self._leases, clock)

    async def rebuild(self, account: AccountState) -> float:
        """Do what the account needs now, and return when to look at it again. Raises `NatsUnavailable`."""
        resume_at = self._rest_after_failure(account)
        if resume_at > self._clock():
            return resume_at

        earlier_reads = list(account.waiting_reads)
        # The last event is asked of the server, not taken from a delivery, so that one rebuild covers a backlog.
        stored, last_event, lease = await together(
            self._store.read(account.id), self._store.last_event(account.id), self._store.read_lease(account.id)
        )
        now = self._clock()
        if stored.value and from_the_future(stored.value.freshness, now):
            stored = Stored(stored.revision, None)
        account.note_stored(stored.value)
        if stored.value:
            if stored.value.freshness.built_at.timestamp() > account.failed_at:
                account.note_success()  # another worker has succeeded since this one failed
            _answer_from_bucket(account, stored.value, last_event, earlier_reads)

        demand = account.demand(stored.value, last_event, now)
        if demand is None:
            return NOTHING_DUE
        if demand.due > now:
            return demand.due
        claim = await self._leases.claim(account, lease, stored.revision)
        if isinstance(claim, Deferred):
            return claim.retry_at
        return await self._replace(account, demand.cause, stored, last_event)

    async def share_credential_check(self, account: AccountState, checked_at: float) -> None:
        """Say that the credentials worked, which spares each gateway that has the same ones a call of its own."""
        if abs(checked_at - account.credentials_checked_at) < SHARE_CREDENTIAL_CHECK_EVERY:
            return
        checked = CheckedCredentials(account.id, checked_at)
        with contextlib.suppress(NatsUnavailable):
            await self._store.write_checked_credentials(account.config.backend.fingerprint, checked)
            account.note_credentials_checked(checked_at)

    def _rest_after_failure(self, account: AccountState) -> float:
        """Until when the account is left alone. Reads that no new try could help get its failure at once."""
        failure = account.failure
        left = account.retry_at - self._clock()
        if failure is None or left <= 0:
            return AT_ONCE
        if failure.code == "rate_limited":
            account.fail_reads(Failure(failure.code, str(failure), retry_after_s=left))
        elif failure.code == "unsupported":
            account.fail_reads(failure)
        elif account.waiting_reads:
            return min(account.retry_at, account.failed_at + READER_BACKOFF)
        return account.retry_at

    async def _replace(
        self, account: AccountState, cause: Cause, stored: Stored[Snapshot], last_event: EventMark | None
    ) -> float:
        """Build a snapshot, and write it unless another worker has replaced `stored` first."""
        started = self._clock()
        try:
            snapshot = await self._builder.build(account, stored, last_event)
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
            # The result answers the reads that it satisfies, even if the write failed. It was built on this
            # host, so its times need no allowance for another clock.
            satisfied = [read for read in account.waiting_reads if read.requirement.met_by(snapshot.freshness, skew=0)]
            account.answer(satisfied, snapshot)

        account.note_success()
        metrics.note_rebuild(account.id, cause, "written" if written else "conflict", self._clock() - started)
        if not written:
            return self._clock()
        metrics.note_snapshot(snapshot, account.stored_freshness, self._clock())
        account.note_stored(snapshot)
        await self.share_credential_check(account, snapshot.freshness.built_at.timestamp())
        # A later event has queued the account by itself, so only timers and waiting reads matter here.
        demand = account.demand(snapshot, last_covered_event(snapshot.freshness), self._clock())
        return demand.due if demand else NOTHING_DUE

    async def _fail(self, account: AccountState, failure: Failure) -> None:
        if failure.code == "unsupported":
            pause = TOO_LARGE_PAUSE
        else:
            pause = failure.retry_after_s or BACKOFF.jittered(account.failures_in_a_row + 1, self._jitter)
        account.note_failure(failure, self._clock(), pause)
        await self._leases.release_after_failure(account, failure)


def _answer_from_bucket(
    account: AccountState, snapshot: Snapshot, last_event: EventMark | None, earlier_reads: list[WaitingRead]
) -> None:
    """Answer the reads that the stored snapshot satisfies.

    `earlier_reads` began before `last_event` was asked for, so a snapshot that covers it shows all that they must see.
    Without that rule, a read whose own event NATS has since lost could never be answered from the bucket.
    """
    freshness = snapshot.freshness
    account.answer([read for read in account.waiting_reads if read.requirement.met_by(freshness)], snapshot)
    if covers(freshness, last_event):
        still_waiting = [read for read in earlier_reads if read in account.waiting_reads]
        account.answer([read for read in still_waiting if read.requirement.within_ttl(freshness)], snapshot)
