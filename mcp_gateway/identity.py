"""Which account a token selects, checked often enough that a revoked token stops within a minute."""

import asyncio
import contextlib
import math
from collections.abc import Callable

from backends.protocol import Backend
from portfolio.deadline import Deadline
from portfolio.options import ServiceOptions
from schemas.errors import Failure, NatsUnavailable
from schemas.leases import CheckedCredentials
from schemas.times import CLOCK_SKEW, Clock
from snapshot_store import Store

RECHECK_AFTER = 25.0
"""A call that finds the last check older than this starts another, without waiting for it."""
TRUST_FOR = 55.0


class Identity:
    def __init__(
        self,
        backend: Backend,
        store: Store,
        policy: ServiceOptions,
        clock: Clock,
        admit: Callable[[], None] | None = None,
    ) -> None:
        """`admit` may refuse, with a `Failure`, to ask the backend about a token that never worked."""
        self._backend, self._store, self._policy, self._clock, self._admit = backend, store, policy, clock, admit
        self._voucher: CheckedCredentials | None = None
        self._checking: asyncio.Task[Failure | None] | None = None

    async def account_id(self, call: Deadline) -> str:
        if (age := self._age()) >= RECHECK_AFTER and (self._checking is None or self._checking.done()):
            self._checking = asyncio.create_task(self._check())
        if self._voucher and age < TRUST_FOR:
            return self._voucher.account_id
        assert self._checking
        checking, left = self._checking, call.at - self._clock()
        await asyncio.wait([checking], timeout=left / 2 if self._policy.stale_if_error else left)
        # While the backend cannot be asked, a token is trusted for as long as its snapshot may be served stale.
        if self._voucher and self._age() < max(TRUST_FOR, self._policy.stale_if_error):
            return self._voucher.account_id
        await asyncio.wait([checking], timeout=max(0, call.at - self._clock()))
        if not checking.done():
            raise _NO_ANSWER.with_traceback(None)
        if failure := checking.result():
            raise failure.with_traceback(None)
        assert self._voucher
        return self._voucher.account_id

    @property
    def trusted(self) -> bool:
        return self._age() < TRUST_FOR

    async def refused(self) -> bool:
        """For a caller that stays connected, and asks every few seconds whether the token was revoked."""
        try:
            await self.account_id(Deadline.starting(self._clock(), self._policy.timeout))
        except Failure as failure:
            return failure.code == "unauthorized"
        return False

    def _age(self) -> float:
        age = self._clock() - self._voucher.checked_at if self._voucher else math.inf
        return age if age >= -CLOCK_SKEW else math.inf

    async def _check(self) -> Failure | None:
        # A worker with the same token has usually just used it, so that many agents cost no more calls than one.
        with contextlib.suppress(NatsUnavailable):
            voucher = await self._store.read_checked_credentials(self._backend.fingerprint)
            if voucher and self._clock() - voucher.checked_at < self._age():
                self._voucher = voucher
        if self._age() < RECHECK_AFTER:
            return None
        began = self._clock()
        try:
            if self._admit and self._voucher is None:
                self._admit()
            async with asyncio.timeout(self._policy.timeout):
                self._voucher = CheckedCredentials(await self._backend.identify(), began)
        except TimeoutError:
            return _NO_ANSWER
        except Failure as failure:
            if failure.code == "unauthorized":
                self._voucher = None
            return failure
        return None


_NO_ANSWER = Failure("backend_unavailable", "The backend did not say in time which account this is. Try again.")
