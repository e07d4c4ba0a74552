"""The right to call an account's backend, which the workers pass between them through one record in NATS.

The record holds the lease, the rate budget and the backend's Retry-After, so one compare-and-set takes them all.
The lease only saves calls. It is the snapshot's own compare-and-set that keeps two workers from doing harm.
"""

from dataclasses import dataclass

from msgspec.structs import replace

from schemas.errors import Failure, budget_spent
from schemas.leases import Lease
from schemas.times import CLOCK_SKEW, Clock
from snapshot_store import Store, Stored
from worker import metrics
from worker.rebuild.budget import RateBudget
from worker.state import AccountState

LEASE_SECONDS = 2.0
"""How long other workers leave an account to the one that is rebuilding it."""
RELEASE_TRIES = 3


@dataclass(frozen=True)
class Granted:
    """This worker may make one round of calls now."""


@dataclass(frozen=True)
class Deferred:
    """This worker may make no calls now."""

    retry_at: float


class RebuildLeases:
    """One worker's claims on its accounts' leases."""

    def __init__(self, store: Store, clock: Clock, worker_name: str) -> None:
        self._store = store
        self._clock = clock
        self._name = worker_name

    async def claim(
        self, account: AccountState, stored_lease: Stored[Lease], snapshot_revision: int
    ) -> Granted | Deferred:
        """Take the lease, and one round of calls from the budget. Reads that cannot wait for them get an error."""
        lease = stored_lease.value or Lease()
        now = self._clock()
        if now < lease.blocked_until:
            message = "The backend is limiting this account's requests. Wait, then try again."
            account.fail_reads(Failure("rate_limited", message, lease.blocked_until - now))
            return Deferred(lease.blocked_until)

        if self._held_by_another(lease, snapshot_revision, now):
            # Look again soon while the other worker may be about to finish, and less often once it seems stuck.
            held_for = LEASE_SECONDS - (lease.until - now)
            return Deferred(now + max(0.01, held_for / 8))

        budget = _budget_of(account)
        wait = budget.wait(lease, now, for_reader=bool(account.waiting_reads))
        if wait:
            account.delay_reads(now + wait, _why_no_budget(account, wait))
            return Deferred(now + wait)

        until = now + LEASE_SECONDS
        lease = replace(budget.spend(lease, now), holder=self._name, until=until, revision=snapshot_revision)
        written = await self._store.write_lease(account.id, lease, stored_lease.revision)
        metrics.note_budget(account.id, budget, lease)
        # A worker that was frozen during the write must claim again, or it would spend an old minute's calls now.
        if written and self._clock() < until:
            return Granted()
        return Deferred(self._clock())

    def affordable(self, account: AccountState, stored_lease: Stored[Lease]) -> bool:
        """Whether the backend and the budget allow a round of calls at once. Unlike `claim`, this fails no read."""
        lease = stored_lease.value or Lease()
        now = self._clock()
        if now < lease.blocked_until:
            return False
        return _budget_of(account).wait(lease, now, for_reader=bool(account.waiting_reads)) == 0

    async def release_after_failure(self, account: AccountState, failure: Failure) -> None:
        """Let go of the lease, and pass the backend's Retry-After on to the other workers."""
        for _ in range(RELEASE_TRIES):
            stored_lease = await self._store.read_lease(account.id)
            lease = stored_lease.value or Lease()
            if lease.holder == self._name:
                lease = replace(lease, until=0)
            if failure.code == "rate_limited":
                lease = replace(lease, blocked_until=max(lease.blocked_until, account.retry_at))
            if await self._store.write_lease(account.id, lease, stored_lease.revision):
                return

    def _held_by_another(self, lease: Lease, snapshot_revision: int, now: float) -> bool:
        if lease.holder == self._name:
            return False
        if lease.revision != snapshot_revision:
            return False  # the holder has written its snapshot, which ends its lease
        # A lease that seems to last longer than any can was taken before a clock was set back.
        return 0 < lease.until - now <= LEASE_SECONDS + CLOCK_SKEW


def _budget_of(account: AccountState) -> RateBudget:
    return RateBudget(account.config.rate_limit, account.config.backend.cost)


def _why_no_budget(account: AccountState, wait: float) -> Failure:
    """If failed tries spent the budget, their cause tells a reader more than the budget does."""
    if account.failure and account.failure.code != "rate_limited":
        return account.failure
    return budget_spent(wait)
