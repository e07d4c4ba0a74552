"""Whether a snapshot that is about to be recorded was built from the backend that the settings name.

The bucket knows an account by its id alone, and two backends that share a namespace can each have one of that id.
"""

import asyncio
import contextlib
import enum
import time
from collections.abc import Sequence

from backends.fanout import bugs_as_failures, fetch_snapshot
from backends.origin import origin_of, same_backend
from backends.protocol import Backend
from schemas.errors import Failure
from schemas.rules.verifying import same_holdings
from schemas.snapshot import Snapshot
from schemas.times import UtcTime

ACCOUNTS_AT_ONCE = 16


class Origin(enum.Enum):
    """What is known of where a snapshot is from."""

    TRUSTED = enum.auto()
    """It is from a backend in the settings, or there is nothing to compare it with."""
    FOREIGN = enum.auto()
    """The settings have an account of its id, and the two backends give different ids."""
    DIFFERS = enum.auto()
    """It is from another address, and a direct read shows other holdings. A trade may have fallen between the two."""
    UNKNOWN = enum.auto()
    """It is from another address, and its account is not in the settings or cannot be read now."""


class OwnBackends:
    """The backends of the accounts in the settings, against which snapshots are checked."""

    def __init__(self, backends: Sequence[Backend], timeout: float) -> None:
        self._backends = backends
        self._timeout = timeout
        self._by_account_id: dict[str, Backend] = {}

    async def identify(self) -> None:
        """Ask each backend for its account's id. One that fails is passed over: a recording needs only NATS."""
        slots = asyncio.Semaphore(ACCOUNTS_AT_ONCE)

        async def ask(backend: Backend) -> None:
            with contextlib.suppress(Failure, TimeoutError), bugs_as_failures():
                async with slots, asyncio.timeout(self._timeout):
                    self._by_account_id[await backend.identify()] = backend

        await asyncio.gather(*(ask(backend) for backend in self._backends))

    async def check(self, snapshot: Snapshot) -> Origin:
        """Call `identify` first."""
        origin = snapshot.freshness.origin
        if origin is None or not self._backends:  # a worker of the first release does not say
            return Origin.TRUSTED
        own = self._by_account_id.get(snapshot.account.account_id)
        if own is None:
            is_ours = any(same_backend(origin, origin_of(backend.server)) for backend in self._backends)
            return Origin.TRUSTED if is_ours else Origin.UNKNOWN
        same = same_backend(origin, origin_of(own.server))
        if same is None:
            return await self._compare_with_direct_read(snapshot, own)
        return Origin.TRUSTED if same else Origin.FOREIGN

    async def _compare_with_direct_read(self, snapshot: Snapshot, backend: Backend) -> Origin:
        try:
            async with asyncio.timeout(self._timeout):
                direct = await fetch_snapshot(backend, began=UtcTime.at(time.time()), ttl=0, event=None)
        except (Failure, TimeoutError):
            return Origin.UNKNOWN
        return Origin.TRUSTED if same_holdings(snapshot, direct) else Origin.DIFFERS
