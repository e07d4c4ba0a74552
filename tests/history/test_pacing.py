"""The history's requests come out of the same budget as the rebuilds."""

import asyncio
from types import SimpleNamespace

from runtime.clocks import Clocks
from worker.history.pacing import PagePacer
from worker.rebuild.budget import RateBudget

LIMIT = 120
ACCOUNT = SimpleNamespace(id="a", config=SimpleNamespace(limit_in_force=LIMIT, backend=SimpleNamespace(cost=5)))


async def lease_of(store):
    return (await store.read_lease(ACCOUNT.id)).value


async def test_pages_use_up_the_background_budget_and_leave_room_for_a_reader(store, clock):
    pacer = PagePacer(store, Clocks(clock))
    budget = RateBudget(LIMIT, 5)
    await asyncio.gather(*(pacer.take(ACCOUNT, 3, page=1) for _ in range(5)))
    lease = await lease_of(store)
    assert lease.used == 15
    assert budget.wait_for_background(lease, clock(), 3) > 0
    assert budget.wait(lease, clock(), for_reader=False) > 0
    assert budget.wait(lease, clock(), for_reader=True) == 0


async def test_a_page_s_retry_after_holds_for_the_rebuilds_too(store, clock):
    await PagePacer(store, Clocks(clock)).block(ACCOUNT, 30)
    assert (await lease_of(store)).blocked_until == clock() + 30
