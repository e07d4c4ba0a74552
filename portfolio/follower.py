"""Following an account: each of its snapshots as it comes."""

import asyncio
import contextlib
import time
from collections.abc import Callable

from portfolio.service import AccountService
from runtime.tasks import together
from schemas.errors import Failure
from schemas.rules.freshness import from_the_future
from schemas.snapshot import Snapshot

READ_EVERY = 5.0
"""The most often that an expired snapshot is read again. Without a worker, each such read costs five calls."""


class AccountFollower:
    """Each snapshot once: from the bucket, and from a read whenever the bucket's has expired."""

    def __init__(
        self, service: AccountService, on_snapshot: Callable[[Snapshot], None], on_error: Callable[[Failure], None]
    ) -> None:
        self._service = service
        self._on_snapshot = on_snapshot
        self._on_error = on_error
        self._last: Snapshot | None = None

    async def run(self) -> None:
        """Until cancelled. Raises `unauthorized` when the backend refuses the credentials."""
        while self._last is None:
            if not await self._read():
                await asyncio.sleep(READ_EVERY)
        account_id = self._last.account.account_id
        await together(self._follow(account_id), self._keep_fresh(account_id))

    async def _follow(self, account_id: str) -> None:
        async with contextlib.aclosing(self._service.watch(account_id)) as snapshots:
            async for snapshot in snapshots:
                if self._service.is_own(snapshot):
                    self._show_if_newer(snapshot)
                else:
                    await self._read()  # which finds out whose it is

    async def _keep_fresh(self, account_id: str) -> None:
        while True:
            await self._service.keep_warm(account_id)
            await asyncio.sleep(1)
            refusal = await self._service.token_check.refusal()
            if refusal:
                raise refusal
            if self._last and not _is_fresh(self._last):
                await self._read()
                await asyncio.sleep(READ_EVERY - 1)

    async def _read(self) -> bool:
        """Whether it succeeded."""
        try:
            read = await self._service.read(self._service.new_deadline())
        except Failure as failure:
            if failure.code == "unauthorized":
                raise
            self._on_error(failure)
            return False
        self._show_if_newer(read.snapshot)
        return True

    def _show_if_newer(self, snapshot: Snapshot) -> None:
        last = self._last
        if last and snapshot.freshness.built_at == last.freshness.built_at:
            return
        # After the clock is set back, a newer snapshot has an earlier time.
        if last is None or snapshot.freshness.built_at > last.freshness.built_at or _predates_clock_step(last):
            self._last = snapshot
            self._on_snapshot(snapshot)


def _predates_clock_step(snapshot: Snapshot) -> bool:
    return from_the_future(snapshot.freshness, time.time())


def _is_fresh(snapshot: Snapshot) -> bool:
    return time.time() <= snapshot.freshness.fresh_until.timestamp() and not _predates_clock_step(snapshot)
