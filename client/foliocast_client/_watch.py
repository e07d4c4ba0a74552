"""One watch: the tasks that follow the bucket and keep accounts warm, and the iterator that they feed."""

import asyncio
import contextlib
from collections import deque
from collections.abc import AsyncGenerator, Coroutine

from foliocast_client import _tasks
from foliocast_client._bucket import BucketFollower
from foliocast_client._connection import Connection
from foliocast_client._freshness import Now
from foliocast_client._names import Names
from foliocast_client._updates import Update, UpdateQueue
from foliocast_client._warming import AccountWarmer, Refresh
from foliocast_client.structs import Snapshot

CHECK_STALE_EVERY = 0.1


class Watch:
    """Its tasks run from the first update that is asked for until `close`, also while the reader is busy."""

    def __init__(self, connection: Connection, names: Names, account_id: str | None, refresh: Refresh | None) -> None:
        """An `account_id` of None means all. With `refresh`, the accounts are kept warm."""
        self._account_id = account_id
        self._refresh = refresh
        self._follower = BucketFollower(connection, names, account_id, self._on_snapshot)
        self._queue = UpdateQueue()
        self._gone_stale: deque[Update] = deque()
        self._check_stale_at = 0.0
        self._warmers: dict[str, AccountWarmer] = {}
        self._tasks: list[asyncio.Task[None]] = []
        self._has_news = asyncio.Event()
        # What ended one of the tasks, which otherwise run for ever.
        self._failure: BaseException | None = None
        self._is_closed = False

    async def updates(self) -> AsyncGenerator[Update, None]:
        self._start(self._follower.run())
        if self._account_id is not None:
            self._warmer(self._account_id)
        while not self._is_closed:
            update = self._next_update(Now.read())
            if update is not None:
                yield update
            elif self._failure is not None:
                raise self._failure
            else:
                await self._wait_for_news()

    async def close(self) -> None:
        self._is_closed = True
        self._has_news.set()
        await _tasks.stop(self._tasks)

    def _next_update(self, now: Now) -> Update | None:
        # On a timer of its own, so that busy accounts cannot hide that a quiet one has gone stale.
        if now.monotonic >= self._check_stale_at:
            self._check_stale_at = now.monotonic + CHECK_STALE_EVERY
            self._gone_stale.extend(self._queue.take_gone_stale(now))
        return self._gone_stale.popleft() if self._gone_stale else self._queue.take(now)

    async def _wait_for_news(self) -> None:
        self._has_news.clear()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(CHECK_STALE_EVERY):
                await self._has_news.wait()

    def _on_snapshot(self, snapshot: Snapshot) -> None:
        now = Now.read()
        if self._is_closed or not self._queue.put(snapshot, now):
            return
        self._has_news.set()
        warmer = self._warmer(snapshot.account.account_id)
        if warmer is not None:
            warmer.note(snapshot, now)

    def _warmer(self, account_id: str) -> AccountWarmer | None:
        """Started at first use. None if accounts are not kept warm."""
        if self._refresh is not None and account_id not in self._warmers:
            self._warmers[account_id] = AccountWarmer(account_id, self._refresh)
            self._start(self._warmers[account_id].run())
        return self._warmers.get(account_id)

    def _start(self, work: Coroutine[None, None, None]) -> None:
        task = asyncio.create_task(work)
        task.add_done_callback(self._on_task_ended)
        self._tasks.append(task)

    def _on_task_ended(self, task: asyncio.Task[None]) -> None:
        if not task.cancelled():
            self._failure = task.exception()
            self._has_news.set()
