"""Asking the backends what the snapshots could not show: earlier trades, deposits, and values while no worker ran."""

import asyncio
import contextlib
import logging
import math
from collections.abc import Awaitable, Callable
from datetime import timedelta
from functools import partial
from typing import TypeVar

from backends.fanout import bugs_as_failures
from backends.protocol import ActivityBackend
from database.access import Database
from database.history import backfill, progress
from database.history.backfill import ClaimLost, FetchClaim, Gap
from runtime.backoff import Backoff
from runtime.clocks import Clocks
from runtime.tasks import BackgroundTasks
from schemas.account_ref import AccountRef
from schemas.errors import DatabaseUnavailable, Failure, NatsUnavailable
from schemas.times import UtcTime
from worker.engine import Engine
from worker.history.pacing import PagePacer
from worker.state import AccountState

log = logging.getLogger(__name__)

T = TypeVar("T")

LOOK_EVERY = 1.0
"""Another worker may record the snapshot that calls for a fetch, so the database is polled too."""
ACCOUNTS_AT_ONCE = 8
SLOT_SECONDS = 1.0
"""A fetch that takes longer mostly waits, and so no longer counts among those."""
CLAIM_SECONDS = 6.0
"""How soon another worker takes over from a dead one."""
LONGEST_CLAIM_SECONDS = 96.0
"""Each claim that a worker loses doubles its next for that account. Two slow workers would otherwise take a fetch from
each other for ever."""
PAGE_SECONDS = 30.0
MOST_PAGES = 10_000
"""In one fetch. The next goes on from there."""
BACKOFF = Backoff(first=2, longest=900)


class PastFetcher:
    """Runs the fetches that the history wants, for this worker's accounts."""

    def __init__(self, database: Database, engine: Engine, pacer: PagePacer, clocks: Clocks) -> None:
        self._database = database
        self._engine = engine
        self._pacer = pacer
        self._clocks = clocks
        self._wake = asyncio.Event()
        self._tasks = BackgroundTasks()
        # When each fetch that is running began, by the monotonic clock.
        self._fetching: dict[AccountRef, float] = {}
        self._failures: dict[AccountRef, int] = {}
        # Only of the accounts whose last claim was lost.
        self._claim_seconds: dict[AccountRef, float] = {}

    def wake(self) -> None:
        self._wake.set()

    async def run(self) -> None:
        """Until cancelled."""
        try:
            while True:
                self._wake.clear()
                with contextlib.suppress(DatabaseUnavailable):  # the recorder has logged it
                    await self._start_fetches()
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(LOOK_EVERY):
                        await self._wake.wait()
        finally:
            self._tasks.cancel()

    async def _start_fetches(self) -> None:
        now = UtcTime.at(self._clocks.wall())
        waiting = await self._database.read(partial(progress.waiting_for_a_fetch, now=now))
        began = self._clocks.monotonic()
        free_slots = ACCOUNTS_AT_ONCE - sum(1 for each in self._fetching.values() if began - each < SLOT_SECONDS)
        for ref in waiting:
            account = self._engine.state_of(ref)
            if account is not None and ref not in self._fetching and free_slots > 0:
                self._fetching[ref] = began
                free_slots -= 1
                self._tasks.start(self._fetch(ref, account))

    async def _fetch(self, ref: AccountRef, account: AccountState) -> None:
        claim_seconds = self._claim_seconds.get(ref, CLAIM_SECONDS)
        fetch = _Fetch(self._database, account, self._pacer, self._clocks, claim_seconds)
        try:
            with contextlib.suppress(DatabaseUnavailable):
                if await fetch.claim(ref):
                    await self._run_claimed(fetch, ref)
                    self._claim_seconds.pop(ref, None)
                    self.wake()  # more may have been wanted meanwhile
        except ClaimLost:
            self._claim_seconds[ref] = min(2 * claim_seconds, LONGEST_CLAIM_SECONDS)
        finally:
            del self._fetching[ref]

    async def _run_claimed(self, fetch: "_Fetch", ref: AccountRef) -> None:
        fields = {"fields": {"account": ref.account_id}}
        retry_after = None
        try:
            await fetch.run()
        except ClaimLost:
            raise
        except (DatabaseUnavailable, Failure, NatsUnavailable) as error:
            log.warning("The account's past could not be fetched: %s", error, extra=fields)
            retry_after = error.retry_after_s if isinstance(error, Failure) else None
        except Exception:
            log.exception("Fetching an account's past hit a bug.", extra=fields)
        else:
            self._failures.pop(ref, None)
            return
        self._failures[ref] = 1 if fetch.has_valued else self._failures.get(ref, 0) + 1
        await fetch.give_up(max(retry_after or 0, BACKOFF.pause(self._failures[ref])))


