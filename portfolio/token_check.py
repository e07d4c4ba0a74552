"""The token check: which account some credentials select, asked often enough that revoked ones stop within a minute."""

import asyncio
import contextlib
import math
from collections.abc import Callable
from typing import NamedTuple

from backends.fanout import bugs_as_failures
from backends.protocol import Backend
from portfolio.deadline import Deadline
from portfolio.options import ServiceOptions
from runtime.clocks import Clocks, Now
from schemas.account_kind import AccountKind
from schemas.errors import Failure, NatsUnavailable
from schemas.times import CLOCK_SKEW
from snapshot_store import Store

RECHECK_AFTER = 25.0
"""A call that finds the last check older than this starts another, without waiting for it."""
TRUST_FOR = 55.0
"""A call that finds the last check older than this waits for the next."""
REFUSE_FOR = 2.0
"""For this long, refused credentials are not tried again. Each read of a group would otherwise try its dead login."""


class _Success(NamedTuple):
    account_id: str
    at: Now
    account_kind: AccountKind


class _Refusal(NamedTuple):
    failure: Failure
    at_monotonic: float


class TokenCheck:
    """Remembers when the backend last accepted one set of credentials, and asks again in good time."""

    def __init__(
        self,
        backend: Backend,
        store: Store,
        options: ServiceOptions,
        clocks: Clocks,
        before_first_check: Callable[[], None] | None = None,
    ) -> None:
        """`before_first_check` runs before the backend is asked about credentials that are not known to have worked.

        It may forbid the request by raising a `Failure`.
        """
        self._backend = backend
        self._store = store
        self._options = options
        self._clocks = clocks
        self._before_first_check = before_first_check
        # The newest success, ours or a worker's. None before the first, and after a refusal.
        self._checked: _Success | None = None
        # The latest check, which all callers share. Its result is the account's id, or why there is none.
        self._checking: asyncio.Task[str | Failure] | None = None
        self._refused: _Refusal | None = None

    @property
    def trusted(self) -> bool:
        return self._age() < TRUST_FOR

    @property
    def account_kind(self) -> AccountKind:
        """As of the last check. It starts none."""
        return "unknown" if self._checked is None else self._checked.account_kind

    @property
    def known_id(self) -> str | None:
        """As of the last check. It starts none."""
        return None if self._checked is None else self._checked.account_id

    async def account_id(self, deadline: Deadline) -> str:
        age = self._age()
        if self._checked and age < RECHECK_AFTER:
            return self._checked.account_id
        if self._checking is None or self._checking.done():
            self._checking = asyncio.create_task(self._check())
        if self._checked and age < TRUST_FOR:
            return self._checked.account_id
        return await self._wait_for(self._checking, deadline)

    async def refusal(self) -> Failure | None:
        """For a caller that stays connected, and asks every few seconds whether the credentials were revoked."""
        try:
            await self.account_id(Deadline.after(self._options.timeout, self._clocks.monotonic))
        except Failure as failure:
            return failure if failure.code == "unauthorized" else None
        return None

    async def _wait_for(self, checking: asyncio.Task[str | Failure], deadline: Deadline) -> str:
        # While the backend cannot be asked, credentials are trusted for as long as a snapshot may be served stale.
        # The check then gets half of the time, so that the other half is left to find that snapshot.
        stale_limit = self._options.stale_if_error
        left = deadline.left()
        await asyncio.wait([checking], timeout=left / 2 if stale_limit else left)
        if self._checked and self._age() < max(TRUST_FOR, stale_limit):
            return self._checked.account_id

        await asyncio.wait([checking], timeout=max(0, deadline.left()))
        if not checking.done():
            raise _no_answer()
        result = checking.result()
        if isinstance(result, Failure):
            raise result.with_traceback(None)  # many callers share one failure, whose traceback would keep growing
        return result

    def _age(self) -> float:
        """Of the last successful check."""
        return math.inf if self._checked is None else self._clocks.age(self._checked.at)

    async def _check(self) -> str | Failure:
        if self._refused and self._clocks.monotonic() - self._refused.at_monotonic < REFUSE_FOR:
            return self._refused.failure

        # A worker with the same credentials has usually just used them, so many agents cost no more calls than one.
        with contextlib.suppress(NatsUnavailable):
            shared = await self._store.read_checked_credentials(self._backend.fingerprint)
            now = self._clocks.now()
            # One that seems to lie in the future was made before the clock was set back, and may be of any age.
            if shared and -CLOCK_SKEW <= now.wall - shared.checked_at < self._age():
                checked_at = Now(shared.checked_at, now.monotonic_of(shared.checked_at))
                self._checked = _Success(shared.account_id, checked_at, shared.account_kind)
        if self._checked and self._age() < RECHECK_AFTER:
            return self._checked.account_id

        began = self._clocks.now()
        try:
            if self._before_first_check and self._checked is None:
                self._before_first_check()
            async with asyncio.timeout(self._options.timeout):
                with bugs_as_failures():
                    account_id = await self._backend.identify()
        except TimeoutError:
            return _no_answer()
        except Failure as failure:
            if failure.code == "unauthorized":
                self._checked = None
                self._refused = _Refusal(failure, began.monotonic)
            return failure
        self._checked = _Success(account_id, began, self._backend.server.account_kind)
        return account_id


def _no_answer() -> Failure:
    return Failure("backend_unavailable", "The backend did not say in time which account this is. Try again.")
