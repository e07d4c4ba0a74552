"""Takes events and refresh requests, marks accounts due, and runs the rebuilds that the scheduler hands out."""

import asyncio
import logging
import math
import random
from collections.abc import Coroutine
from functools import partial
from typing import Any

from schemas.errors import Failure, Misconfigured, NatsUnavailable, printable
from schemas.events import EventMark
from schemas.rules.freshness import covers
from schemas.times import Clock
from snapshot_store import Store
from worker import metrics, refresh
from worker.rebuild import BACKOFF, Rebuilder
from worker.scheduler import Scheduler
from worker.state import AccountConfig, AccountState, WorkerOptions

log = logging.getLogger(__name__)

NATS_RETRY = 0.5


class Engine:
    def __init__(self, store: Store, policy: WorkerOptions, clock: Clock, jitter: random.Random) -> None:
        self._store, self._policy, self._clock, self._jitter = store, policy, clock, jitter
        self._rebuilder = Rebuilder(store, clock, jitter)
        self._scheduler = Scheduler(clock)
        self._accounts: dict[str, AccountState] = {}
        self._unidentified = 0
        # Each account's newest unacknowledged event, which stands for the older ones, and where to acknowledge it.
        self._held: dict[str, tuple[EventMark, str]] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._timer: asyncio.TimerHandle | None = None
        self._stopping = False

    @property
    def failing(self) -> int:
        return self._unidentified + sum(account.failure is not None for account in self._accounts.values())

    async def adopt(self, source: AccountConfig, first_try: asyncio.Semaphore) -> str:
        """Learn which account the source is, however long its backend fails, and serve it from then on."""
        self._unidentified += 1
        checked_at, account_id = await self._identify(source, first_try)
        if twin := self._accounts.get(account_id):
            raise Misconfigured(
                f"{twin.source.label} and {source.label} are both the account {printable(account_id)!r}. "
                "Remove one, or give it a FOLIOCAST_NAMESPACE of its own."
            )
        account = self._accounts[account_id] = AccountState(account_id, source, self._policy)
        account.distrust_before = checked_at - self._policy.ttl
        self._unidentified -= 1
        await self._store.serve_refresh(account_id, partial(self._on_refresh, account))
        self._queue(account)
        self._spawn(self._rebuilder.vouch(account, checked_at))
        return account_id

    async def on_event(self, account_id: str, event: EventMark, acknowledge: str) -> None:
        account = self._accounts.get(account_id)
        (metrics.OWN_EVENTS if account else metrics.FOREIGN_EVENTS).inc()
        # While a backend has not said which account it is, an unknown account may yet be ours.
        settled = account.stored and covers(account.stored, event) if account else not self._unidentified
        held = self._held.get(account_id)
        if settled or (held and held[0].time > event.time):
            await self._store.reply(acknowledge)
            if held and held[0] == event:
                self._held.pop(account_id, None)
            return
        self._held[account_id] = event, acknowledge
        if account:
            self._queue(account)
        if held and held[0] != event:  # an equal one is the same event, delivered again
            await self._store.reply(held[1])

    def queue_all(self, *, after_loss: bool) -> None:
        """Look at every account. After a loss of data, a snapshot that covers the stream may still lack a change."""
        for account in self._accounts.values():
            if after_loss:
                account.distrust_before = self._clock()
            self._scheduler.add(account.id)
        self._dispatch()

    async def settle(self, timeout: float) -> None:
        """Wait for what is running now."""
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=timeout)

    async def stop(self, grace: float) -> None:
        """Start nothing more, and give what runs `grace` seconds to finish."""
        self._stopping = True
        if self._timer:
            self._timer.cancel()
        await self.settle(grace)
        for task in self._tasks:
            task.cancel()

    async def _identify(self, source: AccountConfig, first_try: asyncio.Semaphore) -> tuple[float, str]:
        # Accounts take turns, but one that is slow to answer gives up its turn.
        await first_try.acquire()
        asking = asyncio.ensure_future(self._identify_with_retries(source))
        try:
            await asyncio.wait([asking], timeout=0.25)
            first_try.release()
            return await asking
        finally:
            asking.cancel()

    async def _identify_with_retries(self, source: AccountConfig) -> tuple[float, str]:
        failures = 1
        while True:
            began = self._clock()
            try:
                async with asyncio.timeout(self._policy.timeout):
                    return began, await source.backend.identify()
            except TimeoutError:
                failure = Failure("backend_unavailable", "The backend did not answer.")
            except Failure as error:
                failure = error
            log.warning("Cannot tell which account %s is: %s", source.label, failure)
            failures += 1
            await asyncio.sleep(failure.retry_after_s or BACKOFF.jittered(failures, self._jitter))

    async def _on_refresh(self, account: AccountState, body: bytes, reply_to: str) -> None:
        account.read_at = self._clock()
        if reply_to:
            self._spawn(self._serve(account, body, reply_to))
        elif self._policy.keep_warm and self._policy.ttl:
            self._queue(account)

    async def _serve(self, account: AccountState, body: bytes, reply_to: str) -> None:
        queue = partial(self._queue, account)
        await self._store.reply(reply_to, await refresh.answer(account, body, self._store, self._clock, queue))

    def _queue(self, account: AccountState) -> None:
        self._scheduler.add(account.id, urgent=bool(account.readers))
        self._dispatch()

    def _dispatch(self) -> None:
        if self._stopping:
            return
        while (account_id := self._scheduler.take()) is not None:
            self._spawn(self._run(self._accounts[account_id]))
        if self._timer:
            self._timer.cancel()
        if (wake := self._scheduler.next_wake()) < math.inf:
            # At most a second, since the wall clock can jump and a laptop can sleep.
            delay = min(max(wake - self._clock(), 0.001), 1)
            self._timer = asyncio.get_running_loop().call_later(delay, self._dispatch)

    async def _run(self, account: AccountState) -> None:
        try:
            again_at = await self._rebuilder.rebuild(account)
        except NatsUnavailable as error:
            log.warning("Rebuilds are waiting for NATS: %s", error)
            again_at = self._clock() + NATS_RETRY
        except Exception:
            log.exception("A rebuild hit a bug.", extra={"fields": {"account": account.id}})
            again_at = self._clock() + BACKOFF.jittered(16, self._jitter)
        self._scheduler.done(account.id, again_at)
        self._dispatch()
        held = self._held.get(account.id)
        if held and account.stored and covers(account.stored, held[0]):
            await self._store.reply(self._held.pop(account.id)[1])

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
