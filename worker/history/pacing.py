"""Paying for the history's requests out of the account's rate budget, as work that no reader waits for."""

import asyncio

from msgspec.structs import replace

from runtime.clocks import Clocks
from schemas.leases import Lease
from snapshot_store import Store
from worker.rebuild.budget import RateBudget, after_any_clock_step
from worker.state import AccountState

QUICK_PAGES = 4
"""Most fetches need no more."""
LONG_FETCH_SHARE = 0.1
"""Of the rate limit, for the pages after those. Years of trades would otherwise leave keep-warm no budget."""
WRITE_TRIES = 3


class PagePacer:
    """Shares the rebuilds' record of the budget, and leaves their lease as it is. Raises `NatsUnavailable`."""

    def __init__(self, store: Store, clocks: Clocks) -> None:
        self._store = store
        self._clocks = clocks

    async def take(self, account: AccountState, calls: int, *, page: int) -> None:
        """Return once that many requests may be made. `page` counts the pages of one fetch, from 1."""
        limit = account.config.limit_in_force
        if limit and page > QUICK_PAGES:
            await asyncio.sleep(60 * calls / (limit * LONG_FETCH_SHARE))
        while True:
            budget = RateBudget(limit, account.config.backend.cost)
            revision, lease = await self._read(account)
            now = self._clocks.wall()
            wait = max(lease.blocked_until - now, budget.wait_for_background(lease, now, calls))
            if wait > 0:
                await asyncio.sleep(wait)
                continue
            spent = replace(budget.spend(lease, now, calls), written_at=now)
            if not limit or await self._store.write_lease(account.id, spent, revision):
                return

    async def block(self, account: AccountState, seconds: float) -> None:
        """Pass the backend's Retry-After on to all rebuilds."""
        for _ in range(WRITE_TRIES):
            revision, lease = await self._read(account)
            now = self._clocks.wall()
            blocked = replace(lease, blocked_until=max(lease.blocked_until, now + seconds), written_at=now)
            if await self._store.write_lease(account.id, blocked, revision):
                return

    async def _read(self, account: AccountState) -> tuple[int, Lease]:
        revision, lease = await self._store.read_lease(account.id)
        return revision, after_any_clock_step(lease or Lease(), self._clocks.wall())
