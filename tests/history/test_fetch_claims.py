"""The fetcher's loop: workers too slow to renew their claims still finish a fetch, and a cancel ends it."""

import asyncio
from functools import partial
from types import SimpleNamespace

import pytest

from database import accounts
from database.history import backfill, progress
from runtime.clocks import Clocks
from schemas.account_ref import AccountRef
from schemas.times import UtcTime
from tests.harness.waiting import until
from worker.history import fetcher
from worker.history.fetcher import CLAIM_SECONDS, PastFetcher

ACCOUNT = AccountRef("backend", "a")


class SlowDatabase:
    """Each write takes three claims' time. Another worker then takes any fetch that is free, and loses it too."""

    def __init__(self, database, clock):
        self._database = database
        self._clock = clock
        self.read = database.read

    async def write(self, work):
        result = await self._database.write(work)
        self._clock.now += 3 * CLAIM_SECONDS
        now = UtcTime.at(self._clock())
        await self._database.write(partial(backfill.claim, account=ACCOUNT, now=now, until=now))
        return result


def want_a_fetch(connection):
    progress.begin_anew(connection, accounts.lock(connection, ACCOUNT), "", own_clock=False)


def is_fetched(connection):
    return progress.load(connection, accounts.find(connection, ACCOUNT)).fetches_wanted == 0


async def test_a_worker_that_keeps_losing_its_claim_finishes_the_fetch_in_the_end(database, clock, monkeypatch):
    monkeypatch.setattr(fetcher, "LOOK_EVERY", 0.01)
    await database.write(want_a_fetch)
    engine = SimpleNamespace(state_of=lambda account: SimpleNamespace(config=SimpleNamespace(backend=None)))
    fetching = asyncio.create_task(PastFetcher(SlowDatabase(database, clock), engine, None, Clocks(clock)).run())
    try:
        assert await until(lambda: database.read(is_fetched))
    finally:
        fetching.cancel()


@pytest.mark.parametrize("turns_between", range(4))
async def test_a_cancel_that_crosses_a_wake_ends_the_fetcher(clock, turns_between):
    has_looked = asyncio.Event()

    async def nothing_waits(query):
        has_looked.set()
        return []

    past_fetcher = PastFetcher(SimpleNamespace(read=nothing_waits), None, None, Clocks(clock))
    fetching = asyncio.create_task(past_fetcher.run())
    await has_looked.wait()
    past_fetcher.wake()
    for _ in range(turns_between):
        await asyncio.sleep(0)
    fetching.cancel()
    await until(lambda: fetching.cancelled())