class _Fetch:
    """One account's fetch: all new activity, and then the valuations for each gap."""

    _claim: FetchClaim

    def __init__(
        self, database: Database, account: AccountState, pacer: PagePacer, clocks: Clocks, claim_seconds: float
    ) -> None:
        self._claim_seconds = claim_seconds
        self._database = database
        self._account = account
        self._pacer = pacer
        self._clocks = clocks
        self._pages = 0
        self.has_valued = False
        """Whether it has stored a valuation. A backend that is slow to get its prices fails between such pages."""

    async def claim(self, ref: AccountRef) -> bool:
        take = partial(backfill.claim, account=ref, now=self._in(0), until=self._in(self._claim_seconds))
        claim = await self._database.write(take)
        if claim is not None:
            self._claim = claim
        return claim is not None

    async def run(self) -> None:
        backend = self._account.config.backend
        valued_through = None
        if isinstance(backend, ActivityBackend):
            await self._fetch_activity(backend)
            if backend.shortest_gap < math.inf:
                find = partial(backfill.gaps, held=self._claim, shortest=backend.shortest_gap)
                gaps, valued_through = await self._database.write(find)
                for gap in gaps:
                    await self._fetch_valuations(backend, gap)
        await self._database.write(partial(backfill.finish, held=self._claim, valued_through=valued_through))

    async def give_up(self, seconds: float) -> None:
        await self._database.write(partial(backfill.give_up, held=self._claim, until=self._in(seconds)))

    async def _fetch_activity(self, backend: ActivityBackend) -> None:
        cursor = self._claim.cursor
        while True:
            page = await self._page(backend, partial(backend.activity, cursor))
            await self._database.write(partial(backfill.add_activity, held=self._claim, page=page))
            if not page.more:
                return
            cursor = page.cursor

    async def _fetch_valuations(self, backend: ActivityBackend, gap: Gap) -> None:
        while True:
            page = await self._page(backend, partial(backend.valuations, *gap))
            add = partial(backfill.add_valuations, held=self._claim, gap=gap, valuations=page.valuations)
            await self._database.write(add)
            self.has_valued = self.has_valued or bool(page.valuations)
            if not (page.more and page.valuations):
                return
            gap = Gap(page.valuations[-1].at, gap.before)

    async def _page(self, backend: ActivityBackend, ask: Callable[[], Awaitable[T]]) -> T:
        """Keeps the claim for as long as the budget and the backend take."""
        self._pages += 1
        if self._pages > MOST_PAGES:
            raise Failure("bad_backend_reply", f"The backend has given {MOST_PAGES:,} pages, and says it has more.")
        asking = asyncio.create_task(self._ask_within_budget(backend, ask))
        try:
            while True:
                if self._claim.until < self._in(self._claim_seconds - CLAIM_SECONDS / 3):
                    renew = partial(backfill.renew, held=self._claim, until=self._in(self._claim_seconds))
                    self._claim = await self._database.write(renew)
                await asyncio.wait([asking], timeout=CLAIM_SECONDS / 3)
                if asking.done():
                    return asking.result()
        finally:
            asking.cancel()

    async def _ask_within_budget(self, backend: ActivityBackend, ask: Callable[[], Awaitable[T]]) -> T:
        await self._pacer.take(self._account, backend.page_cost, page=self._pages)
        try:
            async with asyncio.timeout(PAGE_SECONDS):
                with bugs_as_failures():
                    return await ask()
        except TimeoutError:
            raise Failure("backend_unavailable", f"The backend did not answer within {PAGE_SECONDS:g} s.") from None
        except Failure as failure:
            if failure.code == "rate_limited" and failure.retry_after_s:
                await self._pacer.block(self._account, failure.retry_after_s)
            raise

    def _in(self, seconds: float) -> UtcTime:
        return UtcTime.at(self._clocks.wall()) + timedelta(seconds=seconds)
