"""The right to call an account's backend, which the workers pass between them through one record in NATS.

The record holds the lease, the rate budget and the backend's Retry-After, so one compare-and-set takes them all.
The lease only saves calls. It is the snapshot's own compare-and-set that keeps two workers from doing harm.
The record's times are by the wall clock, because other processes read them.
"""

from dataclasses import dataclass

from msgspec.structs import replace

from runtime.clocks import Clocks
from schemas.errors import Failure, budget_spent
from schemas.leases import Lease
from schemas.times import CLOCK_SKEW
from snapshot_store import Store, Stored
from worker.rebuild.budget import RateBudget, after_any_clock_step
from worker.state import AccountState

LEASE_SECONDS = 2.0
"""How long other workers leave an account to the one that is rebuilding it."""
RELEASE_TRIES = 3
FAILURE_IS_NEWS_FOR = 10.0
"""After this many seconds without a try, the backend may well be up again."""
PEERS_HEAD_START = CLOCK_SKEW + 0.75
"""A worker whose last try failed sees the budget this many seconds late, or it could take and waste each turn."""


@dataclass(frozen=True)
class Granted:
    """This worker may make one round of calls now."""


@dataclass(frozen=True)
class Deferred:
    """This worker may make no calls now. `retry_at` is by the monotonic clock."""

    retry_at: float


class RebuildLeases:
    """One worker's claims on its accounts' leases."""

    def __init__(self, store: Store, clocks: Clocks, worker_name: str) -> None:
        self._store = store
        self._clocks = clocks
        self._name = worker_name

    async def read(self, account: AccountState) -> Stored[Lease]:
        """The account's lease. If the clock was set back, its times are first moved to match, for all workers."""
        stored = await self._store.read_lease(account.id)
        if stored.value is None:
            return stored
        moved = after_any_clock_step(stored.value, self._clocks.wall())
        if moved is stored.value:
            return stored
        await self._store.write_lease(account.id, moved, stored.revision)
        return await self._store.read_lease(account.id)

    def obstacle(self, account: AccountState, stored_lease: Stored[Lease], snapshot_revision: int) -> Deferred | None:
        """What keeps any new round of calls from starting now. Reads that cannot wait for it get an error."""
        lease = stored_lease.value or Lease()
        now = self._clocks.now()
        if now.wall < lease.blocked_until:
            message = "The backend is limiting this account's requests. Wait, then try again."
            account.reads.answer(Failure("rate_limited", message, lease.blocked_until - now.wall))
            return Deferred(now.monotonic_of(lease.blocked_until))

        if self.held_by_another(stored_lease, snapshot_revision):
            # Look again soon while the other worker may be about to finish, and less often once it seems stuck.
            held_for = LEASE_SECONDS - (lease.until - now.wall)
            return Deferred(now.monotonic + max(0.01, held_for / 8))

        for_reader = account.has_reader(snapshot_revision, now.monotonic)
        head_start = PEERS_HEAD_START if account.failure and not for_reader else 0
        wait = _budget_of(account).wait(lease, now.wall - head_start, for_reader=for_reader)
        if wait:
            account.delay_reads(now.monotonic + wait, _why_no_budget(account, wait, now.monotonic))
            return Deferred(now.monotonic + wait)
        return None

    async def claim(
        self, account: AccountState, stored_lease: Stored[Lease], snapshot_revision: int
    ) -> Granted | Deferred:
        """Take the lease, and one round of calls from the budget, unless there is an `obstacle`."""
        obstacle = self.obstacle(account, stored_lease, snapshot_revision)
        if obstacle:
            return obstacle
        now = self._clocks.now()
        budget = _budget_of(account)
        lease = replace(
            # The clock may have been set back since the lease was read, and a new `written_at` would hide that.
            budget.spend(after_any_clock_step(stored_lease.value or Lease(), now.wall), now.wall),
            holder=self._name,
            until=now.wall + LEASE_SECONDS,
            revision=snapshot_revision,
            written_at=now.wall,
        )
        written = await self._store.write_lease(account.id, lease, stored_lease.revision)
        account.note_claim(budget, lease)
        # A worker that was frozen during the write must claim again, or it would spend an old minute's calls now.
        if written and self._clocks.age(now) < LEASE_SECONDS:
            return Granted()
        return Deferred(self._clocks.monotonic())

    def affordable(self, account: AccountState, stored_lease: Stored[Lease], snapshot_revision: int) -> bool:
        """Whether the backend and the budget allow a round of calls at once. Unlike `claim`, this fails no read."""
        lease = stored_lease.value or Lease()
        now = self._clocks.now()
        if now.wall < lease.blocked_until:
            return False
        for_reader = account.has_reader(snapshot_revision, now.monotonic)
        return _budget_of(account).wait(lease, now.wall, for_reader=for_reader) == 0

    def held_by_another(self, stored_lease: Stored[Lease], snapshot_revision: int) -> bool:
        lease = stored_lease.value
        if lease is None or lease.holder == self._name:
            return False
        if lease.revision != snapshot_revision:
            return False  # the holder has written its snapshot, which ends its lease
        # A lease that seems to last longer than any can was taken before a clock was set back.
        return 0 < lease.until - self._clocks.wall() <= LEASE_SECONDS + CLOCK_SKEW

    async def release_after_failure(self, account: AccountState, failure: Failure) -> None:
        """Let go of the lease, and pass the backend's Retry-After on to the other workers."""
        for _ in range(RELEASE_TRIES):
            stored_lease = await self.read(account)
            now = self._clocks.now()
            lease = replace(after_any_clock_step(stored_lease.value or Lease(), now.wall), written_at=now.wall)
            if lease.holder == self._name:
                lease = replace(lease, until=0)
            if failure.code == "rate_limited":
                lease = replace(lease, blocked_until=max(lease.blocked_until, now.wall_of(account.retry_at)))
            if await self._store.write_lease(account.id, lease, stored_lease.revision):
                return


def _budget_of(account: AccountState) -> RateBudget:
    return RateBudget(account.config.limit_in_force, account.config.backend.cost)


def _why_no_budget(account: AccountState, wait: float, now: float) -> Failure:
    """If failed tries have just spent the budget, their cause tells a reader more than the budget does."""
    if account.failure and account.failure.code != "rate_limited" and now - account.failed_at < FAILURE_IS_NEWS_FOR:
        return account.failure
    return budget_spent(wait)
